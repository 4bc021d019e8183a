"""The archives that the GOT-10k and TrackingNet servers take."""

import io
import zipfile
from pathlib import Path

import numpy as np

from siamfcpp_ros.datasets.boxfiles import read_results
from siamfcpp_ros.datasets.sequence import ClipSet
from siamfcpp_ros.evaluation.metrics import held
from siamfcpp_ros.files.atomic import replacing


def write_submission(dataset: ClipSet, folder: Path, path: Path) -> None:
    """Neither server has a way to say "absent", so the last box stands in while the target is lost."""
    with replacing(path) as partial, zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive:
        for clip in dataset:
            results = read_results(folder / f"{clip.name}.txt")
            boxes = _text(held(results.boxes), "%.3f")
            if dataset.submission == "GOT-10k":
                assert results.seconds is not None
                archive.writestr(f"{clip.name}/{clip.name}_001.txt", boxes)
                archive.writestr(f"{clip.name}/{clip.name}_time.txt", _text(results.seconds, "%.6f"))
            else:
                archive.writestr(f"{clip.name}.txt", boxes)


def _text(values: np.ndarray, number_format: str) -> str:
    text = io.StringIO()
    np.savetxt(text, values, number_format, ",")
    return text.getvalue()
