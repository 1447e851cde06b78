"""`run_cli demo`: a recording played to the node over real DDS."""

import cv2

from test_support.commands import run_cli


def test_demo_shows_every_modality_and_fault(tmp_path, capsys):
    assert run_cli("demo", "--out", tmp_path / "demo.mp4") == 0
    printed = capsys.readouterr().out
    assert all(
        text in printed
        for text in ("simulated room", "cppm  day", "dhs   dark", "dhs   no colour", "rgb   no depth", "bed")
    )
    assert cv2.VideoCapture(str(tmp_path / "demo.mp4")).read()[1].shape == (360, 1280, 3)


def test_demo_plays_real_sequence(data_directory, tmp_path, capsys):
    assert (
        run_cli(
            "demo",
            data_directory / "tum_fr1_rpy",
            "--out",
            tmp_path / "demo.mp4",
            "--dark",
            "1.5:",
            "--classes",
            "desk",
            "table",
        )
        == 0
    )
    assert "dhs   dark" in capsys.readouterr().out


def test_cooperative_demo_reports_object_that_only_peer_sees(tmp_path, capsys):
    assert run_cli("demo", "--cooperative", "--out", tmp_path / "demo.mp4") == 0
    printed = dict(line.split(": ", 1) for line in capsys.readouterr().out.splitlines() if ": " in line)
    assert "chair" in printed["Only the wall sees"]
    assert "sofa" in printed["The robot sees"]
    assert "chair" not in printed["The robot sees"]
