"""`yonod adapt`: fine-tuning a model for a robot's depth sensor, on a recording without labels."""
