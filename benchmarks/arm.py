"""Runs the flight install as a Jetson's processor would, under emulation, and compares it with this machine.

usage: python -m benchmarks.arm SEQUENCE

It needs an x86-64 Debian with qemu-user-static. A temporary folder gets Debian's arm64 Python, and the aarch64 wheels
that scripts/install-flight would choose on JetPack 6. Nothing is installed on this machine.

It fails unless, on ARM, `doctor` passes for every shipped model, a click on the target's centre gives the same box as
here to an IoU of 0.9, and each model's success AUC on SEQUENCE is within 0.02 of this machine's. Emulation is slow, so
take a short sequence. It says nothing of speed.
"""

import json
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import numpy as np
from packaging.requirements import Requirement

from siamfcpp_ros.datasets.boxfiles import read_results
from siamfcpp_ros.datasets.discovery import open_dataset
from siamfcpp_ros.evaluation.metrics import overlaps, present, success_curve
from siamfcpp_ros.model.tracker_model import MANIFEST, SHIPPED

ROOT = Path(__file__).resolve().parents[1]
# JetPack 6 has Python 3.10, NumPy 1 and glibc 2.35. A wheel of its OpenCV's version stands in for its own build.
JETPACK_PYTHON = "3.10"
JETPACK_LIBRARIES = "numpy<2", "opencv-python-headless==4.8.*"
PLATFORMS = "manylinux2014_aarch64", *(f"manylinux_2_{minor}_aarch64" for minor in range(17, 36))
PROCESSOR = "cortex-a76"  # the nearest that QEMU 7 has to an Orin's Cortex-A78AE
LEAST_CLICK_OVERLAP = 0.9
AUC_TOLERANCE = 0.02


def unpack_python(root: Path) -> None:
    """apt gets a state of its own, in which nothing is installed, so that it fetches every dependency."""
    with tempfile.TemporaryDirectory() as state:
        for folder in "lists", "archives":
            Path(state, folder, "partial").mkdir(parents=True)
        settings = {"APT::Architecture": "arm64", "APT::Architectures": "arm64", "Dir::State::status": os.devnull}
        settings |= {"Dir::State::Lists": f"{state}/lists", "Dir::Cache": state, "Debug::NoLocking": "true"}
        apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "install", "-d", "--no-install-recommends", "python3", "libstdc++6"], check=True)
        for package in Path(state, "archives").glob("*.deb"):
            subprocess.run(["dpkg", "--extract", package, root], check=True)


def install_wheels(site: Path, python_version: str) -> None:
    """pip chooses the versions for JetPack's Python, and then installs those for Debian's."""
    flight = map(Requirement, runpy.run_path(str(ROOT / "scripts/install-flight"))["FLIGHT"])
    # pip would judge the markers by this machine.
    jetson = {"platform_machine": "aarch64", "python_version": JETPACK_PYTHON}
    wanted = [f"{each.name}{each.specifier}" for each in flight if not each.marker or each.marker.evaluate(jetson)]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:", "--target", str(site)]
    pip += [f"--platform={each}" for each in PLATFORMS]
    plan = [*pip, "--dry-run", "--report=-", f"--python-version={JETPACK_PYTHON}", *wanted, *JETPACK_LIBRARIES]
    chosen = [
        "{name}=={version}".format(**each["metadata"]) for each in json.loads(subprocess.check_output(plan))["install"]
    ]
    subprocess.run([*pip, "--no-deps", f"--python-version={python_version}", *chosen], check=True)


def emulated_python(folder: Path) -> list[str]:
    """The command that starts it."""
    root, site = folder / "root", folder / "site"
    python = root / "usr/bin/python3"
    unpack_python(root)
    install_wheels(site, python.resolve().name.removeprefix("python"))
    variables = f"PYTHONHOME={root}/usr,PYTHONPATH={ROOT}:{site}"
    return ["qemu-aarch64-static", "-cpu", PROCESSOR, "-L", str(root), "-E", variables, str(python), "-S"]


def boxes(python: list[str], footage: Path, *options: str) -> np.ndarray:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "boxes.txt")
        track = "-m", "siamfcpp_ros", "track", footage, "--engine", "onnxruntime", "--out", out
        subprocess.run([*python, *track, *options], check=True)
        return read_results(out).boxes


@click.command(help=__doc__)
@click.argument("sequence", type=click.Path(exists=True, path_type=Path))
def main(sequence: Path) -> None:
    clip = open_dataset(sequence).clips[0]
    folder = click.get_current_context().with_resource(tempfile.TemporaryDirectory())
    arm, here = emulated_python(Path(folder)), [sys.executable]
    x, y, width, height = clip.truth[0]
    passed = {}

    def auc(python: list[str], model: str) -> float:
        found = boxes(python, clip.footage, "--model", model, f"--box={x},{y},{width},{height}")
        return float(success_curve(overlaps(found, clip.truth)[present(clip.truth)]).mean())

    for model in sorted(each.parent.name for each in SHIPPED.glob(f"*/{MANIFEST}")):
        passed[f"doctor of {model}"] = not subprocess.call([*arm, "-m", "siamfcpp_ros", "doctor", "--model", model])
        there, ours = auc(arm, model), auc(here, model)
        passed[f"AUC of {model}: {there:.3f} on ARM, and {ours:.3f} here"] = abs(there - ours) <= AUC_TOLERANCE
    clicking = "--model", "fast", f"--click={x + width / 2},{y + height / 2}"
    (overlap,) = overlaps(*(boxes(python, clip.footage, *clicking)[:1] for python in (arm, here)))
    passed[f"a click's box: IoU {overlap:.3f} with this machine's"] = overlap >= LEAST_CLICK_OVERLAP
    for check, holds in passed.items():
        click.echo(f"{'ok' if holds else 'FAILED':<8}{check}")
    sys.exit(not all(passed.values()))


if __name__ == "__main__":
    main()
