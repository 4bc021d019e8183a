import os
import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
from packaging.requirements import Requirement

from siamfcpp_ros.cli.commands.node import NAMES
from siamfcpp_ros.imaging.video import VideoWriter
from siamfcpp_ros.interfaces import package_version
from siamfcpp_ros.synthetic import Footage

ROOT = Path(__file__).resolve().parents[1]
SCRIPT = ROOT / "scripts/install-flight"
NOT_IN_FLIGHT = """
apsw backports huggingface_hub lz4 matplotlib pydantic pygame rosbags ruamel safetensors torch
"""
# Checked against rosdistro for Humble, Jazzy and Kilted. One unknown key stops `rosdep install`, so check a new one.
ROSDEP_KEYS = """
ament_cmake ament_cmake_python ament_index_python builtin_interfaces diagnostic_msgs ffmpeg geometry_msgs launch
launch_ros lifecycle_msgs nav_msgs python3-click python3-filelock python3-numpy python3-pip
python3-platformdirs python3-serial python3-tqdm python3-yaml rcl_interfaces rclpy ros2launch rosbag2 rosgraph_msgs
rosidl_default_generators rosidl_default_runtime sensor_msgs std_msgs std_srvs tf2_msgs vision_msgs visualization_msgs
"""


def test_package_xml_names_only_checked_rosdep_keys():
    keys = {each.text for each in ElementTree.parse(ROOT / "package.xml").getroot() if each.tag.endswith("depend")}
    assert keys <= set(ROSDEP_KEYS.split())


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from a source distribution, which so is checked too."""
    folder = tmp_path_factory.mktemp("wheel")
    for name in "config", "msg", "siamfcpp_ros", "srv":
        shutil.copytree(ROOT / name, folder / "source" / name)
    for name in "CMakeLists.txt", "LICENSE", "package.xml", "pyproject.toml", "setup.py":
        shutil.copy(ROOT / name, folder / "source")

    def build(kind, source):
        code = f"from setuptools import build_meta; build_meta.build_{kind}({str(folder)!r})"
        subprocess.run([sys.executable, "-c", code], cwd=source, check=True)

    build("sdist", folder / "source")
    subprocess.run(["tar", "xf", *folder.glob("*.tar.gz")], cwd=folder, check=True)
    build("wheel", folder / f"siamfcpp_ros-{package_version()}")
    with zipfile.ZipFile(*folder.glob("*.whl")) as archive:
        yield archive


def test_the_wheel_holds_the_whole_package_and_the_ros_files(wheel):
    def files(*patterns):
        paths = (path for pattern in patterns for path in ROOT.glob(pattern))
        return {str(path.relative_to(ROOT)) for path in paths if path.is_file() and "__pycache__" not in path.parts}

    shared = files("CMakeLists.txt", "package.xml", "config/*", "msg/*", "srv/*")
    expected = files("siamfcpp_ros/**/*") | {f"siamfcpp_ros/share/{name}" for name in shared}
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


def test_install_flight_asks_for_the_same_versions_as_the_wheel(wheel):
    lines = wheel.read(f"siamfcpp_ros-{package_version()}.dist-info/METADATA").decode().splitlines()
    declared = [line.partition(": ")[2] for line in lines if line.startswith("Requires-Dist")]
    plain = {Requirement(line.removesuffix('; extra == "mavlink"')) for line in declared}
    script = runpy.run_path(str(SCRIPT))
    listed = set(map(Requirement, script["FLIGHT"] + script["LAPTOP"]))
    assert listed == {each for each in plain if "extra" not in str(each.marker)}


def flight_requirements(folder, *options, numpy=None, opencv=False):
    """On a Python that has nothing but what is named here. OpenCV has no metadata, as JetPack's has none."""
    if numpy:
        (folder / f"numpy-{numpy}.egg-info").write_text(f"Name: numpy\nVersion: {numpy}\n")
    if opencv:
        (folder / "cv2.py").touch()
    command = [sys.executable, "-S", SCRIPT, "--list", *options]
    lines = subprocess.check_output(command, env={**os.environ, "PYTHONPATH": str(folder)}, text=True).splitlines()
    return list(map(Requirement, lines))


def allowed(requirements, name, version, machine="aarch64"):
    named = [each for each in requirements if each.name == name]
    applying = [each for each in named if not each.marker or each.marker.evaluate({"platform_machine": machine})]
    return bool(applying) and all(version in each.specifier for each in applying)


def test_install_flight_on_jetpack_6(tmp_path):
    wanted = flight_requirements(tmp_path, "--cuda", "12", numpy="1.21.5", opencv=True)
    assert not {each.name for each in wanted} & {"opencv-python-headless", "matplotlib", "pygame-ce", "rosbags"}
    assert allowed(wanted, "numpy", "1.26.4") and not allowed(wanted, "numpy", "2.0.0")
    assert allowed(wanted, "cuda-bindings", "12.9.4") and not allowed(wanted, "cuda-bindings", "13.0.0")
    assert allowed(wanted, "onnxruntime", "1.20.1") and not allowed(wanted, "onnxruntime", "1.23.2")
    assert allowed(wanted, "onnxruntime", "1.23.2", "x86_64")


def test_install_flight_keeps_a_recent_numpy_and_adds_a_missing_opencv(tmp_path):
    wanted = flight_requirements(tmp_path, "--all", "--cuda", "0", numpy="1.24.2")
    assert allowed(wanted, "numpy", "1.24.2") and not allowed(wanted, "numpy", "1.26.4")
    names = {each.name for each in wanted}
    assert {"opencv-python-headless", "rosbags"} <= names and "cuda-bindings" not in names


def in_flight(code, *arguments):
    """Runs Python as if only scripts/install-flight had installed libraries."""
    hide = f"import sys; sys.modules.update(dict.fromkeys({NOT_IN_FLIGHT.split()}))\n"
    command = [sys.executable, "-c", hide + code, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_the_nodes_and_the_help_import_only_what_flight_has():
    imports = "".join(f"import siamfcpp_ros.nodes.{name}\n" for name in NAMES if name not in ("window", "simulator"))
    done = in_flight(imports + "import siamfcpp_ros.__main__", "--help")
    assert done.returncode == 0, done.stderr


def test_a_flight_install_tracks_a_video_and_says_what_else_needs(tmp_path):
    footage, video = Footage(length=5), tmp_path / "flight.mp4"
    with VideoWriter(video, 30) as writer:
        for _, frame in footage:
            writer.write(frame)
    track = "import siamfcpp_ros.__main__", "track", video, "--box", "100,100,40,40", "--model", "fast"
    done = in_flight(*track, "--out", tmp_path / "boxes.csv")
    assert done.returncode == 0, done.stderr
    assert len((tmp_path / "boxes.csv").read_text().splitlines()) == 5
    (tmp_path / "flight.mcap").touch()
    done = in_flight("import siamfcpp_ros.__main__", "report", tmp_path / "flight.mcap")
    assert done.returncode == 1 and "pip install" in done.stderr and "Traceback" not in done.stderr
