"""An ament_python package. colcon needs this file; the metadata is in setup.cfg."""

from collections import defaultdict
from pathlib import Path

from setuptools import setup

PACKAGE = "yonod_ros"

data_files = defaultdict(list)
data_files["share/ament_index/resource_index/packages"].append(f"resource/{PACKAGE}")
data_files[f"share/{PACKAGE}"].append("package.xml")
for directory in ("config", "launch", "models"):
    for path in sorted(Path(directory).rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            data_files[f"share/{PACKAGE}/{path.parent.as_posix()}"].append(path.as_posix())

# colcon cannot read python_requires from setup.cfg.
setup(python_requires=">=3.12", data_files=list(data_files.items()))
