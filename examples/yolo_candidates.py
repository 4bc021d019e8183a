"""Republishes the detections of yolo_ros, which has messages of its own, as the tracker's `candidates`."""

import contextlib

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose
from yolo_msgs.msg import DetectionArray


class YoloCandidates(Node):
    def __init__(self) -> None:
        super().__init__("yolo_candidates")
        self.classes = self.declare_parameter("classes", ["person", "car", "truck", "bus", "boat"]).value
        self.candidates = self.create_publisher(Detection2DArray, "candidates", 1)
        self.create_subscription(DetectionArray, "/yolo/detections", self.on_detections, 1)

    def on_detections(self, array: DetectionArray) -> None:
        candidates = Detection2DArray(header=array.header)  # its stamp is the image's, which a click needs
        for found in (each for each in array.detections if each.class_name in self.classes):
            result = ObjectHypothesisWithPose()
            result.hypothesis.class_id, result.hypothesis.score = found.class_name, found.score
            candidate = Detection2D(header=array.header, results=[result])
            box, centre = candidate.bbox, found.bbox.center.position
            box.center.position.x, box.center.position.y = centre.x, centre.y
            box.size_x, box.size_y = found.bbox.size.x, found.bbox.size.y
            candidates.detections.append(candidate)
        self.candidates.publish(candidates)


if __name__ == "__main__":
    rclpy.init()
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(YoloCandidates())
