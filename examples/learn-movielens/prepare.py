"""Turns MovieLens-100k into relations. Ratings of 1 to 5 are divided by 5.

The ratings are split 70/10/20: the first part fits the signals (means, similarities and a factorisation),
the second is for learning rules over them, and the third is for testing.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

FACTORS, RIDGE, ROUNDS = 10, 12.0, 12
NEIGHBOURS = 5


def read(ratings: Path, users: Path) -> tuple[pd.DataFrame, pd.Series]:
    """GroupLens's u.data and u.user, or tab-separated copies with a header."""
    rated, people = (
        pd.read_csv(file, sep=r"[\t|]", engine="python", header=None, dtype=str) for file in (ratings, users)
    )
    rated = rated[rated[0].str.isdigit()]
    frame = pd.DataFrame({"user": rated[0], "item": rated[1], "rating": rated[2].astype(float)})
    return frame.reset_index(drop=True), people[0][people[2] == "F"]


def factorise(known: pd.DataFrame, wanted: pd.DataFrame, seed: int) -> np.ndarray:
    """Matrix factorisation with biases, by alternating least squares."""
    rng, mean, sides = np.random.default_rng(seed), known.rating.mean(), ("user", "item")
    ids = {side: pd.Index(pd.concat([known[side], wanted[side]]).unique()) for side in sides}
    at = {side: ids[side].get_indexer(known[side]) for side in sides}
    # The first entry of a vector is its bias.
    vectors = {side: rng.normal(0, 0.01, (len(ids[side]), FACTORS + 1)) for side in sides}
    ratings = known.rating.to_numpy() - mean
    for own, other in [sides, sides[::-1]] * ROUNDS:
        for index, rows in known.groupby(at[own]).indices.items():
            theirs = vectors[other][at[other][rows]]
            design = np.column_stack([np.ones(len(rows)), theirs[:, 1:]])
            gram = design.T @ design + RIDGE * np.eye(FACTORS + 1)
            vectors[own][index] = np.linalg.solve(gram, design.T @ (ratings[rows] - theirs[:, 0]))
    user, item = (vectors[side][ids[side].get_indexer(wanted[side])] for side in sides)
    return np.clip(mean + user[:, 0] + item[:, 0] + (user[:, 1:] * item[:, 1:]).sum(axis=1), 1, 5)


def neighbours(known: pd.DataFrame, side: str, other: str) -> pd.DataFrame:
    """For each user or item, the few whose ratings have the highest Pearson correlation with its own."""
    table = known.pivot(index=side, columns=other, values="rating")
    centred = table.sub(table.mean(axis=1), axis=0).fillna(0).to_numpy()
    unit = centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9)
    similarity = unit @ unit.T - 2 * np.eye(len(unit))
    nearest = np.argsort(-similarity, axis=1)[:, :NEIGHBOURS]
    return pd.DataFrame({"one": table.index.repeat(NEIGHBOURS), "other": table.index[nearest.ravel()]})


def prepare(ratings: Path, users: Path, folder: Path, seed: int = 0) -> dict[str, pd.DataFrame]:
    frame, women = read(ratings, users)
    draw = np.random.default_rng(seed).random(len(frame))
    parts = {
        "fit": frame[draw < 0.7],
        "learn": frame[(draw >= 0.7) & (draw < 0.8)],
        "test": frame[draw >= 0.8],
    }
    folder.mkdir(parents=True, exist_ok=True)

    def write(name: str, table: pd.DataFrame | pd.Series) -> None:
        table.to_csv(folder / f"{name}.tsv", sep="\t", header=False, index=False)

    write("female", women)
    for name, known in (("learn", parts["fit"]), ("test", frame[draw < 0.8])):
        rows, mean = parts[name], known.rating.mean()
        pairs = rows[["user", "item"]]
        signals = {"truth": rows.rating, "factorised": factorise(known, rows, seed)}
        write(f"{name}-targets", pairs)
        write(f"{name}-known", known.assign(rating=known.rating / 5))
        write(f"{name}-user-sim", neighbours(known, "user", "item"))
        write(f"{name}-item-sim", neighbours(known, "item", "user"))
        for signal, values in signals.items():
            write(f"{name}-{signal}", pairs.assign(value=np.round(values / 5, 4)))
        for side in ("user", "item"):
            totals = (
                known.groupby(side).rating.agg(["sum", "count"]).reindex(rows[side].unique(), fill_value=0)
            )
            write(
                f"{name}-{side}",
                ((totals["sum"] + 5 * mean) / (totals["count"] + 5) / 5).round(4).reset_index(),
            )
    return parts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", type=Path)
    parser.add_argument("users", type=Path)
    given = parser.parse_args()
    prepare(given.ratings, given.users, Path("data"))
