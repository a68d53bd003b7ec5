"""Print the results of the simulations that the interval and contrast tests use."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from clustered_simulations import simulate_coverage, simulate_detection_rate

if __name__ == "__main__":
    for design in ({}, {"speakers": 12, "uneven": True}):
        print(
            "coverage",
            design,
            {rate: f"{simulate_coverage(rate, **design):.1%}" for rate in (0.005, 0.02, 0.1, 0.5)},
        )
    for design in ({}, {"speakers": 8}, {"paired": False}):
        print(
            "false findings",
            design,
            {rate: f"{simulate_detection_rate(rate, 0, **design):.1%}" for rate in (0.05, 0.3)},
        )
    print("power", {rate: f"{simulate_detection_rate(rate, 0.2):.1%}" for rate in (0.05, 0.1, 0.3)})
