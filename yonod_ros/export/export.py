"""Does ahead of time what a first start would do, and can store the result with the model."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from yonod_ros.core.cache import get_cache_directory, read_entry, store_entry, write_entry
from yonod_ros.core.errors import InputError
from yonod_ros.core.geometry.camera import Size
from yonod_ros.core.outputs import copy_files, validate_output_directory, write_atomically
from yonod_ros.core.settings import InferenceConfig
from yonod_ros.data.datasets.loading import open_dataset
from yonod_ros.fusion.fusion_file import read_fusion_weights
from yonod_ros.inference.architectures import get_architecture, load_network
from yonod_ros.inference.bundle import (
    BUNDLE_FILES,
    FUSION_GRAPH_FILE,
    GRAPH_FILE,
    INT8_FILE,
    Bundle,
    read_bundle,
    save_bundle,
)
from yonod_ros.inference.runtime_selection import select_runtime
from yonod_ros.inference.runtimes.base import Precision, Runtime
from yonod_ros.inference.runtimes.compiled import COMPILED_DIRECTORY, CompiledRuntime


class ExportProfile(NamedTuple):
    """The node that a model is compiled for."""

    frame_size: Size
    camera_count: int


def export_onnx(bundle: Bundle, config: InferenceConfig, frame_size: Size, path: Path) -> None:
    """Write the part of `bundle` that is compiled for frames of `frame_size` to the ONNX file `path`."""
    from yonod_ros.inference.onnx_export import export_onnx_bytes

    precision = Precision.FP32 if config.precision == "auto" else Precision(config.precision)
    target = get_architecture(bundle.spec).list_export_targets(bundle, frame_size, 1)[0]
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(export_onnx_bytes(target, precision))


def compile_ahead_of_time(
    bundle: Bundle, config: InferenceConfig, profile: ExportProfile, bundle_directory: Path | None = None
) -> str:
    """Compile `bundle` into `bundle_directory`, or into the cache if that is None. Return a summary for the user."""
    targets = get_architecture(bundle.spec).list_export_targets(bundle, *profile)

    def build_targets(runtime: Runtime) -> tuple[str, dict[str, bytes]]:
        if not isinstance(runtime, CompiledRuntime):
            return f"{bundle.name} runs on {runtime}, which has nothing to build ahead", {}
        models = {
            runtime.get_entry_name(target): runtime.load_or_build_model(target, retry=True)[0]
            if runtime.can_run
            else runtime.build_model(target)
            for target in targets
        }
        verification = (
            "it agrees with PyTorch" if runtime.can_run else "with no GPU here, it is checked when it is loaded"
        )
        return f"Built {bundle.name} for {runtime}; {verification}", models

    (summary, models), _ = select_runtime(config, bundle, build_targets)
    for name, model_bytes in models.items():
        if bundle_directory:
            write_entry(bundle_directory / COMPILED_DIRECTORY / name, model_bytes)
            continue
        store_entry(name, model_bytes)
        if read_entry(get_cache_directory() / name) is None:
            raise InputError(
                f"{get_cache_directory()} is not writable; set XDG_CACHE_HOME, or pass --out and --backend"
            )
    return summary


def export_bundle(
    bundle: Bundle,
    config: InferenceConfig,
    profile: ExportProfile,
    output_path: Path,
    overwrite: bool,
    calibration_dataset: Path | None,
) -> list[str]:
    """Copy `bundle` to `output_path`, or add to it if that is its own directory. Return summary lines for the user.

    With `calibration_dataset` it is calibrated for int8. If any step fails, `output_path` is unchanged.
    """
    # They need torch, and `compile_ahead_of_time` does not.
    from yonod_ros.export.int8_calibration import calibrate_int8
    from yonod_ros.fusion.torch_network import save_fusion_graph

    is_in_place, summary = output_path.resolve() == bundle.path, []
    output = validate_output_directory(output_path, () if is_in_place else BUNDLE_FILES, overwrite=overwrite)
    with tempfile.TemporaryDirectory(prefix="yonod-export-") as temporary_directory:
        copy = _copy_bundle(bundle, Path(temporary_directory, bundle.name))
        get_architecture(copy.spec).save_graph(copy)
        if read_fusion_weights(copy):
            save_fusion_graph(copy.path, len(copy.spec.labels))
        if calibration_dataset:
            training, validation = (open_dataset(calibration_dataset, [split]) for split in ("train", "val"))
            group, fp32, int8 = calibrate_int8(copy, training, validation, config.threads)
            changes = ", ".join(f"{modality} {fp32[modality]:.1f} to {int8[modality]:.1f}" for modality in fp32)
            summary.append(f"{group} mAP50 from fp32 to int8: {changes}")
            copy = read_bundle(copy.path)
        # Only a named backend uses a compiled model that it finds in a bundle.
        summary.append(compile_ahead_of_time(copy, config, profile, None if config.backend == "auto" else copy.path))
        if not is_in_place:
            with output.stage_files() as staging_directory:
                copy_files(copy.path, staging_directory, BUNDLE_FILES)
        else:  # only these files, since training may have written newer weights meanwhile
            names = [GRAPH_FILE, FUSION_GRAPH_FILE, *([INT8_FILE] if calibration_dataset else [])]
            copy_files(copy.path, output_path, names)
        compiled_paths = copy.path.glob(f"{COMPILED_DIRECTORY}/*")
        copy_files(copy.path, output_path, [path.relative_to(copy.path) for path in compiled_paths])
    return [*summary, f"Wrote {output_path}"]


def _copy_bundle(bundle: Bundle, directory: Path) -> Bundle:
    if bundle.path.is_dir():
        copy_files(bundle.path, directory, BUNDLE_FILES)
    else:  # an mmdetection checkpoint
        save_bundle(directory, bundle.spec, load_network(bundle).state_dict())
    return read_bundle(directory)
