# The tracker node's parameters, at their defaults. Copy this file and pass it as params:=FILE.
# The tracking settings are left out, as each model brings its own: `ros2 param dump /tracker` shows them.
/**:
  ros__parameters:
    model: default
    engine: auto
    threads: 1
    plain: false
    max_targets: 4
    transport: auto
    reliability: auto
    camera_timeout: 0.5
    history_seconds: 3.0
    history_megabytes: 256.0
    viewing_delay: 0.0
    horizontal_fov: 0.0
    autostart: true
    rectified: false
    trust_camera_info: false

    # A camera that the node reads itself, in place of one on a topic.
    source: ""
    fps: 0.0
    width: 0
    height: 0
    calibration: ""
    loop: true
    frame_id: camera_optical_frame

    overlay.width: 0
    overlay.rate: 0.0
    overlay.jpeg_quality: 75
    rviz.size: 240
    rviz.rate: 3.0

    video.address: ""
    video.width: 1280
    video.rate: 30.0
    video.bit_rate: 2000000

    record.autostart: false
    record.bag: ""
    record.compact: false
    record.topics: ""
