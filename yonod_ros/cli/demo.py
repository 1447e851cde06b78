"""`yonod demo`."""

import argparse
import itertools
import logging
from pathlib import Path

from yonod_ros.cli.options import add_overwrite_option, add_recording_options
from yonod_ros.core.errors import InputError
from yonod_ros.core.outputs import validate_output_file
from yonod_ros.core.resources import expand_user_path

logger = logging.getLogger(__name__)

SUMMARY = "Play a recording to the node over DDS, and save a video."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    scene = parser.add_mutually_exclusive_group()
    scene.add_argument(
        "source", nargs="?", default="simulated", help="a bag or a directory of images (default: a simulated room)"
    )
    scene.add_argument("--cooperative", action="store_true", help="two nodes: a robot, and a camera on the wall")
    parser.add_argument(
        "--out", type=expand_user_path, metavar="MP4", help="default: demo.mp4, numbered if that exists"
    )
    add_overwrite_option(parser, "the video that --out names")
    add_recording_options(parser)


def run_command(arguments: argparse.Namespace) -> None:
    from yonod_ros.cli.inputs import get_faults, open_source
    from yonod_ros.data.recordings.recording import summarize_read_errors
    from yonod_ros.data.simulation.bedroom import DEFAULT_WORLD_FRAME, Bedroom

    default_paths = (Path(f"demo-{index}.mp4" if index > 1 else "demo.mp4") for index in itertools.count(1))
    output_path = arguments.out or next(path for path in default_paths if not path.exists())
    if output_path.suffix.lower() != ".mp4":
        raise InputError(f"--out {output_path}: the name must end in .mp4")
    validate_output_file(output_path, overwrite=arguments.overwrite)
    (settings, recording, topics), faults = open_source(arguments), get_faults(arguments)
    if isinstance(recording, Bedroom) and settings.boxes_3d and not (settings.map_frame or arguments.cooperative):
        settings = settings.apply_overrides({"map_frame": DEFAULT_WORLD_FRAME})
    parameters = {
        name: value for name, value in settings.get_overrides().items() if name not in ("camera", "autostart")
    }
    if not arguments.cooperative:
        from yonod_ros.ros.demo.single_camera import run_demo

        frame_count = run_demo(recording, topics, faults, parameters, output_path)
    elif str(faults):
        raise InputError("--cooperative takes no faults; --modality dhs shows it on depth alone")
    else:
        from yonod_ros.ros.demo.cooperative import run_cooperative_demo

        frame_count = run_cooperative_demo(parameters, output_path)
    for read_error in summarize_read_errors(recording):
        logger.warning("%s", read_error)
    print(f"The node published detections for {frame_count} frames. The video is {output_path}")
