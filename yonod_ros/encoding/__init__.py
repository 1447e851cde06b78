"""Converts a frame to the one 3-channel image that the detector receives: RGB, DHS or a mix of both."""
