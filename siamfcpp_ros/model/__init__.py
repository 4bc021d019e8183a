"""The code that reads and writes models, and the shipped ones."""

from siamfcpp_ros.model.tracker_model import load_model

__all__ = ["load_model"]
