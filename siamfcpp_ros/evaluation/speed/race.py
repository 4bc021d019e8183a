"""This tracker and its peers on the same frames, in the same run."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from siamfcpp_ros.engines.base import Engine, GraphEngine
from siamfcpp_ros.engines.selection import GPU_ENGINES
from siamfcpp_ros.errors import UserError, needed_for
from siamfcpp_ros.evaluation.speed.peers import PEERS, Peer
from siamfcpp_ros.evaluation.speed.stages import WARM_UP_FRAMES, Clock, TimedTracker, summary
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.model.tracker_model import Model
from siamfcpp_ros.sources import Source
from siamfcpp_ros.tracking.tracker import Tracker

# Taking turns spreads a change of clock speed or load over all. Turns of one frame would time cold caches.
TURN_FRAMES = 20
EAGER = "eager torch"


def race(
    tracker: Tracker,
    source: Source,
    box: Sequence[float],
    frames: int,
    weights: Path | None,
    threads: int,
    clock: Clock,
) -> dict[str, Any]:
    stream = itertools.islice(source, frames + 1)
    first_stamp, first = next(stream)
    ours = TimedTracker(tracker, clock)
    ours.init(first, box, first_stamp)
    skipped: dict[str, str] = {}
    eager = None
    if tracker.engine.name in GPU_ENGINES:
        try:
            eager = TimedTracker(tracker, clock, _eager_torch(tracker.engine.model, threads))
            eager.init(first, box, first_stamp)
        except UserError as error:
            skipped[EAGER] = str(error)
    peers = {}
    for name in PEERS:
        try:
            peer = Peer(name, weights, threads, clock)
            peer.init(first.bgr(), box)
            peers[name] = peer
        except UserError as error:
            skipped[name] = str(error)

    count = 0
    with tqdm(total=min(frames, (source.length or frames + 1) - 1), desc="trackers", leave=False, disable=None) as bar:
        while turn := list(itertools.islice(stream, TURN_FRAMES)):
            for timed in filter(None, (ours, eager)):
                _take_turn(timed, turn)
            for name, peer in list(peers.items()):
                try:
                    for _, frame in turn:
                        peer.update(frame.bgr())
                except UserError as error:
                    skipped[name] = str(error)
                    del peers[name]
            count += len(turn)
            bar.update(len(turn))
    if count <= WARM_UP_FRAMES:
        raise UserError(f"timing needs at least {WARM_UP_FRAMES + 2} frames, and there are {count + 1}")

    others = {name: summary(peer.seconds) for name, peer in peers.items()}
    return {
        "size": [first.width, first.height],
        "frames": count,
        "tracking_share": ours.tracking_share(),
        "stages": ours.stages(),
        "peers": others | ({EAGER: eager.stages()["update"]} if eager else {}),
        "skipped": skipped,
    }


def _eager_torch(model: Model, threads: int) -> Engine:
    """The network as plain PyTorch would run it on the GPU."""
    with needed_for(EAGER):
        from siamfcpp_ros.engines.pytorch import TorchBackend
    return GraphEngine(model, TorchBackend(model, EAGER, threads, on_gpu=True))


def _take_turn(timed: TimedTracker, turn: list[tuple[float, Frame]]) -> None:
    for stamp, frame in turn:
        timed.update(lambda: frame, stamp)  # noqa: B023  # called at once
