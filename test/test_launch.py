"""The launch plan is tested everywhere. The tests under the real `ros2 launch` need a sourced workspace."""

import dataclasses
import importlib.util
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml
from rcl_interfaces.srv import ListParameters
from ros_support import ROOT, Process, ros  # noqa: F401

from siamfcpp_ros import Settings
from siamfcpp_ros.msg import Track

spec = importlib.util.spec_from_file_location("siamfcpp_plan", ROOT / "launch/siamfcpp_plan.py")
planning = importlib.util.module_from_spec(spec)
spec.loader.exec_module(planning)


def plan(installed=("rviz2", "ros2bag", "rosbag2_storage_mcap"), **given):
    return {node.name: node for node in planning.make_plan(given, installed.__contains__).nodes}


@pytest.mark.parametrize(
    ("given", "others"),
    [
        ({}, ""),
        ({"source": "generated", "gimbal": "True"}, "camera predictor"),
        ({"gimbal": "true", "follow": "1"}, "follower"),
        ({"mavlink": "udpin:127.0.0.1:14550"}, "predictor mavlink"),
        ({"locate": "true"}, "predictor locator"),
        ({"follow": "true", "mavlink": "/dev/ttyTHS1", "follow_me": "true"}, "follower mavlink locator"),
    ],
)
def test_the_arguments_choose_the_nodes(given, others):
    assert list(plan(**given)) == ["tracker", *others.split()]


def test_only_arguments_that_are_given_override_the_files():
    assert plan()["tracker"].parameters == {}
    nodes = plan(mavlink="/dev/ttyTHS1", follow="true", viewing_delay="1", record="false", model="010")
    assert nodes["tracker"].parameters == {"viewing_delay": 1.0, "record.autostart": False, "model": "010"}
    assert nodes["mavlink"].parameters == {"viewing_delay": 1.0, "endpoint": "/dev/ttyTHS1", "steer_gimbal": True}
    assert not plan(mavlink="/dev/ttyTHS1", follow="true", steer_gimbal="false")["mavlink"].parameters["steer_gimbal"]


@pytest.mark.parametrize(
    ("source", "reader"),
    [
        *((live, "tracker") for live in ("rtsp://127.0.0.1/main", "0", "/dev/video2", "videotestsrc ! appsink")),
        *((stored, "camera") for stored in ("flight.mp4", "generated", "/dev/shm/flight.mp4")),
    ],
)
def test_the_tracker_reads_a_live_source_itself(source, reader):
    nodes = plan(source=source, calibration=__file__)
    assert nodes.pop(reader).parameters == {"source": source, "calibration": __file__}
    assert not any(node.parameters for node in nodes.values())


def test_topics_are_remapped():
    nodes = plan(image="/eo/image_raw/compressed", locate="true", mavlink="/dev/ttyTHS1", odometry="/mavros/odom")
    expected = {
        "image": "/eo/image_raw/compressed",
        "camera_info": "/eo/camera_info",
        "vehicle/odometry": "/mavros/odom",
    }
    assert [dict(nodes[name].remappings) for name in ("tracker", "locator", "predictor")] == [expected] * 3
    assert "vehicle/odometry" not in dict(nodes["mavlink"].remappings)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"rviz": "true", "installed": ()}, "needs rviz2"),
        ({"record": "true", "installed": ()}, "needs rosbag2"),
        ({"record": "true", "installed": ("ros2bag",)}, "needs rosbag2"),
        ({"video": "udp://127.0.0.1:5600"}, "needs ffmpeg"),
        ({"follow": "yes please"}, "must be true or false"),
        ({"horizontal_fov": "wide"}, "must be a number"),
        ({"gimbal_params": "missing.yaml"}, "must be a file that exists"),
        ({"image": "rtsp://pilot:hunter2@127.0.0.1/"}, "^image:= must be a ROS name[^@]*$"),
        ({"follow_me": "true"}, "needs an endpoint"),
    ],
)
def test_what_is_needed_is_checked_before_anything_starts(given, message, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "rosbags", None)
    with pytest.raises(planning.LaunchError, match=message):
        plan(**given)


def test_the_manual_lists_every_argument():
    first_cells = re.findall(r"^\| (`[^|]*)\|", (ROOT / "docs/launch.md").read_text(), re.MULTILINE)
    assert set(planning.ARGUMENTS) <= set(re.findall(r"`(\w+)`", "".join(first_cells)))


def test_the_shipped_files_and_the_manual_list_every_parameter_and_the_arguments_set_real_ones(ros):
    """The check for unknown parameters learns the other nodes' names from those files."""
    sections = [yaml.safe_load(path.read_text())["/**"]["ros__parameters"] for path in ROOT.glob("config/*.yaml")]
    listed = {name for section in sections for name in section} | {each.name for each in dataclasses.fields(Settings)}
    with socket.socket(type=socket.SOCK_DGRAM) as peer:
        peer.bind(("127.0.0.1", 0))
        link = {"endpoint": f"udpout:127.0.0.1:{peer.getsockname()[1]}"}
        nodes = {"tracker": {"autostart": False}, "camera": {"source": "generated"}, "mavlink": link}
        declared = set()
        for node in [*nodes, "follower", "locator"]:
            process = ros.start(f"siamfcpp_ros.nodes.{node}", **nodes.get(node, {}))
            declared |= {f"{node}/{name}" for name in ros.call(ListParameters, f"{node}/list_parameters").result.names}
            process.stop()
    assert {each.partition("/")[2] for each in declared} - listed <= {"use_sim_time", "start_type_description_service"}
    assert {target for argument in planning.ARGUMENTS.values() for target in argument.sets} <= declared
    pages = {"tracker": "node", "camera": "cameras", "mavlink": "mavlink", "follower": "gimbal", "locator": "locating"}
    for node, _, name in (each.partition("/") for each in declared):
        tables = "".join(re.findall(r"^\|[^|]*", (ROOT / f"docs/{pages[node]}.md").read_text(), re.MULTILINE))
        assert name not in listed or f"`{name}`" in tables, f"docs/{pages[node]}.md lacks {name}"


@pytest.fixture
def launch(ros):
    if not shutil.which("ros2") or subprocess.call(["ros2", "pkg", "prefix", "siamfcpp_ros"]):
        pytest.skip("needs the ros2 command, and this package built in a sourced workspace")

    def launch(*arguments):
        command = ["ros2", "launch", "siamfcpp_ros", "tracker.launch.py", f"namespace:={ros.namespace}", *arguments]
        process = Process(command, ros.folder / "launch.txt", {**os.environ, "ROS_LOG_DIR": str(ros.folder / "logs")})
        ros.processes.append(process)
        return process

    return launch


def pids(process, node=r"\w+"):
    return [int(pid) for pid in re.findall(rf"\[{node}_node-\d+\]: process started with pid \[(\d+)\]", process.log)]


def running(process):
    """A zombie has no command line."""
    lines = (Path(f"/proc/{pid}/cmdline") for pid in pids(process))
    return [line for line in lines if line.exists() and line.read_bytes()]


def test_show_args_lists_every_argument(launch):
    process = launch("--show-args")
    assert process.popen.wait(90) == 0
    assert re.findall(r"^    '(\w+)':", process.log, re.MULTILINE) == list(planning.ARGUMENTS)


def test_a_misspelt_argument_starts_nothing(launch):
    process = launch("folow:=true")
    assert process.popen.wait(90) == 1
    assert "The nearest is follow" in process.log and not pids(process)


def test_a_wrong_endpoint_ends_the_launch_with_its_message(launch):
    process = launch("mavlink:=udp:14550")
    assert process.popen.wait(90) == 1
    assert "udpin:ADDRESS:PORT" in process.log and len(pids(process, "mavlink")) == 1 and not running(process)


def test_a_password_reaches_no_log(launch, ros):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        process = launch(f"source:=rtsp://pilot:hunter2@127.0.0.1:{closed.getsockname()[1]}/main", "--debug")
        ros.until(lambda: "***@127.0.0.1" in process.log)
        os.kill(pids(process, "tracker")[0], signal.SIGKILL)  # launch then logs the tracker's command line
        assert process.popen.wait(90) == 1
    assert not [path for path in ros.folder.rglob("*") if path.is_file() and "hunter2" in path.read_text()]


def test_a_camera_is_started_again_and_no_node_outlives_the_launch(launch, ros):
    tracks = ros.listen(Track, "track")
    process = launch("source:=generated", "model:=fast")
    ros.until(lambda: any(track.image_width for track in tracks))
    os.kill(pids(process, "camera")[0], signal.SIGKILL)
    ros.until(lambda: len(pids(process, "camera")) == 2)
    restarted = time.time()
    ros.until(lambda: tracks[-1].state != Track.NO_CAMERA and tracks[-1].header.stamp.sec > restarted)
    process.stop(signal.SIGKILL)
    ros.until(lambda: not running(process))
