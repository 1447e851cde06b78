# A Gazebo rgbd_camera whose <topic> is rgbd_camera, through ros_gz_bridge. One CameraInfo serves both images.
rgb/image: rgbd_camera/image
rgb/camera_info: rgbd_camera/camera_info
depth/image: rgbd_camera/depth_image
depth/camera_info: rgbd_camera/camera_info
