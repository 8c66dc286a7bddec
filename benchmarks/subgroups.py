"""`mine` beside pysubgroup and beside the TestSGD paper; and its false alarms and power, by simulation."""

import argparse
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from published import Published
from timing import ADULT, timed

import fairlogic

CRIME = ["racepctblack", "racePctWhite", "racePctAsian", "racePctHisp", "agePct12t21", "agePct12t29"]
CRIME += ["agePct16t24", "agePct65up", "MalePctDivorce", "FemalePctDiv"]
TENTHS = [step / 10 for step in range(1, 10)]
RACES = ["other_race", "Native American", "Asian", "African-American", "Caucasian", "Hispanic"]
# For each network: its sensitive attributes, and the paper's largest gap.
NETWORKS = {
    "census": (f"sensitive sex, race\nsensitive age bins {list(range(2, 10))}", 0.202),
    "bank": (f"sensitive age bins {list(range(2, 10))}", 0.382),
    "credit": (f"sensitive sex\nsensitive age bins {list(range(2, 9))}", 0.219),
    "compas": (f"sensitive male, race\nsensitive age_degree bins {list(range(2, 10))}", 0.624),
    "law_school": ("sensitive sex, race", 0.150),
    "communities": (None, 0.607),
}


def in_tenths(columns: list[str]) -> str:
    return "".join(f"sensitive {name} bins {TENTHS}\n" for name in columns)


def pysubgroup_best(rows: pd.DataFrame, selectors: list, depth: int, algorithm) -> float:
    """The largest absolute gap between a group and the rest, with 5% of the rows on both sides."""
    import pysubgroup as ps

    class Gap(ps.SimplePositivesQF):
        def evaluate(self, subgroup, target, data, statistics=None):
            size, hits = self.ensure_statistics(subgroup, target, data, statistics)
            everyone, all_hits = self.dataset_statistics
            is_frequent = min(size, everyone - size) >= 0.05 * everyone
            return abs(hits / size - (all_hits - hits) / (everyone - size)) if is_frequent else -1.0

        def optimistic_estimate(self, subgroup, target, data, statistics=None):
            size, _ = self.ensure_statistics(subgroup, target, data, statistics)
            return 1.0 if size >= 0.05 * self.dataset_statistics[0] else -1.0

    task = ps.SubgroupDiscoveryTask(rows, ps.BinaryTarget("decision", True), selectors, Gap(), 10, depth)
    return algorithm.execute(task).to_descriptions()[0][0]


def ranges(column: str, edges: list[float]) -> list:
    import pysubgroup as ps

    ends = [-np.inf, *edges, np.inf]
    pairs = (pair for pair in combinations(ends, 2) if np.isfinite(pair).any())
    return [ps.IntervalSelector(column, low, high) for low, high in pairs]


def compare(title: str, ours, peers: dict) -> None:
    ours()
    seconds, found = timed(ours, repeats=5)
    found = found.to_dict()
    gap = abs(found["groups"][0]["value"])
    print(f"{title}: fairlogic {seconds:.4f} s, gap {gap:.4f}, optimal {found['optimal']}", flush=True)
    for name, peer in peers.items():
        theirs, best = timed(peer)
        print(f"  pysubgroup's {name} {theirs:.3f} s, gap {best:.4f}: {theirs / seconds:.1f} times as long")


def adult(_: argparse.Namespace) -> None:
    import pysubgroup as ps

    rows = pd.read_csv(ADULT)
    rows, edges = rows[["sex", "race", "age"]].assign(decision=rows.income == ">50K"), list(range(24, 85, 7))
    subsets = [subset for size in range(1, 5) for subset in combinations(rows.race.unique(), size)]
    # pysubgroup has no selector for a set of values, so each set is a ready-made column.
    wide = rows.assign(**{f"race{n}": rows.race.isin(subset) for n, subset in enumerate(subsets)})
    selectors = [ps.EqualitySelector("sex", value) for value in rows.sex.unique()] + ranges("age", edges)
    selectors += [ps.EqualitySelector(f"race{n}", True) for n in range(len(subsets))]
    policy = fairlogic.parse(f"sensitive sex, race\nsensitive age bins {edges}")
    peers = {"exhaustive search": ps.DFS(ps.BitSetRepresentation), "beam search": ps.BeamSearch()}
    peer = partial(pysubgroup_best, wide, selectors, 3)
    compare(
        "Adult", partial(policy.mine, rows), {name: partial(peer, found) for name, found in peers.items()}
    )


def crime(given: argparse.Namespace) -> None:
    import pysubgroup as ps

    rows = pd.read_csv(given.data / "communities_crime.csv.gz")
    rows = rows[CRIME].assign(decision=rows.high_crime == 1)
    selectors = [selector for name in CRIME for selector in ranges(name, TENTHS)]
    beam = {"beam search": partial(pysubgroup_best, rows, selectors, 10, ps.BeamSearch())}
    for top in (1, 10):
        mine = partial(fairlogic.parse(in_tenths(CRIME)).mine, rows, depth=10, top=top)
        compare(f"Crime, any depth, top {top}", mine, beam)


def networks(given: argparse.Namespace) -> None:
    for name, (sensitive, papers) in NETWORKS.items():
        published = Published(given.data / "published" / "testsgd", name)
        rows, model = published.rows, published.in_torch()
        rows = rows.assign(race=rows[RACES].idxmax(axis=1)) if name == "compas" else rows
        policy = fairlogic.parse(published.header + (sensitive or in_tenths(published.domain["protected"])))
        print(f"{name}: the paper {papers}")
        for over in ("rows", "samples"):
            seconds, result = timed(partial(policy.mine, rows, model, over=over, top=1))
            first = result.to_dict()["groups"][0]
            print(f"  over {over}: {first['value']:.4f} in {seconds:.2f} s, {first['group']}", flush=True)


def simulation(given: argparse.Namespace) -> None:
    rows, rng = pd.read_csv(given.data / "communities_crime.csv.gz")[CRIME], np.random.default_rng(0)
    policy, planted = fairlogic.parse(in_tenths(CRIME)), rows.FemalePctDiv >= 0.5
    for title, chance in (("false alarms", 0.3), ("power", 0.25 + 0.1 * planted)):
        runs = (
            policy.mine(rows.assign(decision=rng.random(len(rows)) < chance), seed=n)
            for n in range(given.runs)
        )
        alarms = [any(group["significant"] for group in run.to_dict()["groups"]) for run in runs]
        print(f"Crime, {title}: {sum(alarms)} of {len(alarms)} runs", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (adult, crime, networks, simulation)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--data", type=Path, help="the folder with communities_crime.csv.gz and published/")
    parser.add_argument("--runs", type=int, default=200)
    given = parser.parse_args()
    for part in given.parts:
        parts[part](given)


if __name__ == "__main__":
    main()
