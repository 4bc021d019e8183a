"""What a camera sees from any pose over flat land, where a vehicle drives round a block. Lengths are in metres."""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from siamfcpp_ros import synthetic
from siamfcpp_ros.camera.lens import lens_from_view
from siamfcpp_ros.estimate import NO_BOX, Box
from siamfcpp_ros.geometry.ground import BodyPose

CAR = (4.5, 1.9, 1.5)  # length, width and height
GROUND_DETAIL = 4  # texture pixels a metre
HAZE, VISIBILITY = (225, 210, 195), 1500  # the colour of the sky, and the depth beyond which the ground fades into it
OVERSAMPLING = 3
NEAREST = 1.0  # the depth within which the vehicle is not drawn
# Corners of the unit body. Each face lists its texture's top left, top right, bottom right and bottom left.
CORNERS = np.array(list(itertools.product((-0.5, 0.5), (-0.5, 0.5), (0.0, 1.0))))
ROOF, SIDES, ENDS = [3, 7, 5, 1], ([1, 5, 4, 0], [7, 3, 2, 6]), ([5, 7, 6, 4], [3, 1, 0, 2])


class RoutePoint(NamedTuple):
    position: np.ndarray  # of the middle of the footprint
    velocity: np.ndarray
    heading: float  # from east towards north


@dataclass(frozen=True)
class Route:
    """Anticlockwise round a rectangle with rounded corners, from rest at the origin, heading east."""

    speed: float = 5.0
    straights: tuple[float, float] = (70.0, 40.0)
    radius: float = 20.0
    speed_up_time: float = 2.0

    def at(self, time: float) -> RoutePoint:
        time, corner = max(time, 0), self.radius * math.pi / 2
        share = -math.expm1(-time / self.speed_up_time)
        left = self.speed * (time - self.speed_up_time * share) % (2 * sum(self.straights) + 4 * corner)
        place, course = 0j, 1 + 0j  # east is real, and north imaginary
        for straight in self.straights * 2:
            driven, turned = min(max(left, 0), straight), min(max(left - straight, 0), corner) / self.radius
            turn = complex(math.cos(turned), math.sin(turned))
            place += course * (driven + self.radius * 1j * (1 - turn))
            course, left = course * turn, left - straight - corner
        velocity = self.speed * share * np.array([course.real, course.imag, 0])
        return RoutePoint(np.array([place.real, place.imag, 0]), velocity, math.atan2(course.imag, course.real))


class Landscape:
    """The ground is z = 0. The vehicle is a solid, so the middle of its box is not where it stands."""

    def __init__(
        self,
        route: Route,
        size: tuple[int, int] = (640, 480),
        fov: float = math.radians(60),
        seed: int = 0,
        body: tuple[float, float, float] = CAR,
    ) -> None:
        self.route, self.lens, self._seed, self._body = route, lens_from_view(size, fov), seed, body
        (focal, _), (x, y) = self.lens.focal, self.lens.centre
        self._haze = np.full((size[1], size[0], 3), HAZE, np.uint8)
        self._pixels_from_camera = np.array([[x, -focal, 0], [y, 0, -focal], [1, 0, 0]])

    def box(self, time: float, camera: BodyPose) -> Box:
        """It may lie outside the picture. NaN if the vehicle is behind the camera."""
        corners = self._corners(time, camera)
        if corners is None:
            return NO_BOX
        low, high = corners.min(axis=0), corners.max(axis=0)
        return Box.around(*((low + high) / 2).tolist(), *(high - low).tolist())

    def picture(self, time: float, camera: BodyPose) -> np.ndarray:
        """A new BGR picture."""
        picture = self._ground(camera)
        if (corners := self._corners(time, camera)) is not None:
            self._draw_vehicle(picture, corners)
        return picture

    def _ground(self, camera: BodyPose) -> np.ndarray:
        (east, north, height), (width, rows) = camera.position.tolist(), self.lens.size
        if height <= 0:
            return self._haze.copy()
        # A pixel's ray r meets the ground at (east, north) - height * r.xy / r.z. The texture repeats, with north up.
        rays = camera.rotation @ np.linalg.inv(self._pixels_from_camera)
        u, v = (each * GROUND_DETAIL % synthetic.TILE + synthetic.TILE for each in (east, -north))
        to_texture = np.array([[height * GROUND_DETAIL, 0, -u], [0, -height * GROUND_DETAIL, -v], [0, 0, -1]]) @ rays
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        picture = cv2.warpPerspective(self._land, to_texture, (width, rows), flags=flags, borderMode=cv2.BORDER_WRAP)
        across, down, level = (rays[2] + (0, 0, height / VISIBILITY)).tolist()
        if max(across * width, 0) + max(down * rows, 0) + level > 0:
            sky = np.greater.outer(down * np.arange(rows) + level, -across * np.arange(width))
            cv2.copyTo(self._haze, sky.view(np.uint8), picture)
        return picture

    def _corners(self, time: float, camera: BodyPose) -> np.ndarray | None:
        """The vehicle's, in pixels."""
        position, _, heading = self.route.at(time)
        cos, sin = math.cos(heading), math.sin(heading)
        world = CORNERS * self._body @ [[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]] + position
        seen = (world - camera.position) @ camera.rotation @ self._pixels_from_camera.T
        return seen[:, :2] / seen[:, 2:] if seen[:, 2].min() > NEAREST else None

    def _draw_vehicle(self, picture: np.ndarray, corners: np.ndarray) -> None:
        limits = [corners.min(axis=0) - 1, corners.max(axis=0) + 3]
        (left, top), (right, bottom) = np.clip(limits, 0, self.lens.size).astype(int).tolist()
        if right <= left or bottom <= top:
            return
        under = picture[top:bottom, left:right]
        patch = cv2.resize(under, None, fx=OVERSAMPLING, fy=OVERSAMPLING, interpolation=cv2.INTER_NEAREST)
        corners = ((corners - (left, top) + 0.5) * OVERSAMPLING - 0.5).astype(np.float32)
        for face, texture in self._faces:
            if cv2.contourArea(corners[face], oriented=True) > 1:  # it faces the camera
                outline = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * texture.shape[1::-1] - 0.5
                warp = cv2.getPerspectiveTransform(outline.astype(np.float32), corners[face])
                cv2.warpPerspective(texture, warp, patch.shape[1::-1], patch, cv2.INTER_NEAREST, cv2.BORDER_TRANSPARENT)
        under[:] = cv2.resize(patch, under.shape[1::-1], interpolation=cv2.INTER_AREA)

    @functools.cached_property
    def _land(self) -> np.ndarray:
        """Three tiles by three, with the camera over the middle one, as OpenCV is slow where it must wrap."""
        return np.tile(cv2.GaussianBlur(synthetic.ground(self._seed), (3, 3), 0), (3, 3, 1))  # or the distance shimmers

    @functools.cached_property
    def _faces(self) -> list[tuple[list[int], np.ndarray]]:
        paint = np.array(synthetic.PAINTS[self._seed % len(synthetic.PAINTS)])
        side, end = np.full((30, 90, 3), paint * 0.85, np.uint8), np.full((30, 38, 3), paint * 0.7, np.uint8)
        side[3:12, 14:42] = side[3:12, 45:70] = end[3:12, 4:34] = 55, 42, 35
        end[16:20, 3:10] = end[16:20, 28:35] = side[16:18] = 240, 240, 240
        for x in 18, 72:
            cv2.circle(side, (x, 25), 7, (20, 20, 20), cv2.FILLED)
        roof = np.ascontiguousarray(synthetic.vehicle(self._seed)[..., :3])
        return [(ROOF, roof), *((face, side) for face in SIDES), *((face, end) for face in ENDS)]
