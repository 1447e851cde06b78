"""Reads SUN RGB-D as it is distributed, with the conventions of its toolbox, which counts pixels from 1."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from yonod_ros.core.errors import InputError
from yonod_ros.core.extras import is_installed
from yonod_ros.core.files import annotate_file_errors, read_text
from yonod_ros.core.geometry.camera import Intrinsics
from yonod_ros.core.image_files import read_depth
from yonod_ros.core.labels import OTHERS_LABEL, PAPER_CLASSES, normalize_label
from yonod_ros.data.datasets.dataset import Annotation, Dataset, DatasetRecord, NoSuchSplitError

FRAMES_DIRECTORY = "SUNRGBD"
TOOLBOX_DIRECTORY = "SUNRGBDtoolbox"
BOXES_FILE = "SUNRGBDMeta2DBB_v2.mat"
SPLITS_FILE = "allsplit.mat"
CATEGORY_IDS = {name: frame_id for frame_id, name in enumerate(PAPER_CLASSES, start=1)}
MAX_DEPTH_MM = 8000  # the toolbox clips there


def read_sunrgbd(root: Path, split: str) -> Dataset:
    """Read `split`. `root` holds SUNRGBD, the toolbox and the second version of the 2D boxes."""
    boxes_file = _find_file(BOXES_FILE, [root, root / TOOLBOX_DIRECTORY / "Metadata"])
    members = set(read_official_splits([root])[split])
    records = _list_structs(read_matlab(boxes_file, "SUNRGBDMeta2DBB"))
    dataset = Dataset(f"SUN RGB-D {split}", CATEGORY_IDS, [], (boxes_file,), read_rotated_depth)
    for frame_id, record in enumerate(records, start=1):
        try:
            directory = _get_frame_directory(record["sequenceName"])
            objects = [(box["classname"], box["gtBb2D"]) for box in _list_structs(record["groundtruth2DBB"])]
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{boxes_file}: record {frame_id} is not a frame's boxes ({error!r})") from error
        if directory in members and (root / directory).is_dir():
            try:
                dataset.records.append(_read_record(frame_id, root / directory, create_annotations(objects)))
            except InputError as error:
                dataset.errors.append(str(error))
    return check_missing_frames(dataset, len(members), root)


def check_missing_frames(dataset: Dataset, expected_count: int, root: Path) -> Dataset:
    """Return `dataset`, with a warning if it has fewer than `expected_count` frames. Raise if it has none."""
    missing_count = expected_count - len(dataset) - len(dataset.errors)
    if missing_count == expected_count:
        raise NoSuchSplitError(f"{root} has none of the frames of {dataset.name}")
    if missing_count:
        dataset.warnings.append(f"{root} lacks {missing_count} of the {expected_count} frames of {dataset.name}")
    return dataset


def read_official_splits(roots: Iterable[Path]) -> dict[str, list[str]]:
    """Return the frame directories of each split. `test` and then `trainval` are in the order of the frame ids."""
    path = _find_file(
        SPLITS_FILE,
        [candidate for root in roots for candidate in (root / TOOLBOX_DIRECTORY / "traintestSUNRGBD", root)],
    )
    paper_splits = read_matlab(path, "trainvalsplit")
    lists = paper_splits | {"test": read_matlab(path, "alltest"), "trainval": read_matlab(path, "alltrain")}
    return {split: [_get_frame_directory(name) for name in np.atleast_1d(names)] for split, names in lists.items()}


def create_annotations(objects: Iterable[tuple[Any, Any]]) -> tuple[Annotation, ...]:
    """Convert `objects`, each a name and a box. As in the paper, a name outside its classes becomes `others`."""
    annotations = []
    for name, box in objects:
        if np.size(box) == 4:
            x, y, width, height = np.asarray(box, float).ravel().tolist()
            label = normalize_label(str(name))
            annotations.append(
                Annotation(label if label in CATEGORY_IDS else OTHERS_LABEL, (x - 1, y - 1, width, height))
            )
    return tuple(annotations)


def convert_intrinsics(matrix: np.ndarray) -> Intrinsics:
    (fx, _, cx), (_, fy, cy), _ = matrix.tolist()
    return Intrinsics(fx, fy, cx - 1, cy - 1)


def read_rotated_depth(record: DatasetRecord, _color: np.ndarray | None) -> np.ndarray:
    assert record.depth is not None
    rotated = read_depth(record.depth).astype(np.uint16)
    return np.minimum((rotated >> 3) | (rotated << 13), MAX_DEPTH_MM)


def read_numbers(path: Path, count: int) -> np.ndarray:
    words = read_text(path).split()
    with annotate_file_errors(path):
        if len(words) < count:
            raise InputError(f"it must hold {count} numbers, and holds {len(words)}")
        return np.array(words[:count], float)


def read_matlab(path: Path, variable: str) -> Any:
    if not is_installed("scipy"):
        raise InputError(f"{path}: reading a MATLAB file needs SciPy: pip install scipy")
    import scipy.io

    try:
        with path.open("rb") as file:
            return scipy.io.loadmat(file, variable_names=[variable], simplify_cells=True)[variable]
    except FileNotFoundError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except Exception as error:  # a damaged file raises errors of many classes
        raise InputError(f"{path}: not a MATLAB 5 file that holds '{variable}' ({error!r})") from error


def _read_record(frame_id: int, directory: Path, annotations: tuple[Annotation, ...]) -> DatasetRecord:
    rgb, depth, tilt = (
        _list_files(directory / name, suffix)
        for name, suffix in (("image", "jpg"), ("depth", "png"), ("extrinsics", "txt"))
    )
    intrinsics = convert_intrinsics(read_numbers(directory / "intrinsics.txt", 9).reshape(3, 3))
    to_world = read_numbers(tilt[-1], 12).reshape(3, 4)  # the toolbox takes the newest; the world's y points down
    return DatasetRecord(frame_id, rgb[0], depth[0], annotations, intrinsics, (-to_world[1, :3]).tolist())


def _list_files(directory: Path, suffix: str) -> list[Path]:
    if not (files := sorted(directory.glob(f"[!.]*.{suffix}"))):
        raise InputError(f"{directory}: it holds no .{suffix} file")
    return files


def _find_file(name: str, directories: list[Path]) -> Path:
    for directory in directories:
        if (directory / name).is_file():
            return directory / name
    raise InputError(f"{directories[0] / name} is missing; it is one of SUN RGB-D's downloads")


def _get_frame_directory(name: str) -> str:
    """Convert a path on the authors' server to one relative to the root."""
    return f"{FRAMES_DIRECTORY}/{'/'.join(filter(None, name.rpartition(f'{FRAMES_DIRECTORY}/')[2].split('/')))}"


def _list_structs(value: Any) -> list[Any]:
    """scipy gives one struct as a dict, several as a list and none as an empty array."""
    return [value] if isinstance(value, dict) else list(value)
