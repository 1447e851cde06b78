"""Stopping a loop between two iterations on SIGINT or SIGTERM, so that its outputs stay consistent."""

import contextlib
import signal
import threading
from collections.abc import Iterator

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextlib.contextmanager
def defer_stop_signals() -> Iterator[threading.Event]:
    """Yield an event that SIGINT, SIGTERM and SIGHUP set, instead of interrupting the block.

    After that, SIGINT interrupts at once. SIGTERM does not, since `timeout` and torchrun can deliver it twice.
    """
    stop_requested = threading.Event()
    signal_numbers = list(STOP_SIGNALS)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # nohup ignores it
        signal_numbers.append(signal.SIGHUP)
    previous_handlers = {signal_number: signal.getsignal(signal_number) for signal_number in signal_numbers}

    def request_stop(*_: object) -> None:
        stop_requested.set()
        signal.signal(signal.SIGINT, previous_handlers[signal.SIGINT])

    for signal_number in signal_numbers:
        signal.signal(signal_number, request_stop)
    try:
        yield stop_requested
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
