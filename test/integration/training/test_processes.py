"""`yonod train` as a process: signals, resuming, loader workers and torchrun."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import time

import pytest
import torch

from test_support.commands import run_cli
from test_support.training import create_overrides, read_logged_scalars, read_weights

ENVIRONMENT_OVERRIDES = {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
TIMEOUT_S = 240


@contextlib.contextmanager
def start_training(overrides, launcher_arguments=()):
    """Yield the process, as the leader of a new process group."""
    command = [sys.executable, *launcher_arguments, "-m", "yonod_ros", "train", "yonod-n", *overrides]
    environment = os.environ | ENVIRONMENT_OVERRIDES
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def wait_for_exit(process, expected_status=0):
    """Return the output of `process`. The pipe closes only when its workers have exited too."""
    output = process.communicate(timeout=TIMEOUT_S)[0]
    assert process.returncode == expected_status, output
    return output


def wait_for_checkpoint(process, run_directory):
    """Wait until `process` has replaced or created the checkpoint."""

    def get_version():
        path = run_directory / "checkpoint.pt"
        return path.stat().st_mtime_ns if path.exists() else None

    initial_version, deadline = get_version(), time.monotonic() + TIMEOUT_S
    while get_version() == initial_version:
        assert process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def single_thread_cpu(monkeypatch):
    """Make a run in the test's process compute as one from `start_training` does."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(thread_count)


@pytest.mark.usefixtures("single_thread_cpu")
def test_run_resumed_after_sigkill_sigint_and_sigterm_equals_uninterrupted_run(labeled_room, tmp_path, capsys):
    run_directory, reference_directory = tmp_path / "interrupted", tmp_path / "reference"
    common_overrides = ("steps=60", "batch_size=2", "checkpoint_every=3")
    overrides = create_overrides(labeled_room, run_directory, *common_overrides)
    with start_training(overrides) as process:
        wait_for_checkpoint(process, run_directory)
        process.kill()
        wait_for_exit(process, -signal.SIGKILL)
    temporary_path = run_directory / f".{'0' * 32}.pt"
    temporary_path.write_bytes(b"PK")

    for signal_number in (signal.SIGINT, signal.SIGTERM):
        with start_training([*overrides, "workers=1"]) as process:
            wait_for_checkpoint(process, run_directory)
            os.killpg(process.pid, signal_number)  # a terminal or a job scheduler signals the workers too
            output = wait_for_exit(process, 130)
        assert "Traceback" not in output
        [step] = re.findall(r"Stopped and saved at step (\d+)", output)

    assert run_cli("train", "yonod-n", *overrides) == 0
    assert f"Resuming at step {step}" in capsys.readouterr().out
    assert run_cli("train", "yonod-n", *create_overrides(labeled_room, reference_directory, *common_overrides)) == 0
    assert read_weights(reference_directory)
    torch.testing.assert_close(read_weights(run_directory), read_weights(reference_directory), atol=0, rtol=0)
    expected_rates = read_logged_scalars(reference_directory, "learning_rate")
    assert read_logged_scalars(run_directory, "learning_rate") == expected_rates
    assert not temporary_path.exists()


@pytest.mark.usefixtures("single_thread_cpu")
def test_two_torchrun_processes_compute_the_gradients_of_one(labeled_room, tmp_path):
    overrides = ("steps=3", "batch_size=4", "validations=1", f"validation={labeled_room}", "learning_rate=1e-5")
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    with start_training(create_overrides(labeled_room, tmp_path / "two", *overrides), torchrun) as process:
        assert run_cli("train", "yonod-n", *create_overrides(labeled_room, tmp_path / "one", *overrides)) == 0
        output = wait_for_exit(process)
    for text in ("2 x cpu", "Step 3, mAP50: rgb", "validation frames are also trained on"):
        assert output.count(text) == 1

    expected, actual = (torch.load(tmp_path / name / "checkpoint.pt")["states"] for name in ("one", "two"))
    expected_gradient, actual_gradient = (
        torch.cat([state["exp_avg"].flatten() for state in states["optimizer"]["state"].values()])
        for states in (expected, actual)
    )
    assert (actual_gradient - expected_gradient).norm() < 0.02 * expected_gradient.norm()
    torch.testing.assert_close(actual["network"], expected["network"], atol=1e-4, rtol=1e-3)
