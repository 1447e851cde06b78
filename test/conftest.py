"""Fixtures for all tests. Each imports what it needs when it runs, so that light tests do not wait for torch."""

import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from yonod_ros.ros.demo.loopback import restrict_ros_to_localhost

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")

os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"
restrict_ros_to_localhost()


def pytest_configure(config):
    """Keep caches and logs out of the user's home. xdist workers inherit the variables, and share compiled models."""
    if hasattr(config, "workerinput"):
        return
    directory = tempfile.TemporaryDirectory(prefix="yonod-test-")
    config.add_cleanup(directory.cleanup)
    os.environ["XDG_CACHE_HOME"] = os.environ.get("YONOD_TEST_CACHE") or f"{directory.name}/cache"
    os.environ["ROS_LOG_DIR"] = f"{directory.name}/ros_log"


@pytest.fixture(scope="session")
def data_directory():
    if not (directory := os.environ.get("YONOD_TEST_DATA")):
        pytest.skip("YONOD_TEST_DATA does not name the real data")
    return Path(directory)


@pytest.fixture(scope="session")
def bedroom_view():
    from yonod_ros.data.simulation.bedroom import render_bedroom_view

    return render_bedroom_view(20)


@pytest.fixture(scope="session")
def labeled_room(tmp_path_factory):
    from test_support.labeled_room import write_dataset

    return write_dataset(tmp_path_factory.mktemp("dataset"))


@pytest.fixture(scope="session")
def mmdet_checkpoint(tmp_path_factory):
    from test_support.mmdet_case import create_seeded_state, save_checkpoint

    path = save_checkpoint(tmp_path_factory.mktemp("mmdet") / "epoch_100.pth", create_seeded_state())
    yield path
    path.unlink()  # pytest keeps the files of its last runs, and this one is 190 MB


@pytest.fixture(scope="session")
def small_mask_rcnn(mmdet_checkpoint, tmp_path_factory):
    """The weights of `mmdet_checkpoint` as a bundle with a small input size."""
    from test_support.mmdet_case import save_small_bundle

    directory = tmp_path_factory.mktemp("small")
    save_small_bundle(directory, mmdet_checkpoint)
    yield directory
    (directory / "weights.safetensors").unlink()


@pytest.fixture(scope="session")
def _loaded_pipeline():
    from yonod_ros import Pipeline

    return Pipeline()


@pytest.fixture
def pipeline(_loaded_pipeline):
    """A new pipeline with the default settings. It shares the shipped model, which is loaded once."""
    from yonod_ros import Pipeline

    return Pipeline(sharing=_loaded_pipeline)
