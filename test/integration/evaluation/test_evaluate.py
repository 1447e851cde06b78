"""`run_cli eval`."""

import json
import subprocess
import sys
from html.parser import HTMLParser

import pytest

from test_support.commands import run_cli
from test_support.labeled_room import copy_and_edit_dataset
from test_support.scoring import get_ap_values, score_with_pycocotools
from yonod_ros.core.labels import CLASS_GROUPS, PAPER_CLASSES


def read_output_json(directory, name):
    return json.loads((directory / f"{name}.json").read_text())


def test_light_sweep_follows_modality_and_report_escapes_names(labeled_room, tmp_path, capsys):
    def add_unused_class(coco_json):
        coco_json["annotations"].append({"image_id": 30, "category_id": 2, "bbox": [5, 5, 50, 50]})

    dataset, group = copy_and_edit_dataset(labeled_room, tmp_path, add_unused_class), "<i>mine</i>"
    assert run_cli("eval", dataset, "--out", tmp_path, "--light", 0, 0.6, "--group", f"{group}=Bed, <b>unused</b>") == 0
    assert "so they score 0: <b>unused</b>" in capsys.readouterr().err
    metrics = read_output_json(tmp_path, "metrics")
    day, dusk, night = metrics["auto"]["light"]
    assert [level["chosen"] for level in (day, dusk, night)] == [{"cppm": 3}, {"cppm": 3}, {"dhs": 3}]
    assert dusk["luma"] == pytest.approx(0.6 * day["luma"], abs=1)
    assert (day["auto"], night["auto"]) == (metrics["cppm"]["groups"], metrics["dhs"]["groups"])
    assert night["rgb"]["all"]["AP50"] < 20 < night["auto"]["all"]["AP50"]
    assert read_output_json(tmp_path, "predictions_auto") == read_output_json(tmp_path, "predictions_cppm")
    assert get_ap_values(metrics["rgb"]["groups"][group]) == score_with_pycocotools(
        read_output_json(dataset, "val"), read_output_json(tmp_path, "predictions_rgb"), [7, 2]
    )

    tags, parser, page = [], HTMLParser(), (tmp_path / "report.html").read_text()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed(page)
    assert (
        tags.count("svg"),
        tags.count("polyline"),
    ) == (4, 16)
    assert not {"b", "i"} & set(tags)
    assert page.count("<figcaption>30.jpg (id 30): 1 missed") == 3


def test_modality_is_scored_on_frames_with_its_images(labeled_room, tmp_path, capsys):
    def drop_sensors(coco_json):
        first, second, third = coco_json["images"]
        del first["depth_file"], second["depth_file"], third["file_name"]

    dataset = copy_and_edit_dataset(labeled_room, tmp_path, drop_sensors)
    assert run_cli("eval", dataset, "--out", tmp_path, "--light", 1) == 0
    metrics = read_output_json(tmp_path, "metrics")
    assert {name: (scores["frames"], scores["classes"]["bed"]["AP50"]) for name, scores in metrics.items()} == {
        "rgb": (2, 100),
        "dhs": (1, 100),
        "auto": (3, 100),
    }
    for option, expected_message in (
        (("--modality", "cppm"), "images that cppm needs"),
        (("--group", "a=bedd"), "did you mean 'bed'"),
        (("--group", "a=<b>unused</b>"), "no class of the group 'a' has a box"),
        (("--out", tmp_path / "report.html"), "expected a directory"),
    ):
        assert run_cli("eval", dataset, "--out", tmp_path, "--overwrite", *option) == 2
        assert expected_message in capsys.readouterr().err
    assert read_output_json(tmp_path, "metrics") == metrics


@pytest.mark.slow
def test_shipped_model_reaches_map_floor_on_nyu(data_directory, tmp_path):
    subprocess.run([sys.executable, data_directory / "unpack.py", tmp_path], check=True)
    assert run_cli("eval", tmp_path, "--out", tmp_path / "scores") == 0
    metrics, ground_truth = read_output_json(tmp_path / "scores", "metrics"), read_output_json(tmp_path, "val")
    assert all(
        metrics[name]["groups"]["NYU15"]["AP50"] >= min_ap50
        for name, min_ap50 in (("rgb", 42), ("dhs", 36), ("cppm", 45))
    )
    assert tuple(category["name"] for category in ground_truth["categories"]) == PAPER_CLASSES[:79]
    ids = [PAPER_CLASSES.index(name) + 1 for name in CLASS_GROUPS["NYU15"]]
    assert get_ap_values(metrics["cppm"]["groups"]["NYU15"]) == score_with_pycocotools(
        ground_truth, read_output_json(tmp_path / "scores", "predictions_cppm"), ids
    )


def test_color_faults_are_scored_beside_depth_alone(labeled_room, tmp_path, capsys):
    assert run_cli("eval", labeled_room, "--out", tmp_path, "--color-fault", "projector", "frozen") == 0
    projector, frozen = json.loads((tmp_path / "metrics.json").read_text())["auto"]["color_faults"]
    assert (projector["fault"], frozen["fault"], projector["chosen"]) == ("projector", "frozen", {"dhs": 3})
    assert projector["auto"] == projector["dhs"]
    assert projector["rgb"]["all"]["AP50"] < projector["dhs"]["all"]["AP50"]
    assert "projector" in capsys.readouterr().out
    assert "with faulty color" in (tmp_path / "report.html").read_text()
