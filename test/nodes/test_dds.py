import os
from pathlib import Path

import pytest

from siamfcpp_ros.nodes.common import dds

OLD, NEW = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"
ONLY, RANGE = {"ROS_LOCALHOST_ONLY": "1"}, {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
NETWORK, LOCALHOST = "shared_memory.xml", "shared_memory_localhost.xml"


@pytest.mark.parametrize(
    ("distribution", "given", "expected"),
    [
        ("humble", ONLY, {OLD: LOCALHOST}),
        ("humble", RANGE, {OLD: NETWORK}),
        ("humble", {NEW: "unread.xml"}, {OLD: NETWORK, NEW: "unread.xml"}),
        ("jazzy", {}, {OLD: NETWORK}),
        ("jazzy", ONLY, {OLD: LOCALHOST}),
        ("jazzy", RANGE, {OLD: LOCALHOST}),
        ("jazzy", {OLD: "mine.xml"}, {OLD: "mine.xml"}),
        ("kilted", ONLY, {NEW: NETWORK}),
        ("kilted", RANGE, {NEW: LOCALHOST}),
        ("kilted", {OLD: "mine.xml"}, {OLD: "mine.xml"}),
        ("rolling", {NEW: "mine.xml"}, {NEW: "mine.xml"}),
    ],
)
def test_the_profile_follows_the_variables_that_the_distribution_reads(monkeypatch, distribution, given, expected):
    environment = {"ROS_DISTRO": distribution, **given}
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", environment)
        patch.setattr(dds, "ROOM_NEEDED", -1)
        dds.use_shared_memory()
    assert {name: Path(environment[name]).name for name in (OLD, NEW) if name in environment} == expected
