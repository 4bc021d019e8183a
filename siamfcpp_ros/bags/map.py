"""The flight report's map of the aircraft's and the target's paths. It needs no tiles, and so no network."""

import math

import numpy as np
import pymap3d
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse

from siamfcpp_ros.bags.flight import Flight
from siamfcpp_ros.bags.travel import Line, geojson, kml, read_paths
from siamfcpp_ros.evaluation import page
from siamfcpp_ros.geometry.ground import error_ellipse

GEOJSON, KML = "paths.geojson", "paths.kml"
MOST_ELLIPSES, ELLIPSE_SPACING = 15, 3.0  # in all, and the least seconds between two
MOST_NAMED = 9  # targets in the legend, which is as many as there are colours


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
