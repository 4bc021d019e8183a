"""What `siamfcpp doctor` finds out about a machine and about an engine on it, as lines of a topic and a finding."""

import contextlib
import functools
import os
import platform
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from importlib.metadata import distributions
from pathlib import Path

import cv2
import numpy as np

from siamfcpp_ros.engines.agreement import LIMITS, deviation_of
from siamfcpp_ros.engines.base import Engine
from siamfcpp_ros.engines.selection import open_engine
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import State
from siamfcpp_ros.evaluation.metrics import overlaps
from siamfcpp_ros.evaluation.speed import WARM_UP_FRAMES, summary
from siamfcpp_ros.interfaces import package_version
from siamfcpp_ros.model.tracker_model import Model, centre_crop, load_model
from siamfcpp_ros.synthetic import Footage
from siamfcpp_ros.tracking.tracker import Tracker

Finding = tuple[str, str]
MOST_RUNS = 500
MOST_SECONDS = 1
CLIP_FRAMES = 45
PACKAGES = "numpy", "opencv", "onnx", "torch", "tensorrt", "cuda-bindings", "cuda_bindings"
VARIABLES = "ROS_DISTRO", "RMW_IMPLEMENTATION", "CUDA_VISIBLE_DEVICES"
FILES = {
    "board": "/proc/device-tree/model",
    "jetpack": "/etc/nv_tegra_release",
    "driver": "/proc/driver/nvidia/version",
    "cores": "/sys/devices/system/cpu/online",
    "governor": "/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor",
    "memory": "/proc/meminfo",
}
PROGRAMS = {
    "power mode": ["nvpmodel", "-q"],
    "gpu": ["nvidia-smi", "--query-gpu=name,driver_version,pstate,power.limit,memory.free", "--format=csv"],
}


def check_machine(model_name: str) -> Iterator[Finding]:
    """Leaves out what this machine does not have, such as a Jetson's power mode on a desktop."""
    yield "version", f"siamfcpp_ros {package_version()}"
    yield "machine", f"{platform.platform()}, Python {platform.python_version()}"
    # A system's OpenCV has no package metadata, and may be shadowed by one that has.
    yield "imported", f"NumPy {np.__version__}, OpenCV {cv2.__version__}"
    packages = {f"{each.metadata['Name']} {each.version}".lower() for each in distributions()}
    yield "packages", ", ".join(sorted(each for each in packages if each.startswith(PACKAGES)))
    if variables := [f"{name}={os.environ[name]}" for name in VARIABLES if name in os.environ]:
        yield "variables", ", ".join(variables)
    for topic, path in FILES.items():
        with contextlib.suppress(OSError):
            yield topic, " ".join(Path(path).read_text().partition("\n")[0].strip("\0").split())
    for topic, command in PROGRAMS.items():
        if shutil.which(command[0]):
            try:
                result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=10)
                yield topic, "; ".join((result.stdout + result.stderr).strip().splitlines())
            except (OSError, subprocess.TimeoutExpired) as error:
                yield topic, str(error)
    model = load_model(model_name)
    files = f"{len(model.files())} files match their checksums"
    yield "model", f"{model.folder}: {model.spec.architecture}, {model.fingerprint[:12]}, {files}"


def check_engine(model: Model, name: str, threads: int) -> Iterator[Finding]:
    """Raises UserError if the engine does not open, or at the end if its outputs are wrong."""
    started = time.perf_counter()
    with contextlib.closing(open_engine(model, name, threads)) as engine:
        yield "engine", f"{engine}, ready in {time.perf_counter() - started:.2f} s"
        if engine.warning:
            yield "warning", engine.warning
        deviation, limit = deviation_of(engine), LIMITS[engine.precision]
        yield "outputs", f"differ from the reference by {deviation} (limit: {limit})"
        reference = model.reference()
        kernel = engine.embed(reference.template)
        for size in reversed(engine.search_sizes):
            search = functools.partial(engine.search, centre_crop(reference.search, size), kernel)
            yield "latency", f"search of {size} px: {_latency(search)}"
        yield "latency", f"template: {_latency(functools.partial(engine.embed, reference.template))}"
        if not deviation.within(limit):
            raise UserError(f"{engine} gives wrong outputs for this model: do not fly it")
        yield "clip", _track_clip(engine)
    yield "verdict", "ok"


def _latency(run: Callable[[], object]) -> str:
    seconds: list[float] = []
    while len(seconds) < 2 * WARM_UP_FRAMES or (len(seconds) < MOST_RUNS and sum(seconds) < MOST_SECONDS):
        started = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - started)
    times = "mean {mean_ms:.2f} ms, p50 {p50_ms:.2f} ms, p99 {p99_ms:.2f} ms".format(**summary(seconds))
    return f"{times}, over {len(seconds) - WARM_UP_FRAMES} runs"


def _track_clip(engine: Engine) -> str:
    tracker, footage = Tracker(engine=engine), Footage(length=CLIP_FRAMES + 1)
    tracker.init(footage.picture(0), footage.box(0), 0)
    estimates = [tracker.update(frame, stamp) for stamp, frame in footage if stamp]
    overlap = overlaps(np.array([each.box for each in estimates]), footage.truth()[1:]).mean()
    tracked = sum(each.state == State.TRACKING for each in estimates)
    return f"mean IoU {overlap:.2f} over {CLIP_FRAMES} generated frames, {tracked} of them TRACKING"
