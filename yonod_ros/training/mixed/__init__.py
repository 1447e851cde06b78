"""Training on several datasets at once, with augmentation and encoding batched on the device."""
