"""NYU through a simulated low-quality stereo camera, to measure `yonod adapt` against ground truth.

Writes the training frames to OUT/recording without labels, and the validation frames to OUT/labeled as a dataset.
Usage: python -m bench.new_sensor NYU OUT
"""

import argparse
import dataclasses
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from yonod_ros.core.files import write_json
from yonod_ros.core.frame import get_image_size
from yonod_ros.core.image_files import write_depth, write_rgb
from yonod_ros.data.datasets.dataset import Dataset
from yonod_ros.data.datasets.loading import open_dataset
from yonod_ros.training.adaptation.pseudo_labels import write_coco_file

SENSOR_WIDTH, SENSOR_HEIGHT = 160, 120
DISPARITY_NOISE_STD = 0.006  # 1/m, so 5 cm at 3 m
DISPARITY_STEP = 0.008
NOISE_CORRELATION_LENGTH_PX = 3
FRAME_INTERVAL_S = 5  # long enough that no frame's up vector is smoothed with another room's


def simulate_stereo_depth(depth_m: np.ndarray, rng: Generator) -> np.ndarray:
    """Return `depth_m` (H, W) with a low resolution, dilated foregrounds, correlated noise and quantized disparity."""
    sensor_size = (SENSOR_WIDTH, SENSOR_HEIGHT)
    disparity = cv2.resize(1 / np.maximum(depth_m, 0.1), sensor_size, interpolation=cv2.INTER_AREA)
    noise_shape = (SENSOR_HEIGHT // NOISE_CORRELATION_LENGTH_PX, SENSOR_WIDTH // NOISE_CORRELATION_LENGTH_PX)
    noise = cv2.resize(rng.standard_normal(noise_shape, np.float32), sensor_size, interpolation=cv2.INTER_CUBIC)
    disparity = cv2.dilate(disparity, np.ones((3, 3), np.uint8)) + DISPARITY_NOISE_STD * noise
    step_counts = np.maximum(np.rint(disparity / DISPARITY_STEP), 4)
    return cv2.resize(1 / (step_counts * DISPARITY_STEP), get_image_size(depth_m), interpolation=cv2.INTER_NEAREST)


def write_degraded_images(dataset: Dataset, directory: Path) -> Dataset:
    """Write the images of `dataset` to `directory` with simulated depth, and return the dataset of those files."""
    records = []
    for index, record in enumerate(dataset.records):
        frame = dataset[index].frame
        rgb_path, depth_path = directory / f"rgb/{record.id}.jpg", directory / f"depth/{record.id}.png"
        write_rgb(rgb_path, frame.rgb)
        write_depth(depth_path, simulate_stereo_depth(frame.depth, np.random.default_rng(record.id)))
        records.append(dataclasses.replace(record, rgb=rgb_path, depth=depth_path))
    return dataclasses.replace(dataset, records=records)


def write_recording(dataset: Dataset, directory: Path) -> None:
    """Write the frames of `dataset` to `directory` as an image sequence."""
    records = write_degraded_images(dataset, directory).records
    np.random.default_rng(0).shuffle(records)  # NYU is sorted by room type
    for stream in ("rgb", "depth"):
        lines = [
            f"{FRAME_INTERVAL_S * position} {stream}/{getattr(record, stream).name}\n"
            for position, record in enumerate(records, 1)
        ]
        (directory / f"{stream}.txt").write_text("".join(lines))
    intrinsics = dict(zip(("fx", "fy", "cx", "cy"), records[0].intrinsics, strict=True))
    write_json(directory / "intrinsics.json", intrinsics | {"depth_units_per_metre": 1000})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nyu_directory", metavar="NYU", type=Path)
    parser.add_argument("output_directory", metavar="OUT", type=Path)
    arguments = parser.parse_args()
    labeled_directory = arguments.output_directory / "labeled"
    validation_split = write_degraded_images(open_dataset(arguments.nyu_directory, ["val"]), labeled_directory)
    write_coco_file(validation_split, labeled_directory / "val.json", {})
    write_recording(open_dataset(arguments.nyu_directory, ["train"]), arguments.output_directory / "recording")


if __name__ == "__main__":
    main()
