"""Records, settings, geometry and file I/O that every other package uses. It imports neither torch nor ROS."""
