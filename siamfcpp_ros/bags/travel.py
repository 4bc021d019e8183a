"""The aircraft's and the target's paths in a bag, and their forms as GeoJSON and KML."""

import json
import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from siamfcpp_ros.bags import messages
from siamfcpp_ros.bags.flight import Flight
from siamfcpp_ros.locating.geodesy import is_on_earth

ODOMETRY, FIX = "nav_msgs/msg/Odometry", "sensor_msgs/msg/NavSatFix"
MAVROS = {"odometry": "/local_position/odom", "fix": "/global_position/global"}
NO_FIX = -1
SPACING = 0.19  # the least seconds between the points that are kept
TARGET_GAP, AIRCRAFT_GAP = 1.0, 5.0  # seconds without a message at which a line is broken
KML_COLOURS = {"aircraft": "ffb4771f", "target": "ff0e7fff"}  # alpha, blue, green, red


class Line(NamedTuple):
    """An unbroken part of a path."""

    target_id: int | None  # None for the aircraft
    stamps: np.ndarray  # seconds
    points: np.ndarray  # east, north and up; or longitude, latitude and height above the ellipsoid
    covariances: np.ndarray  # east and north

    @property
    def kind(self) -> str:
        return "aircraft" if self.target_id is None else "target"

    @property
    def name(self) -> str:
        return self.kind if self.target_id is None else f"target {self.target_id}"


class Paths(NamedTuple):
    local: list[Line]  # from odometry
    geographic: list[Line]  # from fixes
    notes: list[str]


def read_paths(flight: Flight) -> Paths:
    namespace = flight.track_topic.rpartition("/")[0]
    notes: list[str] = []
    targets, aircraft = [], []
    for leaf, type_ in ("odometry", ODOMETRY), ("fix", FIX):
        found = sorted(name for name, each in flight.topics.items() if each == type_)
        others = [name for name in found if not name.endswith(f"/target/{leaf}")]
        ours = [name for name in others if name == f"{namespace}/vehicle/{leaf}"]
        likely = ours or [name for name in others if name.endswith(MAVROS[leaf])] or others
        if len(likely) > 1:
            notes.append(f"any of {', '.join(likely)} may be the aircraft's {leaf}, so none is used")
        aircraft += likely if len(likely) == 1 else []
        targets += [name for name in found if name == f"{namespace}/target/{leaf}"]
    rows = defaultdict(list)
    for topic, time, message in flight.read(*aircraft, *targets):
        if row := _row(message, flight.topics[topic]):
            rows[topic].append((time * 1e-9, messages.nanoseconds(message.header.stamp) * 1e-9, *row))
    paths = Paths([], [], notes)
    for topic in filter(rows.__contains__, [*aircraft, *targets]):
        lines = _lines(np.array(rows[topic]), flight if topic in targets else None)
        (paths.local if flight.topics[topic] == ODOMETRY else paths.geographic).extend(lines)
    return paths


def _row(message: Any, type_: str) -> tuple[float, ...] | None:
    """The point, then its horizontal covariance. None if the message gives no place."""
    if type_ == ODOMETRY:
        point = message.pose.pose.position
        row = point.x, point.y, point.z, *message.pose.covariance[[0, 1, 6, 7]].tolist()
        return row if math.hypot(point.x, point.y) < 1e7 else None
    if message.status.status == NO_FIX or not is_on_earth(message.latitude, message.longitude):
        return None
    longitude = math.remainder(message.longitude, 360)
    return longitude, message.latitude, message.altitude, *message.position_covariance[[0, 1, 3, 4]].tolist()


def _lines(rows: np.ndarray, tracked_in: Flight | None) -> list[Line]:
    """`tracked_in` is given for the target, whose line also ends when another target is chosen."""
    times, ids = rows[:, 0], np.zeros(len(rows), int)
    if tracked_in is not None and len(chosen := tracked_in.tracks[tracked_in.tracks["target_id"] > 0]):
        ids = chosen["target_id"][(np.searchsorted(chosen["time"] * 1e-9, times, "right") - 1).clip(0)]
    broken = (np.diff(times) > (AIRCRAFT_GAP if tracked_in is None else TARGET_GAP)) | (np.diff(ids) != 0)
    lines = []
    for part in np.split(np.arange(len(rows)), np.flatnonzero(broken) + 1):
        firsts = np.unique((times[part] - times[part[0]]) // SPACING, return_index=True)[1]
        kept = rows[np.union1d(part[firsts], part[-1:])]
        target_id = None if tracked_in is None else int(ids[part[0]])
        lines.append(Line(target_id, kept[:, 1], kept[:, 2:5], kept[:, 5:].reshape(-1, 2, 2)))
    return lines


def geojson(lines: list[Line]) -> str:
    """As RFC 7946 has it: heights are above the ellipsoid, and no line crosses the antimeridian."""
    features = []
    for line in lines:
        for part in np.split(np.arange(len(line.points)), np.flatnonzero(abs(np.diff(line.points[:, 0])) > 180) + 1):
            points = line.points[part] if np.isfinite(line.points[part]).all() else line.points[part, :2]
            places = [[round(value, digits) for value, digits in zip(row, (8, 8, 2), strict=False)] for row in points]
            shape, coordinates = ("LineString", places) if len(places) > 1 else ("Point", places[0])
            properties = {"name": line.name, "target_id": line.target_id, "stamps": line.stamps[part].round(3).tolist()}
            geometry = {"type": shape, "coordinates": coordinates}
            features.append({"type": "Feature", "properties": properties, "geometry": geometry})
    return json.dumps({"type": "FeatureCollection", "features": features}, allow_nan=False) + "\n"


def kml(lines: list[Line]) -> str:
    """The lines lie on the ground: KML's heights are above sea level, which a fix does not give."""
    placemarks = []
    for line in lines:
        shape, drape = ("LineString", "<tessellate>1</tessellate>") if len(line.points) > 1 else ("Point", "")
        coordinates = " ".join(f"{longitude:.8f},{latitude:.8f}" for longitude, latitude, _ in line.points.tolist())
        placemarks.append(
            f"<Placemark><name>{line.name}</name>\n"
            f"<Style><LineStyle><color>{KML_COLOURS[line.kind]}</color><width>3</width></LineStyle></Style>\n"
            f"<{shape}>{drape}<altitudeMode>clampToGround</altitudeMode>\n"
            f"<coordinates>{coordinates}</coordinates></{shape}></Placemark>\n"
        )
    return f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>\n{"".join(placemarks)}</Document></kml>\n'
