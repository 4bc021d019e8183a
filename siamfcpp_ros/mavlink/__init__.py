"""MAVLink 2, through pymavlink: a tracking camera to a ground station, and a client of a gimbal manager."""
