"""What each method of `repair` adds to the training rows, round by round."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairlogic.data.table import Table
from fairlogic.evaluation.dependence import Probe
from fairlogic.individuals.dependence import dependence
from fairlogic.individuals.prober import Limits
from fairlogic.individuals.questions import Question
from fairlogic.individuals.searching import run_search
from fairlogic.language import syntax as sx
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.runtime.arrays import Floats
from fairlogic.runtime.context import RunContext
from fairlogic.subgroups.sampling import perturbed

_COPIES, _ROUNDS = 4, 4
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
        return TrainingSet(self.rows[rows], self.classes[rows], self.weights[rows])

    def made_up(self, rows: pl.DataFrame, classes: NDArray[Any]) -> TrainingSet:
        return TrainingSet(rows, classes, np.full(rows.height, self.weights.mean()))


@dataclass(frozen=True, eq=False)
class Violation:
    """`latest` gives the training rows under the best model so far, which treats `group` worst."""

    training_set: TrainingSet
    latest: Callable[[], LoadedPolicy]
    node: sx.DependsOn | None
    group: sx.Expr | None
    rng: np.random.Generator

    def question(self) -> tuple[Question, pl.DataFrame]:
        assert self.node is not None
        return Probe.of(self.node, self.latest()).question()


def counterfactual_copies(violation: Violation) -> Iterator[TrainingSet]:
    """Each row again with other sensitive values and its own label. Later rounds repeat the cases left."""
    training_set, (question, real) = violation.training_set, violation.question()
    whole = training_set + _copies(training_set, real, question, violation.rng)
    for _ in range(_ROUNDS):
        yield whole
        cases = np.flatnonzero(dependence(violation.question()[0], real, RunContext()).holds)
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
    chosen = (
        np.tile(np.arange(each), real.height)
        if each == values.height
        else rng.integers(values.height, size=len(rows))
    )
    before, others = real[rows], values[chosen]
    is_same = np.all(
        [before.get_column(n).eq_missing(others.get_column(n)).to_numpy() for n in values.columns], axis=0
    )
    changed = before.with_columns(others.get_columns())
    kept = np.flatnonzero(~is_same & question.allows_change(changed))
    return TrainingSet(changed[kept], training_set.classes[rows[kept]], training_set.weights[rows[kept]])


def aequitas_inputs(violation: Violation) -> Iterator[TrainingSet]:
    """The paper's loop: round i adds from 2^(i-2) to 2^(i-1) percent of the training rows."""
    found, training_set, rng = _finds(violation, "aequitas"), violation.training_set, violation.rng
    for power in range(7):
        count = round(rng.uniform(2**power, min(100, 2 ** (power + 1))) / 100 * training_set.rows.height)
        yield training_set + found.at(rng.permutation(found.rows.height)[:count])
        if count >= found.rows.height // 2:
            return


def maft_pairs(violation: Violation) -> Iterator[TrainingSet]:
    """Both inputs of each pair, with one label: 5% of the pairs found, and then more."""
    found, training_set = _finds(violation, "maft"), violation.training_set
    order = violation.rng.permutation(pairs := found.rows.height // 2)
    for share in (0.05, 0.2, 1):
        chosen = order[: min(int(np.ceil(share * pairs)), training_set.rows.height)]
        yield training_set + found.at(np.concatenate([chosen, chosen + pairs]))


def _finds(violation: Violation, method: str) -> TrainingSet:
    """The first inputs of all pairs and then the second, labelled by three classifiers' majority."""
    from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, VotingClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    (question, real), training_set, seed = (
        violation.question(),
        violation.training_set,
        int(violation.rng.integers(2**31)),
    )
    space, width = question.space, len(question.space.names)
    limits = Limits(min(_SEARCH_QUERIES, 500 * real.height), context=violation.latest().context)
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
    return training_set.made_up(space.frame(points), vote.predict(points[:, others]))


def in_group_samples(violation: Violation) -> Iterator[TrainingSet]:
    """TestSGD: perturbed members of the worst group, to which the model gives the decision that it lacks.

    Their number doubles from 50 to a tenth of the training rows.
    """
    loaded, training_set, rng = violation.latest(), violation.training_set, violation.rng
    table, scorer, decision = (
        loaded.rows.table,
        loaded.require_scorer("`repair`"),
        loaded.formula(sx.Name("decision")),
    )
    assert violation.group is not None
    is_member, is_favoured = (
        table.evaluate(node).fill_null(False).to_numpy() for node in (violation.group, decision)
    )
    fixed = {name for attribute in loaded.attributes for name in sx.columns_read(attribute)}
    movable = [name for name in scorer.inputs if name not in fixed and not scorer.reads_text]
    domain = loaded.domain(movable)
    lacks = (
        is_favoured[is_member].mean() < is_favoured[~is_member].mean() if 0 < is_member.mean() < 1 else True
    )
    if not len(seeds := np.flatnonzero(is_member & (is_favoured == lacks))):
        return
    real, most = (
        scorer.seed_rows(table, [*scorer.inputs, *sx.columns_read(decision), *domain.columns]),
        max(50, table.height // 10),
    )
    asked = scorer.asked(perturbed(real[rng.choice(seeds, 2 * most)], movable, domain, rng))
    kept = asked.keeping((asked.evaluate(decision) == bool(lacks)).fill_null(False))
    samples = training_set.made_up(kept.columns(real.columns), predicted_classes(kept, loaded))
    for count in sorted({min(most, 50 * 2**power) for power in range(most.bit_length())}):
        yield training_set + samples.at(np.arange(min(count, kept.height)))


def predicted_classes(table: Table, loaded: LoadedPolicy) -> NDArray[Any]:
    """The class that the model gives each row."""
    return loaded.require_model().model.reading.predicted_classes(
        table.evaluate(sx.Output("prediction")).to_numpy()
    )


AUGMENTATIONS: dict[str, Callable[[Violation], Iterator[TrainingSet]]] = {
    "copies": counterfactual_copies,
    "aequitas": aequitas_inputs,
    "maft": maft_pairs,
    "testsgd": in_group_samples,
}
