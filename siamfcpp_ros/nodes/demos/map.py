"""The gimbal's demo on a moving aircraft, with the locator as one more process."""

import math
from pathlib import Path

import numpy as np
from nav_msgs.msg import Odometry

from siamfcpp_ros.nodes.common.messages import nanoseconds
from siamfcpp_ros.nodes.demos.gimbal import GimbalDemo
from siamfcpp_ros.nodes.demos.tracking import start_node
from siamfcpp_ros.simulation.aircraft import MOUNT, AerialWorld
from siamfcpp_ros.simulation.map_record import MapRecord


class MapDemo(GimbalDemo):
    def __init__(self, model: str, folder: Path, seconds: float, world: AerialWorld) -> None:
        self._map = MapRecord(world, folder)
        super().__init__(model, self._map, seconds, world)
        offset = {f"camera_{axis}": value for axis, value in zip("xyz", MOUNT.offset, strict=True)}
        self._processes["locator"] = start_node("locator", use_sim_time=True, **offset)
        self.create_subscription(Odometry, "target/odometry", self._on_location, 100)

    def _on_location(self, odometry: Odometry) -> None:
        place, velocity = odometry.pose.pose.position, odometry.twist.twist.linear
        time, covariance = self.world_time(nanoseconds(odometry.header.stamp)), odometry.pose.covariance.reshape(6, 6)
        self._map.add_location(
            time, np.array([place.x, place.y, place.z]), math.hypot(velocity.x, velocity.y), covariance
        )

    def _others_are_ready(self) -> bool:
        return super()._others_are_ready() and self.count_publishers("target/odometry") > 0
