"""What each method of `repair` adds to the training rows, round by round."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairlogic.individuals.dependence import dependence
from fairlogic.individuals.prober import SearchLimits
from fairlogic.individuals.questions import Question
from fairlogic.individuals.searching import run_search
from fairlogic.language import syntax as sx
from fairlogic.runtime.arrays import Flags, Floats
from fairlogic.runtime.context import RunContext

_COPIES = 4
_ROUNDS = 4
_SEARCH_QUERIES = 1_000_000


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Rows, each with its class and its weight."""

    rows: pl.DataFrame
    classes: NDArray[Any]
    weights: Floats

    def __add__(self, other: TrainingSet) -> TrainingSet:
        # Made-up rows have none of the further columns that carry a real row's own cells.
        shared = [cells for cells in other.rows if cells.name in self.rows.columns]
        rows = pl.concat([self.rows, pl.DataFrame(shared)], how="diagonal_relaxed")
        return TrainingSet(
            rows, np.concatenate([self.classes, other.classes]), np.concatenate([self.weights, other.weights])
        )

    def at(self, rows: NDArray[Any]) -> TrainingSet:
        """The rows at these positions."""
        return TrainingSet(self.rows[rows], self.classes[rows], self.weights[rows])

    def made_up(self, rows: pl.DataFrame, classes: NDArray[Any]) -> TrainingSet:
        """A set of made-up rows, each with this set's mean weight."""
        return TrainingSet(rows, classes, np.full(rows.height, self.weights.mean()))


class ModelOnRows(Protocol):
    """What an augmentation may ask of a model on the training rows."""

    @property
    def context(self) -> RunContext: ...

    def question(self) -> tuple[Question, pl.DataFrame]:
        """Whether the model depends on the sensitive attributes, and the real rows to ask it of."""

    def holds(self, formula: sx.Expr) -> Flags:
        """The rows in which a bound formula is true."""

    def decisions(self) -> Flags:
        """The rows that the model favours."""

    def made_members(
        self, group: sx.Expr, decision: bool, most: int, rng: np.random.Generator
    ) -> tuple[pl.DataFrame, NDArray[Any]]:
        """Rows that got `decision`, changed so that they are in `group`, with the classes that they had."""


@dataclass(frozen=True, eq=False)
class Violation:
    """What an augmentation works on. `best_model` gives the best so far, which treats `group` worst."""

    training_set: TrainingSet
    best_model: Callable[[], ModelOnRows]
    group: sx.Expr | None
    rng: np.random.Generator


def counterfactual_copies(violation: Violation) -> Iterator[TrainingSet]:
    """Each row again with other sensitive values and its own label. Later rounds repeat the cases left."""
    training_set = violation.training_set
    question, real = violation.best_model().question()
    whole = training_set + _copies(training_set, real, question, violation.rng)
    for _ in range(_ROUNDS):
        yield whole
        latest, _ = violation.best_model().question()
        cases = np.flatnonzero(dependence(latest, real, RunContext()).holds)
        if not len(cases):
            return
        whole += training_set.at(cases) + _copies(
            training_set.at(cases), real[cases], question, violation.rng
        )


def _copies(
    training_set: TrainingSet, real: pl.DataFrame, question: Question, rng: np.random.Generator
) -> TrainingSet:
    values = question.space.frame(question.alternatives.points, question.columns)
    each = min(values.height, _COPIES + 1)
    rows = np.repeat(np.arange(real.height), each)
    if each == values.height:
        chosen = np.tile(np.arange(each), real.height)
    else:
        chosen = rng.integers(values.height, size=len(rows))
    before = real[rows]
    others = values[chosen]
    is_same = np.all(
        [before.get_column(n).eq_missing(others.get_column(n)).to_numpy() for n in values.columns], axis=0
    )
    changed = before.with_columns(others.get_columns())
    kept = np.flatnonzero(~is_same & question.allows_change(changed))
    return TrainingSet(
        question.with_recodings(changed[kept]),
        training_set.classes[rows[kept]],
        training_set.weights[rows[kept]],
    )


def aequitas_inputs(violation: Violation) -> Iterator[TrainingSet]:
    """The paper's loop: round i adds from 2^(i-2) to 2^(i-1) percent of the training rows."""
    inputs = _discriminatory_inputs(violation, "aequitas")
    training_set = violation.training_set
    rng = violation.rng
    for power in range(7):
        count = round(rng.uniform(2**power, min(100, 2 ** (power + 1))) / 100 * training_set.rows.height)
        yield training_set + inputs.at(rng.permutation(inputs.rows.height)[:count])
        if count >= inputs.rows.height // 2:
            return


def maft_pairs(violation: Violation) -> Iterator[TrainingSet]:
    """Both inputs of each pair, with one label: 5% of the pairs found, and then more."""
    inputs = _discriminatory_inputs(violation, "maft")
    training_set = violation.training_set
    pairs = inputs.rows.height // 2
    order = violation.rng.permutation(pairs)
    for share in (0.05, 0.2, 1):
        chosen = order[: min(int(np.ceil(share * pairs)), training_set.rows.height)]
        yield training_set + inputs.at(np.concatenate([chosen, chosen + pairs]))


def _discriminatory_inputs(violation: Violation, method: str) -> TrainingSet:
    """The first inputs of all pairs and then the second, labelled by three classifiers' majority."""
    from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, VotingClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    model = violation.best_model()
    question, real = model.question()
    training_set = violation.training_set
    seed = int(violation.rng.integers(2**31))
    space = question.space
    width = len(space.names)
    limits = SearchLimits(min(_SEARCH_QUERIES, 500 * real.height), context=model.context)
    pairs = run_search(
        question, method, space.nearest(real, violation.rng), limits, seed
    ).pairs_found.sample()
    points = np.tile(pairs[:, :width], (2, 1))
    points[len(pairs) :, question.columns] = pairs[:, width:]
    others = [column for column in range(width) if column not in question.columns]
    if not len(pairs) or not others:
        return training_set.at(np.arange(0))
    voters = [
        ("boosting", HistGradientBoostingClassifier(max_iter=50, random_state=seed)),
        ("forest", RandomForestClassifier(30, min_samples_leaf=3, random_state=seed)),
        ("linear", make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))),
    ]
    vote = VotingClassifier(voters).fit(
        np.nan_to_num(space.coded(real)[:, others], nan=-1), training_set.classes
    )
    return training_set.made_up(question.with_recodings(space.frame(points)), vote.predict(points[:, others]))


def in_group_samples(violation: Violation) -> Iterator[TrainingSet]:
    """TestSGD: rows that get the decision which the worst group lacks, made into members of that group.

    They keep the class that the model gave them before. Their number grows from 50 to a tenth of the rows.
    """
    assert violation.group is not None
    model = violation.best_model()
    training_set = violation.training_set
    is_member = model.holds(violation.group)
    is_favoured = model.decisions()
    lacking_decision = True
    if 0 < is_member.mean() < 1:
        lacking_decision = bool(is_favoured[is_member].mean() < is_favoured[~is_member].mean())
    most = max(50, len(is_member) // 10)
    rows, classes = model.made_members(violation.group, lacking_decision, most, violation.rng)
    samples = training_set.made_up(rows, classes)
    counts = [50, *(max(50, most >> halvings) for halvings in range(4))]
    for count in sorted({min(len(classes), count) for count in counts}):
        yield training_set + samples.at(np.arange(count))


AUGMENTATIONS: dict[str, Callable[[Violation], Iterator[TrainingSet]]] = {
    "copies": counterfactual_copies,
    "aequitas": aequitas_inputs,
    "maft": maft_pairs,
    "testsgd": in_group_samples,
}
