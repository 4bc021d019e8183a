import subprocess
import sys

import pytest
import rclpy
from rcl_interfaces.msg import ParameterDescriptor
from ros_support import ROOT, ros  # noqa: F401

from siamfcpp_ros import UserError
from siamfcpp_ros.nodes.common.overrides import refuse_unknown
from siamfcpp_ros.nodes.common.parameters import declare


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts a node that has a few of our nodes' parameters, and returns its yaw limit."""

    def start(*arguments, file=None):
        if file is not None:
            (tmp_path / "params.yaml").write_text(file)
            arguments = "--params-file", str(tmp_path / "params.yaml"), *arguments
        monkeypatch.setattr(sys, "argv", ["node", "--ros-args", *arguments])
        context = rclpy.Context()
        rclpy.init(context=context)
        node = rclpy.create_node("follower", namespace="/drone", context=context)
        try:
            for name in "gain", "overlay.rate", "signing_key_file", "target_frame":
                node.declare_parameter(name, descriptor=ParameterDescriptor(dynamic_typing=True))
            limit = declare(node, "max_yaw_rate", 90.0, "")
            refuse_unknown(node)
            return limit
        finally:
            node.destroy_node()
            rclpy.shutdown(context=context)

    return start


@pytest.mark.parametrize("section", ["/**", "/drone/*", "/**/follower", "/drone/follower"])
def test_a_misspelt_name_in_a_file_is_refused_with_the_nearest(start, section):
    with pytest.raises(UserError, match="max_yaw_speed: the nearest is max_yaw_rate"):
        start(file=f"{section}:\n  ros__parameters:\n    max_yaw_speed: 15.0\n")


@pytest.mark.parametrize(
    ("entry", "nearest"),
    [("signing_keyfile: key", "signing_key_file"), ("overlay: {rte: 1}", "overlay.rate"), ("Gian: 2", "gain")],
)
def test_other_misspellings_in_a_shared_section_are_refused(start, entry, nearest):
    with pytest.raises(UserError, match=f"the nearest is {nearest}"):
        start(file=f"/**:\n  ros__parameters:\n    {entry}\n")


@pytest.mark.parametrize(("name", "hint"), [("limit", "the nearest is"), ("engine", "another node's")])
def test_any_unknown_name_that_is_meant_for_this_node_is_refused(start, name, hint):
    with pytest.raises(UserError, match=f"no parameter {name}: .*{hint}"):
        start("-p", f"{name}:=1")
    with pytest.raises(UserError, match=f"no parameter {name}: .*{hint}"):
        start(file=f"drone:\n  follower:\n    ros__parameters:\n      {name}: 1\n")


def test_files_shared_with_other_nodes_work(start, capfd):
    shipped = [each for path in sorted(ROOT.glob("config/*.yaml")) for each in ("--params-file", str(path))]
    start(*shipped, "-p", "use_sim_time:=true")
    assert "ignoring" not in capfd.readouterr().err
    file = """
/**:
  ros__parameters: {max_yaw_rate: 15.0, coast_seconds: 1.0, robot_name: hawk, base_frame: base_link, on: 1}
/drone/driver:
  ros__parameters: {max_yaw_speed: 3.0}
/**:
  ros__parameters: {system_id: 2}
"""
    assert start("-p", "mavlink:system_id:=2", file=file) == 15
    assert "ignoring base_frame, on, robot_name" in capfd.readouterr().err


def test_the_real_follower_ends_on_a_misspelt_limit(ros):
    follower = ros.start("siamfcpp_ros.nodes.follower", max_yaw_speed=15.0)
    assert follower.popen.wait(90) == 1
    assert "the nearest is max_yaw_rate" in follower.log and "Traceback" not in follower.log


@pytest.mark.parametrize(
    "arguments",
    ["-p source:={}", "--ros-args source={}", "--ros-args -p source={}", "--ros-args -r image:={}"],
)
def test_a_mistyped_command_line_does_not_print_a_password(arguments):
    words = arguments.format("rtsp://pilot:hunter2@127.0.0.1/main").split()
    done = subprocess.run([sys.executable, "-m", "siamfcpp_ros", "node", *words], capture_output=True, text=True)
    assert done.returncode and "***@" in done.stderr and "hunter2" not in done.stderr + done.stdout
