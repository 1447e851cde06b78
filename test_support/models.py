"""Access to the shipped models in tests."""

import shutil

from yonod_ros.core.resources import get_share_directory
from yonod_ros.inference.architectures import get_architecture
from yonod_ros.inference.loading import open_bundle


def load_export_target(model):
    """Return what is compiled for one 640x480 frame of `model`, a name or a path."""
    bundle = open_bundle(str(model))
    return get_architecture(bundle.spec).list_export_targets(bundle, (640, 480), 1)[0]


def copy_shipped_bundle(target_directory, name="yonod-n"):
    """Copy the shipped bundle `name` to `target_directory`, and return that path."""
    return shutil.copytree(get_share_directory("models") / name, target_directory)
