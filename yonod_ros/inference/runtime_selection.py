"""Selects the fastest runtime that the settings allow and that works."""

import logging
from collections.abc import Callable

from yonod_ros.core.errors import InputError, ModelError, summarize_error
from yonod_ros.core.extras import MissingExtraError, is_installed, require_package
from yonod_ros.core.process import count_usable_cores
from yonod_ros.core.resources import expand_user_path
from yonod_ros.core.settings import InferenceConfig
from yonod_ros.inference.architectures import get_architecture
from yonod_ros.inference.bundle import Bundle
from yonod_ros.inference.cuda import is_cuda_usable, warn_once_if_gpu_is_unused
from yonod_ros.inference.predictor import Predictor
from yonod_ros.inference.runtimes.base import NO_CUDA_MESSAGE, Precision, Runtime, RuntimeUnavailableError

logger = logging.getLogger(__name__)

MAX_DEFAULT_THREAD_COUNT = 4  # a small network gains little from more, and the robot has other work


def create_predictor(config: InferenceConfig, bundle: Bundle) -> tuple[Predictor, list[str]]:
    """Return the predictor for `bundle`, and the reason why each faster runtime was skipped."""
    if config.mmdet_config:
        from yonod_ros.inference.mmdet import MmdetPredictor

        if config.backend not in ("auto", "torch") or config.precision not in ("auto", Precision.FP32):
            raise InputError("with mmdet_config, mmdet runs the model; leave backend and precision at auto")
        return MmdetPredictor(bundle, expand_user_path(config.mmdet_config), _get_thread_count(config)), []

    if config.backend == "auto" and not config.requires_cpu:
        warn_once_if_gpu_is_unused()

    def create_on_runtime(runtime: Runtime) -> Predictor:
        if runtime.device == "cuda" and not is_cuda_usable():
            raise RuntimeUnavailableError(NO_CUDA_MESSAGE)
        return get_architecture(bundle.spec).create_predictor(bundle, runtime)

    return select_runtime(config, bundle, create_on_runtime)


def select_runtime[T](
    config: InferenceConfig, bundle: Bundle, use_runtime: Callable[[Runtime], T]
) -> tuple[T, list[str]]:
    """Return the result of `use_runtime` on the first candidate for which it succeeds, and the earlier failures."""
    failures: list[str] = []
    for name, precision in list_runtime_candidates(config, bundle):
        try:
            result = use_runtime(runtime := _create_runtime(name, precision, config))
        except ModelError:
            raise
        except Exception as error:  # each runtime has its own exception types
            subject = name if isinstance(error, (RuntimeUnavailableError, MissingExtraError)) else f"{name} {precision}"
            if (failure := f"{subject} cannot be used: {summarize_error(error)}") not in failures:
                failures.append(failure)
            continue
        for failure in failures:
            logger.warning("%s: %s; using %s", bundle.name, failure, runtime)
        return result, failures
    raise InputError(f"{bundle.name}: {'; '.join(failures)}")


def list_runtime_candidates(config: InferenceConfig, bundle: Bundle) -> list[tuple[str, Precision]]:
    """Return the runtime names and precisions that `config` allows for `bundle`, fastest first."""
    has_cuda, has_fixed_size = is_cuda_usable(), get_architecture(bundle.spec).has_fixed_input_size
    precisions = {
        "tensorrt": [Precision.FP16, Precision.FP32],
        "openvino": [Precision.INT8, Precision.FP32] if bundle.int8_ranges else [Precision.FP32],
        "torch": [Precision.FP16, Precision.FP32] if has_cuda else [Precision.FP32],
    }
    if config.backend != "auto":
        names = [config.backend]
    elif not has_fixed_size:  # it would have to be compiled while running, for each frame shape
        names = ["torch"]
    elif has_cuda and config.precision != Precision.INT8:
        names = ["tensorrt", "torch"] if _has_tensorrt() else ["torch"]
    else:
        names = ["openvino", "torch"] if is_installed("torch") else ["openvino"]
    # The paper's model defaults to fp32, so that it reproduces mmdet's results.
    requested = Precision.FP32 if config.precision == "auto" and not has_fixed_size else config.precision
    candidates = [
        (name, precision) for name in names for precision in precisions[name] if requested in ("auto", precision)
    ]
    if candidates:
        return candidates
    if requested == Precision.INT8:
        requirement = "openvino, and a dense model that `yonod export --calibrate` has calibrated"
    else:
        requirement = "CUDA, and torch or tensorrt"
    raise InputError(f"{bundle.name} cannot run in {requested} here: that needs {requirement}")


def _has_tensorrt() -> bool:
    return is_installed("tensorrt")


def _create_runtime(name: str, precision: Precision, config: InferenceConfig) -> Runtime:
    thread_count, trusts_bundles = _get_thread_count(config), config.backend == name
    if name == "openvino":
        from yonod_ros.inference.runtimes.openvino_runtime import OpenVinoRuntime

        return OpenVinoRuntime(precision, thread_count, trusts_bundles)
    require_package("torch", "cuda")
    if name == "tensorrt":
        from yonod_ros.inference.runtimes.tensorrt_runtime import TensorRtRuntime

        return TensorRtRuntime(precision, thread_count, trusts_bundles)
    from yonod_ros.inference.runtimes.torch_runtime import TorchRuntime

    return TorchRuntime(precision, thread_count)


def _get_thread_count(config: InferenceConfig) -> int:
    return min(config.threads or MAX_DEFAULT_THREAD_COUNT, count_usable_cores())
