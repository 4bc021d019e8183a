"""MAVLink 2, through pymavlink: a tracking camera, a gimbal manager's client, the aircraft's pose, and follow-me."""
