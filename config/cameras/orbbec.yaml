# OrbbecSDK_ROS2. Leave its depth_registration off: aligned depth may stop when colour does.
rgb/image: camera/color/image_raw
rgb/camera_info: camera/color/camera_info
depth/image: camera/depth/image_raw
depth/camera_info: camera/depth/camera_info
imu: camera/gyro_accel/sample
