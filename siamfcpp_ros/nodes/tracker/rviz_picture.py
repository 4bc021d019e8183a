"""The picture as a point cloud, because RViz publishes clicks only on geometry in its 3D view.

It lies in the plane z = 0 of its own frame, centred on the origin, with x to the right and y up.
"""

import numpy as np
from geometry_msgs.msg import PointStamped
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header

from siamfcpp_ros.errors import UserError

FRAME = "tracker_picture"
PITCH = 0.01  # metres from point to point; config/tracker.rviz draws them this large
THICKNESS = 0.05  # RViz reads a click's depth from the screen, so it is only nearly 0

# z shares the colour's bytes, which saves a quarter of the link: any 24-bit colour read as a float is under 1e-37.
OFFSETS = {"x": 0, "y": 4, "z": 8, "rgb": 8}
FIELDS = [PointField(name=name, offset=at, datatype=PointField.FLOAT32, count=1) for name, at in OFFSETS.items()]


def cloud_message(header: Header, picture: np.ndarray) -> PointCloud2:
    rows, columns = picture.shape[:2]
    points = np.zeros((rows, columns, 3), "<f4")
    points[..., 0] = (np.arange(columns) - (columns - 1) / 2) * PITCH
    points[..., 1] = ((rows - 1) / 2 - np.arange(rows)[:, None]) * PITCH
    points.view(np.uint8)[..., 8:11] = picture
    cloud = PointCloud2(header=Header(stamp=header.stamp, frame_id=FRAME), height=rows, width=columns, fields=FIELDS)
    cloud.point_step, cloud.row_step, cloud.is_dense = 12, 12 * columns, True
    cloud.data.frombytes(points.tobytes())
    return cloud


def clicked_pixel(click: PointStamped, columns: int, rows: int) -> tuple[float, float]:
    """From the picture's top-left corner, in its own pixels."""
    point, frame = click.point, click.header.frame_id
    if frame.removeprefix("/") != FRAME:
        raise UserError(f"it is in frame {frame!r}, not {FRAME!r}: make that RViz's Fixed Frame")
    x, y = columns / 2 + point.x / PITCH, rows / 2 - point.y / PITCH
    if not (0 <= x <= columns and 0 <= y <= rows and abs(point.z) <= THICKNESS):
        raise UserError(f"({point.x:.3g}, {point.y:.3g}, {point.z:.3g}) is off the picture")
    return x, y
