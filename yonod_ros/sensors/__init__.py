"""Assembles frames from a camera's messages: synchronization, calibration, TF and gravity. It reads no clock."""
