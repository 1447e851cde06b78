# zed-ros2-wrapper 5.1 and later. A ZED is passive stereo: in the dark it has no depth either.
rgb/image: zed/zed_node/rgb/color/rect/image
rgb/camera_info: zed/zed_node/rgb/color/rect/camera_info
depth/image: zed/zed_node/depth/depth_registered
depth/camera_info: zed/zed_node/depth/camera_info
imu: zed/zed_node/imu/data
