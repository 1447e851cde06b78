"""Camera models, rigid transforms, projection, and 2D and 3D boxes, on NumPy arrays."""
