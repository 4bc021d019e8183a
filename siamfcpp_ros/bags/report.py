"""A flight on one page."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from siamfcpp_ros.bags.events import Loss, losses, runs
from siamfcpp_ros.bags.flight import Flight
from siamfcpp_ros.bags.footage import NO_FRAME
from siamfcpp_ros.bags.index import as_overview
from siamfcpp_ros.bags.map import GEOJSON, KML, map_parts
from siamfcpp_ros.bags.pictures import thumbnail
from siamfcpp_ros.bags.replay import model_names
from siamfcpp_ros.bags.steering import steering_parts
from siamfcpp_ros.bags.truth import Truth, score_table
from siamfcpp_ros.estimate import State
from siamfcpp_ros.evaluation import metrics, page
from siamfcpp_ros.files.atomic import write_atomically
from siamfcpp_ros.imaging.drawing import STATE_COLOURS
from siamfcpp_ros.live.targets import WITH_BOX, Action

MOST_PICTURED_LOSSES = 100  # a run, at about 70 kB each
ATTACHMENTS = GEOJSON, KML

Runs = Mapping[str, np.ndarray]  # by name, a row for each of the flight's tracks


def write_report(
    path: Path, flight: Flight, tracks: Runs, truth: Truth | None, videos: Sequence[Path], notes: Sequence[str]
) -> list[Path]:
    """The page links to `videos`, which lie beside it. Returns the attachments that it wrote there too."""
    pictured = [part for name, rows in tracks.items() for part in _losses(flight, name, rows, truth, videos)]
    parts = [page.paragraph(f"Note: {note}.") for note in [*flight.notes, *notes]]
    parts += [page.table(*_facts(flight)), page.heading("States"), page.table(*_states(flight, tracks, truth))]
    if any(flight.published["others"]):
        columns = ["Run", "Target", "From (s)", "Selected (s)", *(f"{state.name} (s)" for state in list(State)[1:])]
        parts += [page.heading("Targets"), page.table(columns, _targets(flight, tracks))]
    if truth is not None:
        by_frame = {name: flight.by_frame(rows) for name, rows in tracks.items()}
        parts += [page.heading("Against the ground truth"), page.table(*score_table(truth, by_frame))]
    description = "State, confidence, quality, latency and dropped frames over time"
    parts += [page.heading("Over time"), page.plot(_timeline(flight, tracks, truth), description)]
    drawn, attached = map_parts(flight)
    parts += [*steering_parts(flight), *drawn, *map(page.link, attached)]
    if flight.choices:
        columns = ["Time (s)", "Target", "Choice", "New settings"]
        parts += [page.heading("Choices"), page.table(columns, _choices(flight))]
    if videos:
        parts += [page.heading("Video"), page.players(each.name for each in videos)]
    parts += pictured
    for name, text in attached.items():
        write_atomically(path.with_name(name), text)
    page.write_page(path, f"Flight report: {flight.bag.path.resolve().name}", parts)
    return [path.with_name(name) for name in attached]


def _dropped(flight: Flight) -> np.ndarray:
    """Just before each track. The node's count starts again when the node does."""
    return np.diff(flight.tracks["dropped_frames"], prepend=flight.tracks["dropped_frames"][0]).clip(0)


def _facts(flight: Flight) -> tuple[list[str], list[list[object]]]:
    latencies = 1000 * flight.tracks["latency"][flight.tracks["target_id"] > 0]  # an idle node's would flatter
    latencies = latencies[~np.isnan(latencies)]
    spread = np.percentile(latencies, [50, 99, 100]) if len(latencies) else None
    camera = f"{flight.image_topic}: {len(flight.images)} frames at {flight.fps:.1f} Hz"
    names = model_names()
    flown = sorted({f"{names.get(each.model, each.model[:12])} on {each.engine}" for each, *_ in flight.choices})
    return ["Flight", f"{flight.track_times[-1]:.1f} s"], [
        ["Camera", camera if flight.image_topic else "not recorded"],
        ["Track", f"{flight.track_topic}: {len(flight.tracks)} messages"],
        ["Model", ", ".join(flown) or "not recorded"],
        ["Latency", "-" if spread is None else "median {:.1f} ms, p99 {:.1f} ms, worst {:.1f} ms".format(*spread)],
        ["Dropped frames", str(_dropped(flight).sum())],
    ]


def _states(flight: Flight, tracks: Runs, truth: Truth | None) -> tuple[list[str], list[list[object]]]:
    times = flight.track_times
    checked = {"ID switches": "id_switch", "Recoveries with no label": "unlabelled"} if truth is not None else {}
    outcomes = {"Recoveries": "recovered", **checked}
    table: list[list[object]] = []
    for name, rows in tracks.items():
        spent = np.bincount(rows["state"], np.diff(times, append=times[-1]), len(State))
        found = losses(flight, rows, truth)
        counts = [sum(getattr(loss, field) for loss in found) for field in outcomes.values()]
        table.append([name, *spent.tolist(), len(found), *counts])
    return ["Run", *(f"{state.name} (s)" for state in State), "Losses", *outcomes], table


def _targets(flight: Flight, tracks: Runs) -> Iterator[list[object]]:
    """The rest of the page is about whichever target was selected."""
    times = flight.track_times
    for name, rows in tracks.items():
        first: dict[int, float] = {}
        spent: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(len(State)))  # selected, in the place of IDLE
        for shown, time, period in zip(map(as_overview, rows), times, np.diff(times, append=times[-1]), strict=True):
            spent[shown.target_id][State.IDLE] += period
            for target_id, estimate in shown.targets.items():
                first.setdefault(target_id, float(time))
                spent[target_id][estimate.state] += period
        yield from ([name, target_id, time, *spent[target_id].tolist()] for target_id, time in first.items())


def _choices(flight: Flight) -> Iterator[list[object]]:
    times, before = flight.track_times, None
    for message, row, frames, _ in flight.choices:
        settings = dict(zip(message.setting_names, message.setting_values.tolist(), strict=True))
        changed = [f"{name} = {value:g}" for name, value in settings.items() if (before or {}).get(name) != value]
        said = [action.name.lower() for action in Action if action == message.action != Action.SETTINGS]
        if message.action in WITH_BOX:
            where = "a frame that is not in the bag" if frames[0] == NO_FRAME else f"frame {frames[0]}"
            said.append(f" at {message.x:.0f},{message.y:.0f},{message.width:.0f},{message.height:.0f} on {where}")
        yield [float(times[min(row, len(times) - 1)]), message.target_id, "".join(said), ", ".join(changed)]
        before = settings


def _timeline(flight: Flight, tracks: Runs, truth: Truth | None) -> Figure:
    times = flight.track_times
    labels = ["confidence", "quality", *(["overlap"] if truth else []), "latency (ms)", "dropped frames"]
    heights = [0.3 * len(tracks), *[1] * len(labels)]
    figure = Figure(figsize=(12, 0.9 + 1.25 * sum(heights)), constrained_layout=True)
    strip, *others = figure.subplots(len(heights), sharex=True, gridspec_kw={"height_ratios": heights})
    panels = dict(zip(labels, others, strict=True))
    colours = {state: (red / 255, green / 255, blue / 255) for state, (blue, green, red) in STATE_COLOURS.items()}
    ends = np.append(times, times[-1] + 1 / flight.fps)
    for level, (name, rows) in enumerate(tracks.items()):
        spans = runs(rows["state"])
        bars = [(ends[start], ends[end] - ends[start]) for start, end in spans]
        strip.broken_barh(bars, (-level - 0.4, 0.8), facecolors=[colours[rows["state"][start]] for start, _ in spans])
        for field in ("confidence", "quality"):
            panels[field].plot(times, rows[field], linewidth=1, label=name)
        if truth is not None:
            labelled = flight.by_frame(rows)[truth.frames]
            shown = metrics.present(truth.boxes) & (labelled["state"] != State.IDLE)
            when = flight.frame_times[truth.frames]
            overlaps = metrics.overlaps(labelled["box"], truth.boxes)
            panels["overlap"].plot(when[shown], overlaps[shown], ".", markersize=4, rasterized=shown.sum() > 2000)
    strip.set_yticks(-np.arange(len(tracks)), list(tracks))
    handles = [Patch(color=colour, label=state.name) for state, colour in colours.items()]
    strip.legend(handles=handles, ncol=len(handles), loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
    if len(tracks) > 1:
        panels["confidence"].legend(loc="lower left")
    panels["latency (ms)"].plot(times, 1000 * flight.tracks["latency"], linewidth=1)
    panels["dropped frames"].step(times, _dropped(flight).cumsum(), where="post", linewidth=1)
    for label, axes in panels.items():
        top = 1.05 if label in ("confidence", "quality", "overlap") else max(axes.get_ylim()[1], 1)
        axes.set(ylabel=label, ylim=(-0.05 * top, top))
        axes.grid(alpha=0.3)
    others[-1].set(xlabel="seconds", xlim=(min(times[0], 0), max(ends.max(), 1e-3)))
    others[-1].yaxis.get_major_locator().set_params(integer=True)
    return figure


def _losses(
    flight: Flight, name: str, rows: np.ndarray, truth: Truth | None, videos: Sequence[Path]
) -> Iterator[page.Html]:
    times, found = flight.track_times, losses(flight, rows, truth)
    yield page.heading(f"Losses and recoveries ({name})")
    if not found:
        yield page.paragraph("None.")
    longest = set(sorted(found, key=lambda loss: times[loss.start] - times[loss.end])[:MOST_PICTURED_LOSSES])
    if len(longest) < len(found):
        yield page.paragraph(f"Of {len(found)} losses, the {len(longest)} longest have pictures.")
    moments = {loss: _moments(flight, loss) if loss in longest else [] for loss in found}
    frames = flight.frames(flight.track_frames[[row for each in moments.values() for row, _ in each]])
    for loss, each in moments.items():
        start, length = times[loss.start], times[loss.end] - times[loss.start]
        outcome = "then an ID switch" if loss.id_switch else "recovered" if loss.recovered else "not recovered"
        text = f"At {start:.2f} s, target {loss.target_id}: {loss.worst.name} for {length:.2f} s, {outcome}."
        yield page.paragraph(page.moment(text, f"{name}.mp4", start) if videos else text)
        yield page.row(
            page.photo(thumbnail(frame, as_overview(rows[row])), f"{what}: {times[row]:.2f} s, frame {number}")
            for (row, what), number, frame in zip(each, flight.track_frames[[r for r, _ in each]], frames, strict=False)
            if frame is not None
        )


def _moments(flight: Flight, loss: Loss) -> list[tuple[int, str]]:
    after = loss.end if loss.recovered or loss.id_switch else None, "ID switch" if loss.id_switch else "Recovered"
    moments = [(loss.seen, "Last seen"), (loss.start, "Not seen"), after]
    return [(row, what) for row, what in moments if row is not None and flight.track_frames[row] != NO_FRAME]
