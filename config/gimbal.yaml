# The parameters of the predictor, the follower, the MAVLink node and the locator, at their defaults.
# Copy this file and pass it as gimbal_params:=FILE. Angles are in degrees, and times in seconds.
/**:
  ros__parameters:
    # predictor and follower
    rate: 50.0
    timeout: 0.15
    max_age: 1.2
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
    endpoint: ""
    steer_gimbal: false
    system_id: 1
    component_id: 100
    signing_key_file: ""
    viewing_delay: 0.0
    gimbal_manager: 1
    gimbal_device: 0
    allow_unsigned: false
    gimbal_frame: auto
    gimbal_command_rate: 10.0
    zoom_camera: 0
    follow_me: false
    follow_me_system_id: 200
    follow_me_max_range: 100.0
    follow_me_max_speed: 15.0
    follow_me_max_error: 7.0
    # locator
    ground_height: 0.0
    fixed_camera: false
    camera_x: 0.0
    camera_y: 0.0
    camera_z: 0.0
    camera_yaw: 0.0
    camera_pitch: 0.0
    camera_roll: 0.0
    min_depression: 7.0
    pose_timeout: 0.6
    tilt_error: 1.0
    heading_error: 4.0
    position_error: 1.0
    height_error: 1.5
    time_error: 0.03
    ground_slope: 1.0
    target_acceleration: 2.0
    camera_frame: locator_camera
    target_frame: target
