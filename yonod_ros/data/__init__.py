"""Sources of frames: recordings, labeled datasets and simulated rooms."""
