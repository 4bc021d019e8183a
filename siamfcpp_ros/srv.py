"""Gives way to the generated `srv` package, which a colcon build installs beside this file and pip does not."""

from siamfcpp_ros.interfaces import import_generated

import_generated(__name__)
