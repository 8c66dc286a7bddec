"""`verify` on Fairify's 25 networks and MAFT's Adult network, beside the truth from a sample."""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from timing import timed

import fairlogic

FOLDERS = {"AC": ("adult", 12), "BM": ("bank", 8), "GC": ("german", 5)}
NAMES = [f"{key}-{number + 1}" for key, (_, count) in FOLDERS.items() for number in range(count)]
DRAWS = 1_000_000


def loaded(name: str, data: Path):
    """The network, its rows, the range of each column, and its attribute."""
    if name == "maft":
        files = (data / "maft" / own for own in ("models/adult.npz", "adult.domain.json", "adult.csv.gz"))
    else:
        folder = data / "fairify" / FOLDERS[name[:2]][0]
        files = (folder / own for own in (f"{name}.npz", "domain.json", "rows.csv.gz"))
    weights, domain, rows = files
    arrays, stated = np.load(weights), json.loads(domain.read_text())
    modules = []
    for depth in range(len(arrays) // 2):
        linear = torch.nn.Linear(*arrays[f"W{depth}"].shape)
        state = {"weight": arrays[f"W{depth}"].T, "bias": arrays[f"b{depth}"]}
        linear.load_state_dict({key: torch.tensor(numbers) for key, numbers in state.items()})
        modules += [linear, torch.nn.ReLU()]
    ranges = {own["column"]: (own["low"], own["high"]) for own in stated["columns"]}
    attribute = "sex" if name == "maft" else stated["protected"][0]
    return torch.nn.Sequential(*modules[:-1], torch.nn.Sigmoid()), pd.read_csv(rows), ranges, attribute


def answered(model, rows: pd.DataFrame, attribute: str) -> pd.DataFrame:
    """The rows with the model's own score, and whether the attribute flips its decision."""
    with torch.no_grad():
        own, *both = (
            model(torch.tensor(frame.to_numpy(np.float32))).numpy().ravel().astype(float)
            for frame in (rows, rows.assign(**{attribute: 0}), rows.assign(**{attribute: 1}))
        )
    return rows.assign(score=own, flips=(both[0] >= 0.5) != (both[1] >= 0.5))


def covered(formulas: list[str], truth: pd.DataFrame, assumptions: str) -> float:
    union = " | ".join(f"({formula})" for formula in formulas)
    if not union:
        return 0.0
    lines = fairlogic.parse(f"{assumptions}report mean(case({union}, 1, 0)), count(({union}) & flips)")
    share, wrong = lines.report(truth).to_frame().value
    assert not wrong
    return share


def measure(name: str, given: argparse.Namespace) -> str:
    model, rows, ranges, attribute = loaded(name, given.data)
    rows = rows[np.all([rows[column].between(*ends) for column, ends in ranges.items()], axis=0)]
    train, test = (rows[(rows.split == "test") == is_test][[*ranges]] for is_test in (False, True))
    inputs = ", ".join(f"`{column}`" for column in ranges)
    assumptions = "".join(f"assume `{own}` in {low}..{high}\n" for own, (low, high) in ranges.items())
    header = f"model inputs {inputs} favourable 1\nsensitive {attribute}\nassume !missing(inputs)\n"
    policy = fairlogic.parse(header + assumptions)
    seconds, result = timed(partial(policy.verify, train, model, seconds=given.seconds))
    found = result.to_dict()
    formulas = [condition["formula"] for condition in found["conditions"]]
    rng = np.random.default_rng(0)
    drawn = pd.DataFrame({own: rng.integers(low, high + 1, DRAWS) for own, (low, high) in ranges.items()})
    drawn, test = (answered(model, own, attribute) for own in (drawn, test))
    covered(formulas, drawn, assumptions)
    shares = [
        1 - drawn.flips.mean(),
        *found["volume"].values(),
        covered(formulas, test, assumptions),
        1 - test.flips.mean(),
    ]
    return f"| {name} | {' | '.join(f'{100 * share:.1f}' for share in shares)} | {seconds:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*NAMES, "maft"])
    parser.add_argument("--data", type=Path, required=True, help="the folder with fairify/ and maft/")
    parser.add_argument("--seconds", type=float, default=60)
    given = parser.parse_args()
    # This compiles the kernels.
    measure("GC-1", argparse.Namespace(data=given.data, seconds=5))
    print("| Network | Truly fair | Proved fair | Proved unfair | Rows covered | Ceiling | Seconds |")
    for name in given.names:
        print(measure(name, given), flush=True)


if __name__ == "__main__":
    main()
