"""Running the command line and the repository's scripts in the test's process."""

import runpy
from pathlib import Path

from yonod_ros.cli.main import main

REPOSITORY_ROOT = Path(__file__).parents[1]


def run_cli(*arguments):
    """Run `yonod ARGUMENTS` and return its exit status."""
    return main([str(argument) for argument in arguments])


def load_script(name):
    """Return the globals of scripts/NAME.py, without running its main block."""
    return runpy.run_path(str(REPOSITORY_ROOT / "scripts" / f"{name}.py"))
