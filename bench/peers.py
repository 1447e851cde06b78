"""`make bench-peers`: times yonod and its peers in turn, on the same frames and cores, from images to final boxes."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from bench.contender import CONTENDERS
from test_support.mmdet_case import create_seeded_state, save_checkpoint
from yonod_ros.cli.printing import print_table
from yonod_ros.core.files import write_json
from yonod_ros.core.frame import HORIZONTAL_CAMERA_UP
from yonod_ros.core.image_files import read_depth, read_rgb
from yonod_ros.data.simulation.bedroom import render_bedroom_view

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENTS = {"yolo26n": ROOT / "build/ultralytics", "mmdet": ROOT / "build/mmdet"}
FRAME_COUNT = 12
TARGETS = (
    ("yonod-n", "yolo26n-openvino", 1 / 2),
    ("yonod-n", "yolo26n-torch", 1 / 4),
    ("yonod-s", "mmdet-swin-t", 1 / 20),
    ("swin-t", "mmdet-swin-t", 2 / 3),
)


def load_real_frames(directory: Path) -> list[tuple]:
    """Return frames of the 7-Scenes sequence in `directory`, with their raw Kinect depth."""
    paths = sorted(directory.glob("*.color.*"))
    if not paths:
        sys.exit(f"{directory} holds no 7-Scenes frames")
    paths = paths[:: max(1, len(paths) // FRAME_COUNT)][:FRAME_COUNT]
    depths = {path: path.with_name(f"{path.name.partition('.')[0]}.depth.png") for path in paths}
    return [
        (read_rgb(path), read_depth(depth), (585, 585, 320, 240), HORIZONTAL_CAMERA_UP)
        for path, depth in depths.items()
    ]


def render_simulated_frames() -> list[tuple]:
    views = (render_bedroom_view(index * 5).frame for index in range(FRAME_COUNT))
    return [(view.rgb, (view.depth * 1000).astype(np.uint16), view.intrinsics, view.up) for view in views]


def run_contender(name: str, directory: Path, seconds: float) -> dict:
    environment = ENVIRONMENTS.get(name.partition("-")[0])
    python = environment / "bin/python" if environment else sys.executable
    command = [python, "-m", "bench.contender", name, directory, str(seconds)]
    process = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True)
    if process.returncode:
        sys.exit(f"{name} failed:\n{process.stderr}")
    return json.loads(process.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=Path, metavar="DIR", help="a 7-Scenes sequence (default: a simulated room)")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument(
        "--rounds", type=int, default=3, help="alternating rounds even out changes in the machine's load"
    )
    parser.add_argument("--seconds", type=float, default=4, help="for each contender in each round")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.cores])
    cores = len(os.sched_getaffinity(0))
    os.environ.update(CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS=str(cores))

    times, peaks = {name: [] for name in CONTENDERS}, dict.fromkeys(CONTENDERS, 0.0)
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        columns = zip(
            *(load_real_frames(arguments.frames) if arguments.frames else render_simulated_frames()), strict=True
        )
        np.savez(directory / "frames.npz", **dict(zip(("rgb", "depth", "intrinsics", "up"), columns, strict=True)))
        save_checkpoint(directory / "swin-t.pth", create_seeded_state())
        for name in ("yonod-n", "yonod-s", "yolo26n-openvino"):
            run_contender(name, directory, 0)  # so that converting them does not count towards their memory
        for index in range(1, arguments.rounds + 1):
            print(f"round {index} of {arguments.rounds}", file=sys.stderr)
            for name in CONTENDERS:
                result = run_contender(name, directory, arguments.seconds)
                times[name] += result["ms"]
                peaks[name] = max(peaks[name], result["peak_mb"])

    p50 = {name: round(float(np.median(samples)), 2) for name, samples in times.items()}
    print(f"{cores} cores, 640x480 frames from {arguments.frames.name if arguments.frames else 'the simulated room'}")
    rows = (
        [name, f"{p50[name]:.1f}", f"{np.percentile(samples, 99):.1f}", f"{peaks[name]:.0f}", str(len(samples))]
        for name, samples in times.items()
    )
    print_table([["", "p50 (ms)", "p99 (ms)", "peak (MB)", "frames"], *rows])
    for name, peer, target in TARGETS:
        ratio = p50[name] / p50[peer]
        print(f"{name} takes {ratio:.3f} of {peer}'s time: {'within' if ratio <= target else 'ABOVE'} {target:.3f}")
    subject = "Swin-T has" if os.environ.get("YOLO_WEIGHTS") else "YOLO26n and Swin-T have"
    print(f"{subject} random weights. Accuracy was not compared.")
    write_json(ROOT / "build/bench.json", p50)


if __name__ == "__main__":
    main()
