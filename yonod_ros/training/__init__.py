"""Training a model on a labeled dataset. `trainer.py` is the entry point. Nothing here needs ROS."""
