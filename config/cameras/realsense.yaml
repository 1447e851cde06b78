# realsense-ros. Native depth, because its aligned depth stops when colour does.
rgb/image: camera/camera/color/image_raw
rgb/camera_info: camera/camera/color/camera_info
depth/image: camera/camera/depth/image_rect_raw
depth/camera_info: camera/camera/depth/camera_info
imu: camera/camera/imu
