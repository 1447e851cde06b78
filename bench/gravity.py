"""`make bench-gravity`: measures the error of the up vector that is estimated from depth."""

import argparse
from pathlib import Path

import numpy as np

from test_support.sequences import compute_gravity_errors, load_kitchen_sequence, load_tum_sequence
from yonod_ros.cli.printing import print_table
from yonod_ros.data.simulation.random_rooms import render_random_view


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, metavar="DIR", help="the real data that the tests use")
    data_directory = parser.parse_args().data
    rooms = (render_random_view(np.random.default_rng(seed), (320, 240)).frame for seed in range(1000, 1100))
    errors = {"simulated rooms": compute_gravity_errors(rooms)}
    if data_directory:
        errors["7-Scenes kitchen"] = compute_gravity_errors(
            load_kitchen_sequence(data_directory / "7scenes_kitchen")[0]
        )
        errors["TUM fr1/rpy"] = compute_gravity_errors(load_tum_sequence(data_directory / "tum_fr1_rpy", "depth")[0])
    rows = [
        [name, str(len(values)), *(f"{value:.2f}" for value in np.percentile(values, (50, 90, 100)))]
        for name, values in errors.items()
    ]
    print_table([["error (degrees)", "frames", "p50", "p90", "max"], *rows])


if __name__ == "__main__":
    main()
