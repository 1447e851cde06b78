"""The lifecycle node, its threads and its topics. This is the only package that imports ROS."""
