"""Bags and image sequences, which are played as ROS messages. `loading.open_recording` selects the reader."""
