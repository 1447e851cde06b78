"""The demos, which play images to nodes in other processes over DDS."""
