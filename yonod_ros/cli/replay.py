"""`yonod replay`."""

import argparse
from collections import Counter

from yonod_ros.cli.options import add_overwrite_option, add_recording_options
from yonod_ros.core.outputs import validate_output_directory
from yonod_ros.core.resources import expand_user_path

SUMMARY = "Run a recording through the pipeline, without ROS."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", help="an MCAP, sqlite3 or ROS 1 bag, a TUM or 7-Scenes directory, or 'simulated'")
    parser.add_argument("--out", type=expand_user_path, required=True, metavar="DIR")
    add_overwrite_option(parser, "an earlier replay's files")
    parser.add_argument("--video", action="store_true", help="also write video.mp4")
    parser.add_argument(
        "--truth", metavar="TOPIC_OR_FILE", help="a Detection2DArray topic or a COCO file, to report mAP"
    )
    add_recording_options(parser)


def run_command(arguments: argparse.Namespace) -> None:
    from yonod_ros.cli.inputs import get_faults, open_source
    from yonod_ros.cli.printing import print_scores
    from yonod_ros.evaluation.metrics import MIN_EVALUATED_SCORE
    from yonod_ros.pipeline.pipeline import CandidateOptions, Pipeline
    from yonod_ros.replay.ground_truth import ReplayEvaluator
    from yonod_ros.replay.job import REPLAY_OUTPUTS, REPLAY_REPORT_FILE, ReplayJob

    inputs = [expand_user_path(path) for path in (arguments.source, arguments.truth, arguments.params) if path]
    output = validate_output_directory(arguments.out, REPLAY_OUTPUTS, overwrite=arguments.overwrite, inputs=inputs)
    settings, recording, topics = open_source(arguments)
    for input_topic, name in topics.items():
        print(f"{input_topic:<18}{name}")
    pipeline = Pipeline(
        settings=settings, candidates=CandidateOptions(MIN_EVALUATED_SCORE) if arguments.truth else None
    )
    evaluator = ReplayEvaluator(arguments.truth, recording, pipeline.detector.labels) if arguments.truth else None
    job = ReplayJob(pipeline, recording, topics, evaluator)
    job.run_replay(get_faults(arguments), output, arguments.video)

    if job.metrics:
        print_scores(job.metrics)
    if job.replay_map:
        counts = Counter(item.label for item in job.replay_map.object_map.list_confirmed_objects())
        print(f"Map: {', '.join(f'{count} {label}' for label, count in counts.most_common()) or 'no objects'}")
    print(f"Frames: {', '.join(f'{count} {modality}' for modality, count in job.summary.frame_counts.items())}")
    print(f"Not used: {job.format_drop_counts()}\nSee {output.path / REPLAY_REPORT_FILE}")
