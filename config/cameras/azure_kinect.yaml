# Azure_Kinect_ROS_Driver. Native depth, because depth_to_rgb needs colour.
rgb/image: rgb/image_raw
rgb/camera_info: rgb/camera_info
depth/image: depth/image_raw
depth/camera_info: depth/camera_info
imu: imu
