"""Generated tasks whose labels follow planted rules, on tables and on relations."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import fairlogic

ROWS = 3000
NOISE = 0.05


@dataclass(frozen=True)
class Task:
    """`solves` tells whether a learned result has found the planted rules."""

    kind: str
    policy: fairlogic.Policy
    data: pd.DataFrame | None
    solves: Callable[[fairlogic.LearnResult], bool]


def conjunctions(x: np.ndarray) -> np.ndarray:
    return (x[:, :12].reshape(-1, 4, 3) > 0.45).all(axis=2).any(axis=1)


def parity_of_two(x: np.ndarray) -> np.ndarray:
    return (x[:, 0] > 0.5) ^ (x[:, 1] > 0.5)


def parity_of_three(x: np.ndarray) -> np.ndarray:
    return (x[:, :3] > 0.5).sum(axis=1) % 2 == 1


def multiplexer(x: np.ndarray) -> np.ndarray:
    return x[np.arange(len(x)), 2 + 2 * (x[:, 0] > 0.5) + (x[:, 1] > 0.5)] > 0.5


def rule_and_parity(x: np.ndarray) -> np.ndarray:
    return (x[:, 4:6] > 0.5).all(axis=1) | ((x[:, 2] > 0.5) & parity_of_two(x))


# For each kind of table: its rule, its range of widths, and whether its columns are reals or truth values.
TABLES = {
    "four conjunctions": (conjunctions, (20, 60), True),
    "parity of two": (parity_of_two, (60, 100), False),
    "chequerboard": (parity_of_two, (30, 60), True),
    "parity of three": (parity_of_three, (30, 70), False),
    "multiplexer": (multiplexer, (20, 60), False),
    "a rule and a parity": (rule_and_parity, (30, 70), False),
}


def table_task(kind: str, seed: int) -> Task:
    """It is solved if the rules agree with the planted ones on 97% of fresh rows."""
    rule, widths, are_reals = TABLES[kind]
    rng = np.random.default_rng([seed, list(TABLES).index(kind)])
    order = rng.permutation(rng.integers(*widths))

    def draw() -> tuple[pd.DataFrame, np.ndarray]:
        x = rng.random((ROWS, len(order))).round(2)
        x = x if are_reals else (x >= 0.5).astype(int)
        return pd.DataFrame(x[:, order]).add_prefix("x"), rule(x)

    rows, truth = draw()
    fresh, fresh_truth = draw()

    def solves(result: fairlogic.LearnResult) -> bool:
        decisions = fairlogic.parse(str(result)).predict(fresh, reasons=False).frame.decision
        return bool(np.mean(decisions == fresh_truth) >= 0.97)

    return Task(kind, fairlogic.parse(""), rows.assign(label=truth ^ (rng.random(ROWS) < NOISE)), solves)


def write_atoms(folder: Path, name: str, atoms) -> str:
    pd.DataFrame(list(atoms)).to_csv(folder / f"{name}.tsv", sep="\t", header=False, index=False)
    return f'"{name}.tsv"'


def friends_task(seed: int, folder: Path) -> Task:
    """A person buys if someone whom they follow has two of eight traits. It is solved at an AUC of 0.95."""
    rng = np.random.default_rng([seed, 100])
    traits = rng.random((400, 8)) < 0.5
    follows = (np.arange(400)[:, None] + rng.integers(1, 400, (400, 2))) % 400
    buys = traits[:, rng.choice(8, 2, replace=False)].all(axis=1)[follows].any(axis=1)
    lines = [
        f"predicate Trait{n}(Person) observed {write_atoms(folder, f'trait{n}', np.flatnonzero(own))}"
        for n, own in enumerate(traits.T)
    ]
    links = sorted({(person, other) for person, others in enumerate(follows) for other in others})
    lines.append(f"predicate Follows(Person1, Person2) observed {write_atoms(folder, 'follows', links)}")
    targets = write_atoms(folder, "targets", range(400))
    lines.append(
        f"predicate Buys(Person) targets {targets} truth {write_atoms(folder, 'truth', enumerate(buys * 1))}"
    )
    return relational_task("traits of friends", [*lines, "let score = Buys(P)"], folder, 0.95)


def transitivity_task(seed: int, folder: Path) -> Task:
    """People know their own circle, and half of all pairs are observed. It is solved at an AUC of 0.9."""
    rng = np.random.default_rng([seed, 101])
    circles = rng.integers(4, size=36)
    pairs = [(a, b, int(circles[a] == circles[b])) for a, b in itertools.permutations(range(36), 2)]
    is_observed = rng.random(len(pairs)) < 0.5
    hidden = list(itertools.compress(pairs, ~is_observed))
    observed = write_atoms(folder, "observed", itertools.compress(pairs, is_observed))
    targets = write_atoms(folder, "targets", (pair[:2] for pair in hidden))
    truth = write_atoms(folder, "truth", hidden)
    lines = [f"predicate Knows(Person1, Person2) observed {observed} targets {targets} truth {truth}"]
    return relational_task("transitivity", [*lines, "let score = Knows(A, B)"], folder, 0.9)


@dataclass(frozen=True)
class Chains:
    """A policy whose label follows two planted chains, and the label of the people whose truth it lacks."""

    policy: fairlogic.Policy
    unseen: pd.Series

    def f1(self, result: fairlogic.LearnResult) -> float:
        inferred = fairlogic.parse(str(result)).infer().frame
        decisions = inferred.set_index(inferred.P.astype(int)).decision[self.unseen.index] == 1
        return 2 * (decisions & self.unseen).sum() / (decisions.sum() + self.unseen.sum())


def chains_task(seed: int, folder: Path, overlap: float = 0.8) -> Chains:
    """1,500 people with 32 relations and 16 traits, in families of four that each copy their family so often.

    The label is either of two rules of three hops and a trait, with 3% noise. 667 people are labelled, so
    that 500 are learned from.
    """
    rng = np.random.default_rng([seed, 102])
    people = 1500

    def in_families(draw: Callable[[int], np.ndarray], families: int) -> np.ndarray:
        shared = np.repeat(draw(families), 4, axis=0)
        return np.where(rng.random(shared.shape) < overlap, shared, draw(4 * families))

    links = in_families(lambda count: rng.integers(people, size=(count, people)), 8)
    traits = in_families(lambda count: rng.random((count, people)) < 0.25, 4)
    label = np.zeros(people, bool)
    for _ in range(2):
        first, second, third = links[rng.integers(len(links), size=3)]
        label |= traits[rng.integers(len(traits))][third[second[first]]]
    label ^= rng.random(people) < 0.03
    lines = [
        f"predicate Link{n}(Person1, Person2) observed {write_atoms(folder, f'link{n}', enumerate(own))}"
        for n, own in enumerate(links)
    ]
    lines += [
        f"predicate Trait{n}(Person) observed {write_atoms(folder, f'trait{n}', np.flatnonzero(own))}"
        for n, own in enumerate(traits)
    ]
    targets = write_atoms(folder, "targets", range(people))
    truth = write_atoms(folder, "truth", enumerate(label[:667] * 1))
    lines += [f"predicate Label(Person) targets {targets} truth {truth}", "let score = Label(P)"]
    (folder / "policy.fl").write_text("\n".join(lines))
    return Chains(fairlogic.load(folder / "policy.fl"), pd.Series(label)[667:])


def relational_task(kind: str, lines: list[str], folder: Path, auc: float) -> Task:
    (folder / "policy.fl").write_text("\n".join(lines))
    policy = fairlogic.load(folder / "policy.fl")
    return Task(kind, policy, None, lambda result: result.to_dict()["held_out"]["auc"] >= auc)


def tasks(seed: int, folder: Path):
    """One task of each kind."""
    yield from (table_task(kind, seed) for kind in TABLES)
    for make in (friends_task, transitivity_task):
        yield make(seed, folder)
