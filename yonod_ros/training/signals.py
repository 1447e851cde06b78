"""Signal handling of the data loader's workers.

A terminal, systemd and job schedulers signal every process of a run. The data loader's workers must outlive that
signal, or the trainer would fail before it has saved.
"""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from multiprocessing import resource_tracker

from yonod_ros.core.stop_signals import STOP_SIGNALS


@contextlib.contextmanager
def block_stop_signals_in_children() -> Iterator[None]:
    """Make processes that start in the block inherit a mask of `STOP_SIGNALS`, which also covers their imports."""
    resource_tracker.ensure_running()  # on Python 3.12, starting it later would clear the mask
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def exit_on_parent_sigterm() -> None:
    """In such a child, obey a SIGTERM from the parent only. It sends one to workers that fail to exit, and waits."""

    def wait_for_parent_sigterm() -> None:
        while signal.sigwaitinfo([signal.SIGTERM]).si_pid != os.getppid():
            pass
        os._exit(0)

    threading.Thread(target=wait_for_parent_sigterm, daemon=True).start()
