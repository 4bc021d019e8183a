"""The MAVLink node and its parts."""
