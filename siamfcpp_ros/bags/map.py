"""The aircraft's and the target's paths: on the report's map, which needs no network, and as GeoJSON and KML."""

import json
import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pymap3d
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse

from siamfcpp_ros.bags import messages
from siamfcpp_ros.bags.flight import Flight
from siamfcpp_ros.evaluation import page
from siamfcpp_ros.geometry.ground import error_ellipse
from siamfcpp_ros.locating.geodesy import is_on_earth

ODOMETRY, FIX = "nav_msgs/msg/Odometry", "sensor_msgs/msg/NavSatFix"
MAVROS = {"odometry": "/local_position/odom", "fix": "/global_position/global"}
NO_FIX = -1
SPACING = 0.19  # the least seconds between the points that are kept
TARGET_GAP, AIRCRAFT_GAP = 1.0, 5.0  # seconds without a message at which a line is broken
KML_COLOURS = {"aircraft": "ffb4771f", "target": "ff0e7fff"}  # alpha, blue, green, red

GEOJSON, KML = "paths.geojson", "paths.kml"
MOST_ELLIPSES, ELLIPSE_SPACING = 15, 3.0  # in all, and the least seconds between two
MOST_NAMED = 9  # targets in the legend, which is as many as there are colours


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


def read_paths(flight: Flight) -> tuple[list[Line], list[Line], list[str]]:
    """The lines from odometry, those from fixes, and notes."""
    namespace = flight.track_topic.rpartition("/")[0]
    targets, aircraft, notes = [], [], []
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
    lines: dict[str, list[Line]] = {ODOMETRY: [], FIX: []}
    for topic in filter(rows.__contains__, [*aircraft, *targets]):
        lines[flight.topics[topic]] += _lines(np.array(rows[topic]), flight if topic in targets else None)
    return lines[ODOMETRY], lines[FIX], notes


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


def draw_paths(lines: list[Line], title: str) -> tuple[Figure, Axes]:
    """`lines` are in metres. A dot marks where each begins."""
    figure, axes = page.new_plot(title, "metres east", "metres north", (9, 7))
    axes.set_aspect("equal", "datalim")
    ids = sorted({line.target_id for line in lines if line.target_id is not None})
    seconds = sum(abs(line.stamps[-1] - line.stamps[0]) for line in lines if line.target_id is not None)
    spacing, drawn_at, named = max(seconds / MOST_ELLIPSES, ELLIPSE_SPACING), -math.inf, set()
    for line in lines:
        number = -1 if line.target_id is None else ids.index(line.target_id)
        colour = "C0" if number < 0 else f"C{1 + number % MOST_NAMED}"
        label = None if line.name in named or number >= MOST_NAMED else line.name
        axes.plot(*line.points[:, :2].T, color=colour, marker="o", markevery=[0], markersize=5, label=label)
        named.add(line.name)
        for stamp, point, covariance in zip(line.stamps, line.points, line.covariances, strict=True):
            if number >= 0 and abs(stamp - drawn_at) >= spacing and 0 < covariance.trace() < math.inf:
                long, short, angle = error_ellipse(covariance)
                ellipse = Ellipse(point[:2], 2 * long, 2 * short, angle=math.degrees(angle), color=colour, alpha=0.15)
                ellipse.set_label(None if math.isfinite(drawn_at) else "95% ellipse")
                axes.add_patch(ellipse)
                drawn_at = stamp
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure, axes


def map_parts(flight: Flight) -> tuple[list[page.Html], dict[str, str]]:
    """The section, which is empty if the bag lacks its topics, and the text of the files to write beside the page."""
    local, geographic, notes = read_paths(flight)
    parts = [page.heading("Map")] if local or geographic or notes else []
    parts += [page.paragraph(f"Note: {note}.") for note in notes]
    title = "In the odometry's frame"
    if {line.kind for line in geographic} > {line.kind for line in local}:
        longitude, latitude, _ = geographic[0].points[0].tolist()
        local = [line._replace(points=_in_metres(line.points, latitude, longitude)) for line in geographic]
        title = f"From latitude {latitude:.6f}, longitude {longitude:.6f}"
    if local:
        parts += [page.plot(draw_paths(local, title)[0], "The aircraft's and the target's paths, seen from above")]
    if local and not geographic:
        parts += [page.paragraph("The bag holds no fixes, so there is no GeoJSON or KML.")]
    return parts, {GEOJSON: geojson(geographic), KML: kml(geographic)} if geographic else {}


def _in_metres(points: np.ndarray, latitude: float, longitude: float) -> np.ndarray:
    return np.column_stack(pymap3d.geodetic2enu(points[:, 1], points[:, 0], 0 * points[:, 0], latitude, longitude, 0))
