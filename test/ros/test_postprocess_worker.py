"""The postprocess thread."""

import functools
import threading
from contextlib import closing

from yonod_ros.ros.postprocess_worker import PostprocessWorker


class CallingHandler:
    """Stands in for a `CameraHandler` whose jobs are functions."""

    def run_postprocess_job(self, job):
        job()


def test_slow_job_does_not_block_and_each_camera_gets_its_newest_job_run():
    completed, has_started, may_continue, has_finished = [], threading.Event(), threading.Event(), threading.Event()
    front, rear, last = CallingHandler(), CallingHandler(), CallingHandler()
    with closing(PostprocessWorker()) as worker:
        worker.submit_job(front, lambda: (has_started.set(), may_continue.wait(10), 1 / 0))
        assert has_started.wait(10)
        for handler, name in ((front, "old"), (rear, "only"), (front, "new")):
            worker.submit_job(handler, functools.partial(completed.append, name))
        worker.submit_job(last, has_finished.set)
        may_continue.set()
        assert has_finished.wait(10)
        assert completed == ["new", "only"]
        assert "ZeroDivisionError" in worker.pop_failure(front)
