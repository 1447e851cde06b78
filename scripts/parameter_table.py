"""Regenerates the parameter table in docs/interface.md from the settings."""

import json
import re
from pathlib import Path

from yonod_ros.core.settings import PARAMETER_SPECS, Settings

PAGE_PATH = Path(__file__).parents[1] / "docs" / "interface.md"


def format_table() -> str:
    """Return the Markdown table, with one row for each setting."""
    rows = ["| parameter | default | values | meaning |", "|---|---|---|---|"]
    for name, spec in PARAMETER_SPECS.items():
        values = "{:g} to {:g}".format(*spec.limits) if spec.limits else ", ".join(spec.choices)
        meaning = spec.description + (" Set at start only." if spec.read_only else "")
        rows.append(f"| `{name}` | `{json.dumps(getattr(Settings(), name))}` | {values} | {meaning} |")
    return "\n".join(rows) + "\n"


if __name__ == "__main__":
    page = PAGE_PATH.read_text(encoding="utf-8")
    page = re.sub(r"\| parameter \| default \|.*\n(\|.*\n)*", lambda _: format_table(), page)
    PAGE_PATH.write_text(page, encoding="utf-8")
