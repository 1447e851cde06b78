"""The path from a frame to its result: modality selection, detection, tracking and 3D boxes."""
