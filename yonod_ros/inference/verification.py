"""The self-check, which compares a compiled model with PyTorch. Compilers have lost detections without an error."""

import numpy as np

from yonod_ros.encoding.arrays import convert_to_numpy
from yonod_ros.inference.export_target import ExportTarget
from yonod_ros.inference.runtimes.base import Precision, Runner, Runtime

# Rounding alone gives the shipped models up to 0.00001, 0.016 and 0.07. `ExportTarget.compute_errors` has the scale.
TOLERANCES = {Precision.FP32: 0.005, Precision.FP16: 0.06, Precision.INT8: 0.2}


class OutputMismatchError(RuntimeError):
    """A compiled model disagrees with the reference."""


def verify_runner(runner: Runner, target: ExportTarget, runtime: Runtime) -> Runner:
    """Return `runner`, or raise an `OutputMismatchError` if it disagrees on `target`. This is also its warm-up."""
    tolerance = TOLERANCES[runtime.precision]
    for example, expected in zip(target.reference_inputs, target.load_reference_outputs(), strict=True):
        outputs = target.sample_outputs(list(map(convert_to_numpy, runner(runtime.upload_array(example)))))
        if [output.shape for output in outputs] != [reference.shape for reference in expected]:
            raise OutputMismatchError("its outputs have other shapes than PyTorch's")
        if not all(np.isfinite(output).all() for output in outputs):
            raise OutputMismatchError("its outputs are not finite")
        for name, error in target.compute_errors(outputs, expected).items():
            if not error <= tolerance:
                raise OutputMismatchError(
                    f"its {name} differ from PyTorch's by {error:.3f}, and {tolerance} is allowed"
                )
    return runner
