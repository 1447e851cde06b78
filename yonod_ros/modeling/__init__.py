"""The networks as torch modules, and conversions of their weights and precision."""
