# The camera node's parameters, at their defaults.
/**:
  ros__parameters:
    source: ""
    fps: 0.0
    width: 0
    height: 0
    calibration: ""
    loop: true
    frame_id: camera_optical_frame
    subscribers: 1
    best_effort: false
