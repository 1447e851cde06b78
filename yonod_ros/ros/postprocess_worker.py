"""The second thread, for 3D boxes, fusion and drawing, so that no 2D detection waits for them."""

import threading
import traceback

from yonod_ros.ros.camera_handler import CameraHandler, PostprocessJob


class PostprocessWorker:
    """Each camera has at most one pending job, its newest. Cameras are served in turn."""

    def __init__(self) -> None:
        self._pending_jobs: dict[CameraHandler, PostprocessJob] = {}
        self._failures: dict[CameraHandler, str] = {}
        self._condition = threading.Condition()
        self._is_closed = False
        self._thread = threading.Thread(target=self._process_jobs, name="yonod postprocess", daemon=True)
        self._thread.start()

    def submit_job(self, camera: CameraHandler, job: PostprocessJob) -> None:
        with self._condition:
            self._pending_jobs[camera] = job
            self._condition.notify()

    def pop_failure(self, camera: CameraHandler) -> str | None:
        return self._failures.pop(camera, None)

    def close(self) -> None:
        """Finish the current job, and drop the pending ones."""
        with self._condition:
            self._is_closed = True
            self._condition.notify()
        self._thread.join()

    def _process_jobs(self) -> None:
        while True:
            with self._condition:
                self._condition.wait_for(lambda: self._pending_jobs or self._is_closed)
                if self._is_closed:
                    return
                job = self._pending_jobs.pop(camera := next(iter(self._pending_jobs)))
            try:
                camera.run_postprocess_job(job)
            except Exception:
                self._failures[camera] = traceback.format_exc()
