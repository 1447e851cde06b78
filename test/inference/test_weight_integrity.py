"""Corrupt weights are refused when they are read, and so on every backend."""

import shutil

import pytest
import safetensors.torch

from test_support.commands import REPOSITORY_ROOT
from test_support.models import copy_shipped_bundle
from yonod_ros import InputError, Pipeline
from yonod_ros.fusion.torch_network import read_fusion_network
from yonod_ros.inference.bundle import read_bundle, save_weights


def zero_quarter(file_bytes):
    start, length = len(file_bytes) // 2, len(file_bytes) // 4
    file_bytes[start : start + length] = bytes(length)


def write_nan(file_bytes):
    start = len(file_bytes) // 8 * 4
    file_bytes[start : start + 4096] = b"\xff" * 4096


def truncate_file(file_bytes):
    del file_bytes[100_000:]


def flip_bit(file_bytes):
    file_bytes[len(file_bytes) // 8 * 4] ^= 1


@pytest.fixture(params=["shipped", "trained", "trained by an earlier release"])
def bundle_directory(request, tmp_path):
    directory = copy_shipped_bundle(tmp_path / "model")
    if request.param != "shipped":
        weights = read_bundle(directory).get_weights()
        (directory / "int8.json").unlink()
        save_weights(directory, weights)
        if request.param != "trained":  # without a checksum
            safetensors.torch.save_file(weights, directory / "weights.safetensors")
    return directory


def corrupt_file(path, corrupt):
    file_bytes = bytearray(path.read_bytes())
    corrupt(file_bytes)
    path.write_bytes(file_bytes)


@pytest.mark.parametrize("corrupt", [zero_quarter, write_nan, truncate_file])
def test_corrupt_weights_are_refused_on_every_backend(bundle_directory, corrupt):
    assert read_bundle(bundle_directory).spec.labels
    corrupt_file(bundle_directory / "weights.safetensors", corrupt)
    for backend in ("auto", "torch", "openvino"):
        with pytest.raises(InputError, match=r"weights\.safetensors: damaged weights"):
            Pipeline(model=bundle_directory, backend=backend)


@pytest.mark.parametrize("bundle_directory", ["shipped", "trained"], indirect=True)
def test_single_flipped_bit_is_refused(bundle_directory):
    corrupt_file(bundle_directory / "weights.safetensors", flip_bit)
    with pytest.raises(InputError, match="damaged weights"):
        read_bundle(bundle_directory)


def test_corrupt_fusion_weights_are_refused(tmp_path):
    directory = copy_shipped_bundle(tmp_path / "model")
    corrupt_file(directory / "fusion.safetensors", write_nan)
    with pytest.raises(InputError, match=r"fusion\.safetensors: damaged weights"):
        read_fusion_network(read_bundle(directory))


@pytest.mark.parametrize("name", ["weights.safetensors", "fusion.safetensors"])
def test_zeroed_disk_block_is_refused_in_bundle_of_earlier_release(tmp_path, name):
    directory = shutil.copytree(REPOSITORY_ROOT / "test/released/fixtures/bundle", tmp_path / "model")
    file_bytes = (directory / name).read_bytes()
    for start in (len(file_bytes) // 4096 * eighths // 8 * 4096 for eighths in range(2, 8)):
        (directory / name).write_bytes(file_bytes[:start] + bytes(4096) + file_bytes[start + 4096 :])
        with pytest.raises(InputError, match=f"{name}: damaged weights"):
            read_fusion_network(read_bundle(directory))


def test_retrained_weights_of_earlier_release_load_beside_old_ranges(tmp_path, caplog):
    directory = shutil.copytree(REPOSITORY_ROOT / "test/released/fixtures/bundle", tmp_path / "model")
    weights = read_bundle(directory).get_weights()
    safetensors.torch.save_file(
        weights | {"locate.1.bias": weights["locate.1.bias"] + 1}, directory / "weights.safetensors"
    )
    assert read_bundle(directory).int8_ranges == {}
    assert "int8.json is for other weights" in caplog.text
