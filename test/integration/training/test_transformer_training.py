"""Training with a vision transformer as the backbone, as an ensemble member and as the feature teacher."""

import numpy as np
import pytest
import timm
import torch

from test_support.commands import load_script, run_cli
from test_support.training import (
    TINY_MODEL_OVERRIDES,
    create_overrides,
    read_logged_scalars,
    read_weights,
    write_label_images,
)
from yonod_ros.data.datasets.loading import open_dataset
from yonod_ros.inference.architectures import load_network
from yonod_ros.inference.bundle import save_bundle
from yonod_ros.inference.loading import open_bundle
from yonod_ros.modeling.dense import average_ensemble_outputs
from yonod_ros.training.teacher_features import compute_feature_indices, load_teacher_features

TINY_VIT = "vit_tiny_patch16_224"
INPUT_SIZE_OVERRIDE = "input_size=[96, 64]"
VIT_OVERRIDES = (f"architecture={{backbone: {TINY_VIT}, width: 32}}", INPUT_SIZE_OVERRIDE)


@pytest.fixture
def pretrained_requests(monkeypatch):
    """Replace timm's downloads by seeded weights, and list the models that were requested as pretrained."""
    create_model, model_names = timm.create_model, []

    def create_seeded_model(name, pretrained, **options):
        if pretrained:
            model_names.append(name)
        with torch.random.fork_rng():
            torch.manual_seed(0)
            return create_model(name, pretrained=False, **options)

    monkeypatch.setattr(timm, "create_model", create_seeded_model)
    return model_names


def test_transformer_rate_factor_freezes_backbone_or_decays_by_block(labeled_room, tmp_path):
    def train_one_step(name, *overrides):
        overrides = ("steps=1", "batch_size=3", "warm_up_steps=0", "weight_decay=0", *overrides)
        arguments = create_overrides(labeled_room, tmp_path / name, *overrides, model=VIT_OVERRIDES)
        assert run_cli("train", "yonod-n", *arguments) == 0
        return read_weights(tmp_path / name)

    initial, start = train_one_step("initial", "start=scratch"), f"start={tmp_path / 'initial'}"
    frozen = train_one_step("frozen", start, "transformer_rate_factor=0")
    unfrozen = train_one_step("unfrozen", start, "transformer_rate_factor=0.5", "layer_decay=0.8")
    changed_modules = {name.partition(".")[0] for name in initial if not torch.equal(initial[name], frozen[name])}
    assert changed_modules == {"detail", "neck", "classify", "locate"}
    lr_factors = {"blocks.11.mlp.fc1": 0.5, "blocks.8.mlp.fc1": 0.5 * 0.8**3, "patch_embed.proj": 0.5 * 0.8**12}
    for layer_name, lr_factor in lr_factors.items():
        name = f"backbone.{layer_name}.weight"
        # The first step of Adam is as large as its learning rate.
        assert (unfrozen[name] - initial[name]).abs().max() == pytest.approx(1e-3 * lr_factor, rel=0.02)


def test_teacher_features_are_cached_and_indexed_by_pixel(labeled_room, pretrained_requests, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    dataset = open_dataset(labeled_room, ["train"])
    computed, cached = (load_teacher_features(TINY_VIT, dataset, torch.device("cpu")) for _ in range(2))
    assert pretrained_requests == [TINY_VIT]
    assert torch.equal(computed, cached)
    assert computed[1:].float().square().mean() == pytest.approx(1, abs=0.05)
    rows = np.concatenate([np.unique(compute_feature_indices(index, (256, 192))) for index in range(len(dataset))])
    assert rows.tolist() == list(range(1, len(computed)))


@pytest.mark.usefixtures("pretrained_requests")
def test_auxiliary_losses_decrease_and_their_heads_are_not_in_the_bundle(labeled_room, tmp_path):
    run_directory = tmp_path / "run"
    auxiliary_overrides = (f"feature_teacher={TINY_VIT}", f"label_images={write_label_images(tmp_path)}")
    overrides = create_overrides(
        labeled_room, run_directory, "steps=60", "batch_size=3", "learning_rate=5e-3", *auxiliary_overrides
    )
    assert [run_cli("train", "yonod-n", *overrides) for _ in range(2)] == [0, 0]
    for name in ("teacher", "outlines"):
        (_, first_loss), *_, (_, last_loss) = read_logged_scalars(run_directory, f"loss/{name}")
        assert last_loss < 0.95 * first_loss
    module_names = {name.partition(".")[0] for name in read_weights(run_directory)}
    assert module_names == {"backbone", "neck", "classify", "locate"}


def test_ensemble_members_train_as_they_would_alone(labeled_room, tmp_path):
    def train_two_steps(name, *overrides):
        overrides = ("steps=2", "max_gradient_norm=none", *overrides)
        assert (
            run_cli("train", "fine-tune", *create_overrides(labeled_room, tmp_path / name, *overrides, model=())) == 0
        )
        return open_bundle(str(tmp_path / name))

    primary = train_two_steps("primary", "start=scratch", *VIT_OVERRIDES)
    secondary = train_two_steps("secondary", *TINY_MODEL_OVERRIDES, INPUT_SIZE_OVERRIDE)
    save_bundle(tmp_path / "ensemble", *load_script("ship_model")["create_ensemble"](primary, secondary))
    bundles = [
        train_two_steps(f"{name}-tuned", f"start={tmp_path / name}") for name in ("primary", "secondary", "ensemble")
    ]
    images = torch.randint(256, (1, 3, 64, 96), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        primary_output, secondary_output, ensemble_output = (load_network(bundle)(images) for bundle in bundles)
    for actual, expected in zip(
        ensemble_output, average_ensemble_outputs(primary_output, secondary_output), strict=True
    ):
        assert torch.allclose(actual, expected, atol=1e-3)
