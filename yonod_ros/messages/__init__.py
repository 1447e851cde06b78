"""ROS message types, decoders and builders. They work on rclpy's and on rosbags' messages, and import no ROS."""
