"""The parts of the MAVLink node."""
