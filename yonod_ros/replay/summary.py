"""The statistics of a replay, in memory that does not grow with its length, and their HTML report."""

from collections import Counter, defaultdict
from html import escape
from typing import Any

import numpy as np

from yonod_ros.core.frame import Modality
from yonod_ros.evaluation.tables import format_score_rows
from yonod_ros.pipeline.decision import STARTING_DECISION, Decision
from yonod_ros.pipeline.postprocessing import FrameResult
from yonod_ros.visualization import html
from yonod_ros.visualization.charts import MODALITY_COLORS
from yonod_ros.visualization.drawing import draw_result

MAX_SWITCHES = 2000
SAMPLES_PER_MODALITY = 4
SAMPLE_WIDTH = 440
LATENCY_BIN_MS = 0.1


class ReplaySummary:
    def __init__(self) -> None:
        self.frame_counts: Counter[Modality] = Counter()
        self.switches: list[tuple[float, Decision]] = []
        self.seconds = 0.0
        self._labels: Counter[str] = Counter()
        self._up_sources: Counter[str] = Counter()
        self._latency_bins: dict[Modality, Counter[int]] = defaultdict(Counter)
        self._samples: dict[Modality, list[tuple[float, bytes]]] = defaultdict(list)
        self._sample_stride: dict[Modality, int] = defaultdict(lambda: 1)

    @property
    def outage_reasons(self) -> str:
        """The distinct reasons for which the modality was none."""
        reasons = (decision.reason for _, decision in self.switches if decision.modality is Modality.NONE)
        return "; ".join(dict.fromkeys(reasons))

    def add_decision(self, seconds: float, decision: Decision) -> None:
        """Record `decision` at `seconds` from the start, if it differs from the previous one."""
        self.seconds = seconds
        if (
            decision != (self.switches[-1][1] if self.switches else STARTING_DECISION)
            and len(self.switches) < MAX_SWITCHES
        ):
            self.switches.append((seconds, decision))

    def add_frame_result(self, seconds: float, frame_result: FrameResult) -> None:
        result, modality = frame_result.result, frame_result.result.modality
        if self.frame_counts[modality] % self._sample_stride[modality] == 0:
            self._add_sample(seconds, frame_result)
        self.frame_counts[modality] += 1
        self._labels.update({detection.label for detection in result.detections})
        self._up_sources.update([result.up_source] if result.up_source else [])
        self._latency_bins[modality][round(frame_result.latency_s * 1000 / LATENCY_BIN_MS)] += 1

    def render_report(
        self,
        title: str,
        properties: dict[str, object],
        problems: list[str],
        metrics: dict[str, Any] | None,
        map_section: str | None = None,
    ) -> str:
        """Return the HTML report, with the run's `properties`, its `problems` and, with ground truth, its `metrics`.

        `map_section` is HTML.
        """
        properties = properties | {
            "up from": ", ".join(f"{name} ({count} frames)" for name, count in self._up_sources.items()) or "-"
        }
        sections = {"Problems": html.render_list(problems)} if problems else {}
        sections["Run"] = html.render_table([("", ""), *properties.items()])
        switches = [(f"{seconds:.2f}", decision.modality, decision.reason) for seconds, decision in self.switches]
        heading = "Timeline" if len(switches) < MAX_SWITCHES else f"Timeline (its first {MAX_SWITCHES} switches)"
        sections[heading] = self._render_timeline() + html.render_table([("from (s)", "modality", "reason"), *switches])
        latency = [
            (modality, count, *self._format_latency_percentiles(modality))
            for modality, count in self.frame_counts.items()
        ]
        sections["Latency, from decoded images to boxes"] = html.render_table(
            [("modality", "frames", "p50 (ms)", "p99 (ms)"), *latency]
        )
        if metrics:
            counts = ["labeled frames", *(scores["frames"] for scores in metrics.values())]
            sections["mAP50"] = html.render_table(
                [*format_score_rows(metrics, "groups"), counts, *format_score_rows(metrics, "classes")[1:]]
            )
        if map_section:
            sections["Object map"] = map_section
        sections["Seen"] = html.render_table([("label", "frames"), *self._labels.most_common()])
        samples = sorted(sample for samples in self._samples.values() for sample in samples)
        sections["Sample frames"] = "".join(
            html.render_figure(jpeg_bytes, f"{seconds:.2f} s") for seconds, jpeg_bytes in samples
        )
        return html.render_page(title, sections)

    def _add_sample(self, seconds: float, frame_result: FrameResult) -> None:
        """Halve the samples whenever they reach the limit, so that they stay spread over the whole recording."""
        image = draw_result(frame_result.captured_frame.frame, frame_result.result)
        samples = self._samples[frame_result.result.modality]
        samples.append((seconds, html.encode_jpeg(image, SAMPLE_WIDTH)))
        if len(samples) > SAMPLES_PER_MODALITY:
            del samples[1::2]
            self._sample_stride[frame_result.result.modality] *= 2

    def _format_latency_percentiles(self, modality: Modality) -> list[str]:
        bins, counts = np.array(sorted(self._latency_bins[modality].items())).T
        ranks = np.searchsorted(counts.cumsum(), np.array([0.5, 0.99]) * counts.sum())
        return [f"{value * LATENCY_BIN_MS:.1f}" for value in bins[ranks]]

    def _render_timeline(self) -> str:
        percent = 100 / max(self.seconds, 1e-9)
        ends = [seconds for seconds, _ in self.switches[1:]] + [self.seconds]
        bars = "".join(
            f'<rect x="{start * percent:.3f}%" width="{(end - start) * percent:.3f}%" height="28" '
            f'fill="{MODALITY_COLORS[decision.modality]}">'
            f"<title>{decision.modality}: {escape(decision.reason)}</title></rect>"
            for (start, decision), end in zip(self.switches, ends, strict=False)
        )
        bars += f'<text y="45">0 s</text><text x="100%" y="45" text-anchor="end">{self.seconds:.1f} s</text>'
        legend = " ".join(
            f'<span style="color:{MODALITY_COLORS[modality]}">&#9632;</span> {modality}' for modality in Modality
        )
        return f'<svg width="100%" height="50" role="img" aria-label="Timeline">{bars}</svg><p>{legend}</p>'
