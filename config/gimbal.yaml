# The predictor's, the follower's and the MAVLink node's parameters, at their defaults.
# Copy this file and pass it as gimbal_params:=FILE. Angles are in degrees, and times in seconds.
/**:
  ros__parameters:
    # predictor and follower
    rate: 50.0
    timeout: 0.15
    max_age: 0.5
    camera_delay: 0.0
    bearing_noise: 0.25
    agility: 30.0
    # follower
    gain: 8.0
    gimbal_lag: 0.06
    max_yaw_rate: 90.0
    max_pitch_rate: 60.0
    min_yaw: -180.0
    max_yaw: 180.0
    min_pitch: -90.0
    max_pitch: 90.0
    # MAVLink
    system_id: 1
    component_id: 100
    signing_key_file: ""
    viewing_delay: 0.0
    gimbal_manager: 1
    gimbal_device: 0
