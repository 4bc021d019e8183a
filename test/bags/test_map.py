"""The report's map, from real bags."""

import json
import math
from xml.etree import ElementTree

import numpy as np
import pytest
from bags_support import PERIOD, record, siamfcpp, stamp_of, track, types, write_bag

from siamfcpp_ros import Box, Estimate, State
from siamfcpp_ros.bags.flight import Flight
from siamfcpp_ros.bags.map import FIX, ODOMETRY, draw_paths, geojson, kml, read_paths

SEEN = Estimate(State.TRACKING, Box(10, 10, 20, 20), 0.9, 0.9)
KML = "{http://www.opengis.net/kml/2.2}"


def made(name, *fields):
    return types().types[name.replace("/", "/msg/")](*fields)


def odometry(topic, index, x, y):
    pose = made(
        "geometry_msgs/Pose", made("geometry_msgs/Point", x, y, 0), made("geometry_msgs/Quaternion", 0, 0, 0, 1)
    )
    twist = made("geometry_msgs/Twist", *[made("geometry_msgs/Vector3", 0, 0, 0)] * 2)
    pose = made("geometry_msgs/PoseWithCovariance", pose, np.eye(6).ravel())
    twist = made("geometry_msgs/TwistWithCovariance", twist, np.eye(6).ravel())
    when = stamp_of(index) + PERIOD // 2, stamp_of(index)
    return record(topic, ODOMETRY, *when, child_frame_id="", pose=pose, twist=twist)


def fix(topic, index, latitude, longitude, altitude=300.0, status=0):
    fields = {"latitude": latitude, "longitude": longitude, "altitude": altitude, "position_covariance": np.zeros(9)}
    when = stamp_of(index) + PERIOD // 2, stamp_of(index)
    return record(topic, FIX, *when, status=made("sensor_msgs/NavSatStatus", status, 1), **fields)


def tracks(count=100):
    return [track(index, index, SEEN, 1 + (index >= 80)) for index in range(count)]


def test_the_report_draws_both_paths_and_exports_them(tmp_path):
    records = tracks()
    for i in range(100):
        records += [odometry("/mavros/local_position/odom", i, i, -50), odometry("/wheels/odom", i, 0, 0)]
        records += [fix("/mavros/global_position/global", i, 47, 8 + i * 1e-5, 340, status=-(i < 5))]
        if not 30 <= i < 60:
            records += [odometry("/target/odometry", i, i, 7), fix("/target/fix", i, 47.001, 8 + i * 1e-5)]
    bag, out = write_bag(tmp_path / "bag", records), tmp_path / "out"
    siamfcpp("report", bag, "--out", out)
    page = (out / "report.html").read_text()
    assert all(words in page for words in ("<h2>Map</h2>", 'href="paths.geojson"', 'href="paths.kml"'))

    names = ["aircraft", "target 1", "target 1", "target 2"]
    features = json.loads((out / "paths.geojson").read_text())["features"]
    assert [each["properties"]["name"] for each in features] == names
    ends = [np.array(each["geometry"]["coordinates"])[[0, -1]].ravel() for each in features]
    assert ends[0] == pytest.approx([8.00005, 47, 340, 8.00099, 47, 340], abs=1e-8)
    assert ends[2] == pytest.approx([8.0006, 47.001, 300, 8.00079, 47.001, 300], abs=1e-8)
    placemarks = list(ElementTree.parse(out / "paths.kml").iter(f"{KML}Placemark"))
    assert [each.findtext(f"{KML}name") for each in placemarks] == names
    assert placemarks[3].findtext(f".//{KML}coordinates").startswith("8.00080000,47.00100000 ")

    axes = draw_paths(read_paths(Flight(bag))[0], "")[1]
    drawn = [line.get_xydata()[[0, -1]].ravel().tolist() for line in axes.lines]
    assert drawn == [[0, -50, 99, -50], [0, 7, 29, 7], [60, 7, 79, 7], [80, 7, 99, 7]]

    # Another flight's report in the same folder must not keep these files.
    siamfcpp("report", write_bag(tmp_path / "plain", tracks()), "--out", out, "--overwrite")
    assert "<h2>Map</h2>" not in (out / "report.html").read_text() and not list(out.glob("paths.*"))


def test_fixes_alone_across_the_antimeridian_with_unknown_heights(tmp_path):
    places = [(math.nan, 0), (0, 0), (-17, 179.9998), (-17, 179.9999), (-17, -179.9999)]
    fixes = [fix("/gps", 10 * index, *place, math.nan) for index, place in enumerate(places)]
    bag = write_bag(tmp_path / "bag", [*tracks(), *fixes])
    lines = read_paths(Flight(bag))[1]
    assert [each["geometry"] for each in json.loads(geojson(lines))["features"]] == [
        {"type": "LineString", "coordinates": [[179.9998, -17], [179.9999, -17]]},
        {"type": "Point", "coordinates": [-179.9999, -17]},
    ]
    assert "nan" not in kml(lines)
    siamfcpp("report", bag, "--out", tmp_path / "out")
    assert "seen from above" in (tmp_path / "out/report.html").read_text()


def test_it_does_not_guess_between_two_aircraft(tmp_path):
    records = [*tracks(3), odometry("/a/odom", 0, 1, 1), odometry("/b/odom", 0, 2, 2)]
    local, _, notes = read_paths(Flight(write_bag(tmp_path / "bag", records)))
    assert not local and "/a/odom, /b/odom" in notes[0]
