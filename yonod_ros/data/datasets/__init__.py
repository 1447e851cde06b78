"""Labeled datasets. Each layout has a reader that returns a `Dataset`; `loading.open_dataset` selects it."""

SPLITS = ("train", "val", "test", "trainval")
