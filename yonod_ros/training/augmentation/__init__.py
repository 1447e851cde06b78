"""Data augmentation. `robot.py` is the default, and `paper.py` reproduces the paper's."""
