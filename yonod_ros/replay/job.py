"""One replay, from the recording to the output files."""

import json
import logging
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from itertools import takewhile
from pathlib import Path
from typing import Any

from tqdm import tqdm

from yonod_ros.core.errors import InputError
from yonod_ros.core.files import write_json
from yonod_ros.core.outputs import OutputDirectory
from yonod_ros.core.stop_signals import defer_stop_signals
from yonod_ros.data.recordings.playback import InjectedFaults, iterate_events
from yonod_ros.data.recordings.recording import Recording, summarize_read_errors
from yonod_ros.messages.input_topics import InputTopic
from yonod_ros.pipeline.decision import STARTING_DECISION
from yonod_ros.pipeline.pipeline import Pipeline
from yonod_ros.pipeline.playback import ReplayStep, postprocess_steps, process_events
from yonod_ros.pipeline.stream_processor import StreamProcessor
from yonod_ros.replay.ground_truth import ReplayEvaluator
from yonod_ros.replay.map_output import OBJECTS_FILE, ReplayMap
from yonod_ros.replay.result_bag import ResultBag
from yonod_ros.replay.summary import ReplaySummary
from yonod_ros.visualization.drawing import draw_result
from yonod_ros.visualization.video import VideoRecorder

logger = logging.getLogger(__name__)

JSON_LINES_FILE = "detections.jsonl"
BAG_DIRECTORY = "detections"
VIDEO_FILE = "video.mp4"
REPLAY_METRICS_FILE = "metrics.json"
REPLAY_REPORT_FILE = "report.html"
REPLAY_OUTPUTS = (JSON_LINES_FILE, BAG_DIRECTORY, VIDEO_FILE, REPLAY_METRICS_FILE, REPLAY_REPORT_FILE, OBJECTS_FILE)


class ReplayJob:
    """Runs `topics` of `recording` through `pipeline`. With an `evaluator`, the pipeline must report candidates."""

    def __init__(
        self,
        pipeline: Pipeline,
        recording: Recording,
        topics: Mapping[InputTopic, str],
        evaluator: ReplayEvaluator | None = None,
    ) -> None:
        self.summary = ReplaySummary()
        self.metrics: dict[str, Any] | None = None
        self._pipeline, self._recording, self._topics, self._evaluator = pipeline, recording, topics, evaluator
        self.replay_map = ReplayMap(pipeline.settings) if pipeline.settings.map_frame else None
        self._job_warnings: list[str] = []
        topic_names = {input_topic: topics.get(input_topic, input_topic.value) for input_topic in InputTopic}
        self._stream = StreamProcessor(pipeline, topic_names, drop_stale_frames=False)

    def format_drop_counts(self) -> str:
        template = "{unpaired} images without a partner, {unusable} without a modality, {bad} bad messages"
        return template.format_map(self._stream.drop_counts)

    def run_replay(self, faults: InjectedFaults, output: OutputDirectory, record_video: bool) -> None:
        """Replay with `faults`, and write the results to `output`.

        A run that is interrupted, or has no usable frame, still writes valid files and then raises. Those files do not
        replace the results of an earlier run, but stay in a subdirectory beside them.
        """
        message_count = sum(self._recording.topics[topic].message_count for topic in self._topics.values())
        with output.stage_files() as staging_directory:
            events = iterate_events(self._recording, self._topics, faults)
            progress = tqdm(events, total=message_count, unit="message", disable=None)
            with defer_stop_signals() as stop_requested, progress:
                events_until_stop = takewhile(lambda _: not stop_requested.is_set(), progress)
                steps = postprocess_steps(self._stream, process_events(self._stream, events_until_stop))
                self._write_results(steps, staging_directory, record_video)
            if is_interrupted := stop_requested.is_set():
                self._add_warning("interrupted: the results end early")
            self._report_unprocessed_input(faults)
            self._write_report(faults, staging_directory)
            directory = output.path
            if (is_interrupted or not self.summary.frame_counts) and output.list_existing():
                directory = staging_directory.rename(
                    output.path / staging_directory.name.replace("incomplete", "partial")
                )
                logger.warning("the earlier results are unchanged, and the partial ones are in %s", directory)
        if is_interrupted:
            raise KeyboardInterrupt
        if not self.summary.frame_counts:
            raise InputError(f"no frame could be used; see the warnings above, or {directory / REPLAY_REPORT_FILE}")
        if self.replay_map:
            self.replay_map.update_map_file()

    def _write_results(self, steps: Iterable[ReplayStep], directory: Path, record_video: bool) -> None:
        with ExitStack() as files:
            json_lines = files.enter_context((directory / JSON_LINES_FILE).open("w", encoding="utf-8"))
            labels, threshold = self._pipeline.detector.labels, self._pipeline.score_threshold
            bag = files.enter_context(closing(ResultBag(directory / BAG_DIRECTORY, labels, threshold)))
            video = files.enter_context(closing(VideoRecorder(directory / VIDEO_FILE))) if record_video else None
            for seconds, time_ns, frame_result, decision in steps:
                if decision is STARTING_DECISION:
                    continue
                self.summary.add_decision(seconds, decision)
                bag.write_step(time_ns, decision.modality, frame_result)
                if frame_result is None:
                    continue
                result = frame_result.result
                if self._evaluator:
                    self._evaluator.add_result(result)
                json_lines.write(json.dumps(result.to_json()) + "\n")
                self.summary.add_frame_result(seconds, frame_result)
                if self.replay_map:
                    self.replay_map.add_frame_result(frame_result)
                if video:
                    intrinsics = frame_result.intrinsics if self._pipeline.settings.draw_boxes_3d else None
                    image = draw_result(frame_result.captured_frame.frame, result, frame_result.rate_hz, intrinsics)
                    video.add_image(image, seconds)

    def _report_unprocessed_input(self, faults: InjectedFaults) -> None:
        for read_error in summarize_read_errors(self._recording):
            self._add_warning(read_error)
        if count := self._stream.drop_counts["unusable"]:
            self._add_warning(
                f"{count} images arrived while there was no usable modality ({self.summary.outage_reasons})"
            )
        if any(start > self.summary.seconds for _, (start, _) in faults.list_spans()):
            self._add_warning(f"a fault starts after the recording's end, at {self.summary.seconds:.1f} s")

    def _write_report(self, faults: InjectedFaults, directory: Path) -> None:
        if self._evaluator:
            self.metrics = self._evaluator.compute_metrics()
            write_json(directory / REPLAY_METRICS_FILE, self.metrics)
            for warning in self._evaluator.list_warnings():
                self._add_warning(warning)
        properties: dict[str, object] = {str(input_topic): topic for input_topic, topic in self._topics.items()}
        properties["model"] = f"{self._pipeline.detector}, scores from {self._pipeline.score_threshold:g}"
        properties["injected faults"] = str(faults) or "none"
        properties["not used"] = self.format_drop_counts()
        problems = self._stream.warnings.logged_messages + self._job_warnings
        map_section = None
        if self.replay_map:
            self.replay_map.write_objects(directory)
            map_section = self.replay_map.render_section()
        page = self.summary.render_report(
            f"Replay of {self._recording.name}", properties, problems, self.metrics, map_section
        )
        (directory / REPLAY_REPORT_FILE).write_text(page, encoding="utf-8")

    def _add_warning(self, message: str) -> None:
        self._job_warnings.append(message)
        logger.warning("%s", message)
