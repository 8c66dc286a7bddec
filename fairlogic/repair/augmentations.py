"""What each method of `repair` adds to the training rows, round by round.

An augmentation takes the task, the rows to add to, and a function that gives the best model so far.
It yields one training set after another.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from fairlogic.evaluation.dependence import Probe
from fairlogic.individuals.dependence import dependence
from fairlogic.individuals.prober import SearchLimits
from fairlogic.individuals.questions import Question
from fairlogic.individuals.searching import run_search
from fairlogic.repair.task import RepairTask, TrainingSet
from fairlogic.repair.testsgd import in_group_samples
from fairlogic.results.repair import Standing
from fairlogic.runtime.context import RunContext

_COPIES = 4
_ROUNDS = 4
_SEARCH_QUERIES = 1_000_000

Best = Callable[[], Standing]


@dataclass(frozen=True)
class Augmentation:
    """A method of `repair` that adds rows."""

    training_sets: Callable[[RepairTask, TrainingSet, Best], Iterator[TrainingSet]]
    # How many rounds in a row may bring nothing.
    patience: int
    # How often it starts again, as long as it helps.
    passes: int = 1
    # Whether its rows go on top of those that made the best model so far.
    is_cumulative: bool = False
    # Whether it aims at a gap between groups, which the few rows that choose measure badly.
    is_about_groups: bool = False


def _question(task: RepairTask, standing: Standing) -> tuple[Question, pl.DataFrame]:
    """Whether a model depends on the sensitive attributes, and the training rows to ask it of."""
    assert task.probe is not None
    return Probe.of(task.probe.node, task.under(standing.model, task.training)).question()


def counterfactual_copies(task: RepairTask, training_set: TrainingSet, best: Best) -> Iterator[TrainingSet]:
    """Each row again with other sensitive values and its own label. Later rounds repeat the cases left."""
    question, real = _question(task, best())
    whole = training_set + _copies(training_set, real, question, task.rng)
    for _ in range(_ROUNDS):
        yield whole
        latest, _ = _question(task, best())
        cases = np.flatnonzero(dependence(latest, real, RunContext()).holds)
        if not len(cases):
            return
        whole += training_set.at(cases) + _copies(training_set.at(cases), real[cases], question, task.rng)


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


def aequitas_inputs(task: RepairTask, training_set: TrainingSet, best: Best) -> Iterator[TrainingSet]:
    """The paper's loop: round i adds from 2^(i-2) to 2^(i-1) percent of the training rows."""
    inputs = _discriminatory_inputs(task, training_set, best(), "aequitas")
    rng = task.rng
    for power in range(7):
        count = round(rng.uniform(2**power, min(100, 2 ** (power + 1))) / 100 * training_set.rows.height)
        yield training_set + inputs.at(rng.permutation(inputs.rows.height)[:count])
        if count >= inputs.rows.height // 2:
            return


def maft_pairs(task: RepairTask, training_set: TrainingSet, best: Best) -> Iterator[TrainingSet]:
    """Both inputs of each pair, with one label: 5% of the pairs found, and then more."""
    inputs = _discriminatory_inputs(task, training_set, best(), "maft")
    pairs = inputs.rows.height // 2
    order = task.rng.permutation(pairs)
    for share in (0.05, 0.2, 1):
        chosen = order[: min(int(np.ceil(share * pairs)), training_set.rows.height)]
        yield training_set + inputs.at(np.concatenate([chosen, chosen + pairs]))


def _discriminatory_inputs(
    task: RepairTask, training_set: TrainingSet, standing: Standing, method: str
) -> TrainingSet:
    """The first inputs of all pairs and then the second, labelled by three classifiers' majority."""
    from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, VotingClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    question, real = _question(task, standing)
    seed = int(task.rng.integers(2**31))
    space = question.space
    width = len(space.names)
    limits = SearchLimits(min(_SEARCH_QUERIES, 500 * real.height), context=task.loaded.context.untimed())
    pairs = run_search(question, method, space.nearest(real, task.rng), limits, seed).pairs_found.sample()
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


AUGMENTATIONS = {
    "copies": Augmentation(counterfactual_copies, patience=1),
    "aequitas": Augmentation(aequitas_inputs, patience=2),
    "maft": Augmentation(maft_pairs, patience=2),
    # Its first rounds are too small to show. Once it has helped one group, another may be the worst.
    "testsgd": Augmentation(
        in_group_samples, patience=20, passes=4, is_cumulative=True, is_about_groups=True
    ),
}
