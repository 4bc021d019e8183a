"""One tracker's results on a data set: found, scored, and broken down by sequence and by attribute."""

import itertools
import logging
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from siamfcpp_ros.datasets.boxfiles import Results, read_results
from siamfcpp_ros.datasets.labels import listed
from siamfcpp_ros.datasets.layouts import any_case
from siamfcpp_ros.datasets.sequence import Clip, ClipSet
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.evaluation.agreement import check_same_layout
from siamfcpp_ros.evaluation.run_manifest import read_record
from siamfcpp_ros.evaluation.running import UNTIMED, in_real_time
from siamfcpp_ros.evaluation.scoring import LABELS, Summary, compare, summarise, text_table
from siamfcpp_ros.sources import DEFAULT_FPS

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scorecard:
    name: str
    realtime: bool
    overall: Summary
    sequences: dict[str, dict[str, float]]
    attributes: dict[str, dict[str, float]]

    @property
    def label(self) -> str:
        return f"{self.name} (real time)" if self.realtime else self.name


def score(dataset: ClipSet, paths: Sequence[Path], realtime: bool = False) -> list[Scorecard]:
    """Each of `paths` is a tracker's folder of results, or its file for a data set's only sequence."""
    if withheld := [clip.name for clip in dataset if clip.withheld]:
        raise UserError(f"{dataset.name} gives only the first box of {listed(withheld)}: its own server scores it")
    # A tracker is named by the last part of its path that tells it from the others, and is not the data set's name.
    parts = [[part for part in path.resolve().parts if part != dataset.name][::-1] for path in paths]
    names = next((each for each in zip(*parts, strict=False) if len(set(each)) == len(paths)), map(str, paths))
    return [_card(dataset, path, name.removesuffix(".txt"), realtime) for path, name in zip(paths, names, strict=True)]


def _card(dataset: ClipSet, path: Path, name: str, realtime: bool) -> Scorecard:
    record = read_record(path if path.is_dir() else path.parent)
    ran_in_real_time = bool(record and record["tracker"].get("realtime"))
    if (delaying := realtime and not ran_in_real_time) and any(map(_is_untimed, dataset)):
        log.warning(UNTIMED, dataset.name)
    runs = {}
    for clip, file in zip(dataset, _files(dataset, path), strict=True):
        results, rows = _delayed(clip, file) if delaying else _read(clip, file), clip.scored_rows
        runs[clip.name] = compare(clip.name, clip.truth[rows], results.at(rows), dataset.rules, clip.size)
    sequences = {name: summarise([run]).figures for name, run in runs.items()}
    attributes = {
        attribute: summarise([runs[clip.name] for clip in dataset if attribute in clip.attributes]).figures
        for attribute in sorted({attribute for clip in dataset for attribute in clip.attributes})
    }
    return Scorecard(name, realtime or ran_in_real_time, summarise([*runs.values()]), sequences, attributes)


def as_json(dataset: ClipSet, card: Scorecard) -> dict[str, Any]:
    def known(figures: dict[str, float]) -> dict[str, float | None]:
        return {name: None if math.isnan(value) else value for name, value in figures.items()}

    return {
        "name": card.name,
        "dataset": dataset.name,
        "rules": dataset.rules,
        "realtime": card.realtime,
        **known(card.overall.figures),
        "attributes": {name: known(figures) for name, figures in card.attributes.items()},
        "sequences": {name: known(figures) for name, figures in card.sequences.items()},
    }


def as_text(dataset: ClipSet, cards: Sequence[Scorecard]) -> str:
    rows = []
    for card in cards:
        lines = {card.label: card.overall.figures, **{f"  {name}": each for name, each in card.attributes.items()}}
        rows += [[name, *(figures[key] for key in LABELS)] for name, figures in lines.items()]
    return text_table([f"{dataset.name} ({len(dataset.clips)}), {dataset.rules} rules", *LABELS.values()], rows)


def _files(dataset: ClipSet, path: Path) -> list[Path]:
    if not path.is_dir():
        if len(dataset.clips) > 1:
            raise UserError(f"{path} is one file, but {dataset.name} has {len(dataset.clips)} sequences: give a folder")
        return [path]
    # Toolkits differ in spelling (Jogging-1, jogging_1, Jogging.1), and GOT-10k's gives each sequence a folder.
    spelt: dict[str, list[Path]] = {}
    for file in sorted([*path.glob(any_case("*.txt")), *path.glob("*/*_001.txt")]):
        spelt.setdefault(_spelling(file.stem if file.parent == path else file.parent.name), []).append(file)
    files, missing = [], []
    for clip in dataset:
        exact = path / f"{clip.name}.txt"
        matches = [exact] if exact.is_file() else spelt.get(_spelling(clip.name), [])
        if len(matches) > 1:
            raise UserError(f"{clip.name}: both {matches[0]} and {matches[1]} could be its results")
        files += matches
        missing += [] if matches else [clip.name]
    if missing:
        raise UserError(f"{path} has no results for {listed(missing)}: pick sequences with --sequence to score a part")
    return files


def _spelling(name: str) -> str:
    spelling = re.sub(r"[-_.]", "-", name.lower())
    return "human4" if spelling == "human4-2" else spelling  # its only target


def _is_untimed(clip: Clip) -> bool:
    return not clip.fps and (not clip.footage or getattr(clip.open(), "assumed_fps", False))


def _delayed(clip: Clip, file: Path) -> Results:
    """An offline run as if in real time. Optimistic: its tracker did see the frames that this drops."""
    if (results := _read(clip, file)).seconds is None:
        raise UserError(f"{file} has no seconds (its sixth column), which --realtime needs")
    seconds = np.nan_to_num(results.seconds)
    stamps = [number / (clip.fps or DEFAULT_FPS) for number in clip.frame_numbers]
    if not clip.fps and not _is_untimed(clip):
        stamps = [stamp for stamp, _ in clip.open()]
        clip.check_length(len(stamps))
    shown = in_real_time(zip(stamps, itertools.count()), lambda _, index: (index, seconds[index]))
    return replace(results.at(shown[:, 0].astype(int)), seconds=seconds)


def _without_missing_frames(clip: Clip, file: Path) -> Results:
    """`siamfcpp track` keeps a line of NaN for each frame that a video lacks, which labelling tools do not count."""
    results, count = read_results(file), (clip.span or range(len(clip.truth))).stop
    if results.seconds is None or results.confidence is None:
        return results
    blank = np.isnan(results.seconds) & np.isnan(results.confidence)
    gaps = blank & (np.cumsum(~blank) > 0)
    if not blank[:count].any():
        return results
    if (rows := clip.numbered_rows()) is not None:
        return results.at(rows[rows < len(blank)])
    if clip.footage or not gaps[:count].any() or len(blank) == count:
        return results
    if (~gaps).sum() != count:
        raise UserError(
            f"{clip.name}: {file} has lines for frames that its video lacks, and the labels may count those or not: "
            "put the video beside the labels, as video.mp4 or the like"
        )
    return results.at(np.flatnonzero(~gaps))


def _read(clip: Clip, file: Path) -> Results:
    """A row for each of the truth's."""
    results, span = _without_missing_frames(clip, file), clip.span or range(len(clip.truth))
    if results.open_ended:
        fits = bool(clip.span) or len(results.boxes) <= span.stop
    else:
        fits = bool(clip.span) and len(results.boxes) >= span.stop  # the results of the whole footage
    if fits:
        results = results.at(np.array(span))
    if len(results.boxes) != len(clip.truth):
        hint = ". Some toolkits run it from frame 1 and others from frame 6: give the fitting --truth Tiger1=FILE"
        raise UserError(
            f"{clip.name}: {file} has {len(results.boxes)} rows, but the ground truth has {len(clip.truth)}"
            + (hint if clip.name == "Tiger1" else "")
        )
    if clip.numbers is not None and results.numbers is not None:
        offsets = results.numbers - clip.numbers  # either may count from 0 or from 1
        if np.ptp(offsets) > 0 or (abs(offsets[0]) > 1 and min(clip.numbers[0], results.numbers[0]) > 1):
            raise UserError(f"{clip.name}: {file} and the ground truth give different frame numbers to the same rows")
    check_same_layout(str(clip.labels or f"the ground truth of {clip.name}"), clip.truth, str(file), results.boxes)
    return results
