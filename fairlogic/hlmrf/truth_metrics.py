"""Inferred atoms against their `truth`, by PSL's usual figures."""

from __future__ import annotations

from typing import Any

import polars as pl

from fairlogic.data.relations import Relation, Relations
from fairlogic.language.program import Program
from fairlogic.language.statements import Evaluation
from fairlogic.measures.accuracy import against_truth
from fairlogic.runtime.arrays import Floats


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
    figures = against_truth(known["value"].to_numpy(), known["truth"].to_numpy(), evaluation.threshold)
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
