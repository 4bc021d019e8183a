# The tracker node's parameters, at their defaults. Copy this file and pass it as params:=FILE.
# The tracking settings are left out, as each model brings its own: `ros2 param dump /tracker` shows them.
/**:
  ros__parameters:
    model: default
    engine: auto
    threads: 1
    plain: false
    transport: auto
    reliability: auto
    camera_timeout: 0.5
    history_seconds: 3.0
    history_megabytes: 256.0
    viewing_delay: 0.0
    horizontal_fov: 0.0
    autostart: true
