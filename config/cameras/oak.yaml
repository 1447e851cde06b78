# depthai-ros 2. Depth in the dark needs a model with a projector.
rgb/image: oak/rgb/image_raw
rgb/camera_info: oak/rgb/camera_info
depth/image: oak/stereo/image_raw
depth/camera_info: oak/stereo/camera_info
imu: oak/imu/data
