"""Reads a whole dataset once, so that an invalid file stops a run at its start."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from PIL import Image
from tqdm import tqdm

from yonod_ros.core.errors import InputError
from yonod_ros.core.geometry.camera import Size
from yonod_ros.data.datasets.dataset import MIN_BOX_PX, Annotation, Dataset, DatasetRecord
from yonod_ros.sensors.plausibility import check_depth_units, check_intrinsics

MAX_LISTED = 100
THREAD_COUNT = 8  # decoding releases the interpreter's lock
MAX_CROWD_FRACTION = 0.1  # beyond it, a tool may have set iscrowd on every mask
MAX_BOX_OVERHANG = 1.05  # of the image
MAX_IMPLAUSIBLE_COUNT, MAX_IMPLAUSIBLE_FRACTION = 4, 1 / 3  # beyond both, the boxes are in another format
EXIF_ORIENTATION = 0x0112


class _Findings(NamedTuple):
    errors: list[str]
    warnings: list[str]
    implausible_box_count: int = 0


def validate_dataset(dataset: Dataset) -> list[str]:
    """Return the warnings about `dataset`. Raise one `InputError` that lists every unusable file."""
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        pending = pool.map(lambda record: _check_record(dataset, record), dataset.records)
        findings = list(tqdm(pending, "checking", len(dataset), leave=False, unit="frame", disable=None))
    raise_dataset_errors(dataset.name, dataset.errors + [error for finding in findings for error in finding.errors])
    if not dataset.labels:
        raise InputError(f"{dataset.name} has no boxes, crowd regions apart")
    implausible_count = sum(finding.implausible_box_count for finding in findings)
    box_count = sum(len(record.objects) for record in dataset.records)
    if (
        implausible_count > max(MAX_IMPLAUSIBLE_COUNT, MAX_IMPLAUSIBLE_FRACTION * box_count)
        or implausible_count == box_count
    ):
        raise InputError(
            f"{dataset.name}: {implausible_count} of its {box_count} boxes are empty or reach well past the image; "
            "a bbox must be x, y, width and height, in pixels"
        )
    by_file = [warning for finding in findings for warning in finding.warnings]
    return _truncate_list([*_list_dataset_warnings(dataset), *dataset.warnings, *by_file])


def raise_dataset_errors(name: str, errors: list[str]) -> None:
    """Raise an `InputError` that lists `errors` of the dataset `name`, unless there are none."""
    if errors:
        raise InputError("\n  ".join([f"{name} has {len(errors)} problem(s):", *_truncate_list(errors)]))


def _list_dataset_warnings(dataset: Dataset) -> list[str]:
    warnings = []
    for sensor, name in (("rgb", "color"), ("depth", "depth")):
        if incomplete_paths := [record.path for record in dataset.records if getattr(record, sensor) is None]:
            warnings.append(
                f"{len(incomplete_paths)} of {len(dataset)} frames have no {name}, such as {incomplete_paths[0]}"
            )
    if dataset.unmatched_depth:
        warnings.append(f"no depth image, such as {dataset.unmatched_depth}, has the name and directory of one of them")
    crowds = [annotation.is_crowd for record in dataset.records for annotation in record.annotations]
    if sum(crowds) > MAX_CROWD_FRACTION * len(crowds):
        warnings.append(
            f"{dataset.name}: {sum(crowds)} of {len(crowds)} annotations have iscrowd set, and are not objects"
        )
    return warnings


def _check_record(dataset: Dataset, record: DatasetRecord) -> _Findings:
    try:
        rgb, depth = dataset.read_images(record)
        sample = dataset.create_labeled_frame(record, rgb, depth)
    except InputError as error:
        return _Findings([str(error)], [])
    frame, errors, warnings = sample.frame, [], []
    if unusable_count := len(record.objects) - len(sample.labels):
        warnings.append(
            f"{record.path}: {unusable_count} box(es) are empty or outside the image: "
            "not trained on, and scored as missed"
        )
    if record.rgb and _has_exif_rotation(record.rgb):
        warnings.append(
            f"{record.rgb}: its EXIF orientation is ignored, as depth has none; "
            "were the boxes drawn on the rotated image?"
        )
    if depth is not None and frame.depth is not None and frame.intrinsics is not None:
        if unit_error := check_depth_units(depth):
            errors.append(f"{record.depth}: {unit_error}")
        elif not frame.depth.any():
            warnings.append(f"{record.depth}: no pixel has a depth")
        if warning := check_intrinsics(frame.intrinsics, frame.size):
            warnings.append(f"{record.path}: {warning}")
    return _Findings(
        errors, warnings, sum(_is_implausible_box(annotation, frame.size) for annotation in record.objects)
    )


def _is_implausible_box(annotation: Annotation, size: Size) -> bool:
    x, y, width, height = annotation.box
    return min(width, height) <= MIN_BOX_PX or max((x + width) / size[0], (y + height) / size[1]) > MAX_BOX_OVERHANG


def _has_exif_rotation(path: Path) -> bool:
    with Image.open(path) as image:  # of a PNG, Pillow would decode the pixels to look for the tag
        return image.format != "PNG" and image.getexif().get(EXIF_ORIENTATION, 1) not in (0, 1)


def _truncate_list(lines: list[str]) -> list[str]:
    return lines[:MAX_LISTED] + ([f"and {len(lines) - MAX_LISTED} more"] if len(lines) > MAX_LISTED else [])
