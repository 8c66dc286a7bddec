"""The known answers: the loss that weights are learned by, and PSL's usual figures of accuracy."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from fairlogic.data.relations import Relation, Relations
from fairlogic.language.program import Program
from fairlogic.language.statements import Evaluation
from fairlogic.measures.accuracy import performance
from fairlogic.runtime.arrays import Floats, Indices

_POWERS = (1, 1.5, 2.5, 4, 7, 12, 20, 35)
_SMOOTHING = 0.01
# Sharpening must bring the squared error down to this share, or the plain error is used.
_WORTH_SHARPENING = 0.97
# The share of the loss that is the plain squared error, which keeps scores on the scale of chances.
_PLAIN = 0.1


@dataclass(frozen=True, eq=False)
class Truth:
    """The true `values` of some `variables`, and how much each counts.

    `entity` numbers, from 1, the sets of variables of which just one is true; else it is 0.
    """

    variables: Indices
    values: Floats
    importance: Floats
    entity: Indices

    @cached_property
    def is_binary(self) -> bool:
        """Whether every true value is 0 or 1."""
        return bool(np.isin(self.values, (0, 1)).all())

    def only(self, kept: Indices) -> Truth:
        """The truth at the positions `kept`."""
        return Truth(
            variables=self.variables[kept],
            values=self.values[kept],
            importance=self.importance[kept],
            entity=self.entity[kept],
        )

    def error(self, values: Floats) -> float:
        """The mean squared error of `values`, which has an entry for every variable."""
        return self._mean_square(values[self.variables] - self.values)

    def loss(self, values: Floats) -> tuple[float, Floats]:
        """The loss, and its gradient at the known variables, scaled to the size of the errors.

        MAP values are not chances: the right category may lead at 0.3. So 0/1 truth is compared with
        z^k / Σ z^k, over an entity's categories or over z and 1 - z, at the power k that fits best.
        """
        predicted = values[self.variables]
        errors = predicted - self.values
        plain_loss = self._mean_square(errors)
        if not self.is_binary:
            return plain_loss, errors

        def loss_at(power: float) -> float:
            return self._mean_square(self._chances(predicted, power) - self.values)

        power = min(_POWERS, key=loss_at)
        sharpened_loss = loss_at(power)
        if sharpened_loss > _WORTH_SHARPENING * plain_loss:
            return plain_loss, errors
        slopes = (1 - _PLAIN) * self._sharpened_slopes(predicted, power) + _PLAIN * errors
        loss = (1 - _PLAIN) * sharpened_loss + _PLAIN * plain_loss
        return loss, slopes * np.sqrt(loss / (self._mean_square(slopes) or 1))

    def _sharpened_slopes(self, predicted: Floats, power: float) -> Floats:
        """The gradient of Σ (chance - truth)² / 2 in the predicted values."""
        chances = self._chances(predicted, power)
        misses = chances - self.values
        up = predicted + _SMOOTHING
        down = 1 - predicted + _SMOOTHING
        entity_misses = np.bincount(self.entity, misses * chances)[self.entity]
        as_category = (misses - entity_misses) / up
        as_binary = misses * (1 - chances) * (1 / up + 1 / down)
        return power * chances * np.where(self.entity > 0, as_category, as_binary)

    def _chances(self, predicted: Floats, power: float) -> Floats:
        """z^k / Σ z^k, with each z kept a little away from 0."""
        up = (predicted + _SMOOTHING) ** power
        down = (1 - predicted + _SMOOTHING) ** power
        return up / np.where(self.entity > 0, np.bincount(self.entity, up)[self.entity], up + down)

    def _mean_square(self, values: Floats) -> float:
        return float((self.importance * values * values).sum() / self.importance.sum())


def evaluations(program: Program, relations: Relations, values: Floats) -> list[dict[str, Any]]:
    """The accuracy figures of each open predicate that has `truth`."""
    return [
        _evaluate(relation, program.predicates[relation.name.upper()].evaluation, values)
        for relation in relations.by_name.values()
        if relation.is_open and relation.truth.height
    ]


def with_truth(atoms: pl.DataFrame, relation: Relation) -> pl.DataFrame:
    """`atoms` with a column `truth`, null where none is listed."""
    truth = relation.truth.rename({"value": "truth"})
    return atoms.join(truth, on=relation.arguments, how="left", maintain_order="left")


def _evaluate(relation: Relation, evaluation: Evaluation, values: Floats) -> dict[str, Any]:
    atoms = with_truth(relation.atoms if evaluation.with_observed else relation.targets, relation)
    atoms = atoms.with_columns(pl.col("value").fill_null(pl.Series(values).gather(atoms["target"])))
    known = atoms.drop_nulls("truth")
    scores = known["value"].to_numpy()
    threshold = evaluation.threshold
    figures = performance(scores, scores >= threshold, known["truth"].to_numpy(), true_from=threshold)
    del figures["selection_rate"]
    categorical = _categorical_accuracy(atoms, relation, evaluation)
    return {"predicate": relation.name, "atoms": known.height, **figures, "categorical_accuracy": categorical}


def _categorical_accuracy(atoms: pl.DataFrame, relation: Relation, evaluation: Evaluation) -> float | None:
    """The share of entities whose highest-valued category is a true one.

    Unless a config asks for it, the last argument counts as a category only if no entity has two true ones.
    """
    categories = evaluation.categories or (relation.arity - 1,)
    entity = [name for position, name in enumerate(relation.arguments) if position not in categories]
    if not entity:
        return None
    is_true = pl.col("truth").fill_null(0) >= evaluation.threshold
    best = atoms.group_by(entity).agg(true=is_true.sum(), hit=is_true.get(pl.col("value").arg_max()))
    best = best.filter(pl.col("true") > 0)
    if best.is_empty() or (evaluation.categories is None and (best["true"] > 1).any()):
        return None
    return float(best["hit"].sum()) / best.height
