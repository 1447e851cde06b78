"""Resolves the `model` setting to a bundle."""

from pathlib import Path

from yonod_ros.core.errors import InputError, create_unknown_name_error
from yonod_ros.core.extras import require_package
from yonod_ros.core.resources import expand_user_path, get_share_directory
from yonod_ros.inference.bundle import BUNDLE_FILES, SPEC_FILE, WEIGHTS_FILE, Bundle, read_bundle
from yonod_ros.inference.cuda import is_cuda_usable


def resolve_model_path(model: str, requires_cpu: bool = False) -> Path:
    """Return the bundle directory or checkpoint file of `model`: auto, a shipped model's name, or a path."""
    if model.lower() == "auto":
        model = "yonod-s" if not requires_cpu and is_cuda_usable() else "yonod-n"
    shipped = {path.parent.name: path.parent for path in sorted(get_share_directory("models").glob(f"*/{SPEC_FILE}"))}
    path = shipped.get(model.lower(), expand_user_path(model))
    if not path.exists():
        if path.name == model and not path.suffix:
            raise create_unknown_name_error("model", model, shipped)
        raise InputError(f"{path}: no such file or directory")
    return path.parent if path.name in (SPEC_FILE, WEIGHTS_FILE) else path


def open_bundle(model: str, checkpoint_labels: str = "stored", requires_cpu: bool = False) -> Bundle:
    """Read `model`. The arguments are those of `InferenceConfig`."""
    path = resolve_model_path(model, requires_cpu)
    if path.is_dir():
        return read_bundle(path)
    require_package("torch", "paper")
    from yonod_ros.inference.mmdet_checkpoint import read_mmdet_checkpoint

    return read_mmdet_checkpoint(path, checkpoint_labels)


def read_file_signatures(path: Path) -> list[tuple[int, ...]]:
    """Return values that change when the bundle directory or checkpoint file `path` is rewritten."""
    paths = [path / name for name in BUNDLE_FILES] if path.is_dir() else [path]
    stats = [file.stat() for file in paths if file.exists()]
    return [(stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]
