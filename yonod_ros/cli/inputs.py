"""Opens what the options of `options.py` name: a frame's files, or a recording."""

import argparse

from yonod_ros.cli.options import get_setting_overrides
from yonod_ros.core.errors import InputError
from yonod_ros.core.frame import Frame
from yonod_ros.core.image_files import read_depth, read_rgb, validate_image_suffix
from yonod_ros.core.outputs import validate_output_file
from yonod_ros.core.parameter_file import read_parameter_file
from yonod_ros.core.settings import Settings
from yonod_ros.data.recordings.loading import open_recording
from yonod_ros.data.recordings.playback import InjectedFaults
from yonod_ros.data.recordings.recording import Recording
from yonod_ros.data.recordings.topic_selection import NOT_USED, select_topics
from yonod_ros.messages.camera_presets import load_preset_topics
from yonod_ros.messages.input_topics import InputTopic, list_unused_inputs


def read_frame(arguments: argparse.Namespace) -> Frame:
    """Return the frame of `add_frame_options`, after checking that --out may be written."""
    if not (arguments.rgb or arguments.depth):
        raise InputError("give --rgb, --depth or both")
    if arguments.depth and not arguments.intrinsics:
        raise InputError("--depth needs --intrinsics FX FY CX CY")
    if arguments.out:
        validate_image_suffix(arguments.out)
        validate_output_file(
            arguments.out, overwrite=arguments.overwrite, inputs=filter(None, (arguments.rgb, arguments.depth))
        )
    rgb = read_rgb(arguments.rgb) if arguments.rgb else None
    depth = read_depth(arguments.depth) if arguments.depth else None
    return Frame(rgb, depth, arguments.intrinsics, arguments.up)


def open_source(arguments: argparse.Namespace) -> tuple[Settings, Recording, dict[InputTopic, str]]:
    """Return the settings, the recording and its topics, from the options of `add_source_options`."""
    settings = read_parameter_file(arguments.params) if arguments.params else Settings()
    # A recording must not change the map of the robot that the parameter file is for.
    settings = settings.apply_overrides({"map_file": ""} | get_setting_overrides(arguments))
    recording = open_recording(arguments.source, settings.depth_units_per_metre, settings.map_frame)
    if not settings.depth_units_per_metre:
        settings = settings.apply_overrides({"depth_units_per_metre": recording.depth_units_per_meter})
    overrides = {
        input_topic: name for input_topic in InputTopic if (name := getattr(arguments, f"topic_{input_topic.name}"))
    }
    overrides |= dict.fromkeys(list_unused_inputs(settings), NOT_USED)
    return settings, recording, select_topics(recording, overrides, load_preset_topics(settings.camera))


def get_faults(arguments: argparse.Namespace) -> InjectedFaults:
    """Return the faults of `add_recording_options`."""
    return InjectedFaults(
        tuple(arguments.dark),
        tuple(arguments.drop_rgb),
        tuple(arguments.drop_depth),
        arguments.light,
        tuple(arguments.color_fault),
    )
