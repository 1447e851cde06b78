"""Adaptation of ROS command-line arguments."""

from pathlib import Path

from yonod_ros.ros.arguments import normalize_numeric_lists


def test_mixed_numeric_lists_become_floats(tmp_path):
    text = "é: {up: [0, -0.9, 1e-1], whole: [1, 2], names: ['1', 2.5], t: [!!str 3, 2.5]}\nk:\n  - 525\n  - 319.5\n"
    (path := tmp_path / "p.yaml").write_text("\ufeff" + text, encoding="utf-8", newline="\r\n")
    *options, copy = normalize_numeric_lists(["-p", "up:=[0,-1.5]", "--params-file", str(path)], tmp_path)
    assert options == ["-p", "up:=[0.0,-1.5]", "--params-file"]
    assert Path(copy).read_text(encoding="utf-8") == text.replace("[0,", "[0.0,").replace("525", "525.0")
