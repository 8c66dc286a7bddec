"""The order of the inputs of a model that takes them by position. It is stated or sure, and never assumed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairlogic.data.table import Table
from fairlogic.language import statements as st
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, listing, refusal
from fairlogic.language.printer import column_name
from fairlogic.predictors.asking import Caller, differing, seeded
from fairlogic.predictors.protocol import Answers, packages_of
from fairlogic.predictors.scikit_parts import is_pipeline, wrapped_models
from fairlogic.predictors.view.columns import ColumnView

_STEMS = ("", "f", "x", "X", "V", "Column_", "column_", "feature_")
# Fewer rows do not show a column's range.
_FEWEST_ROWS = 100


def are_positions(names: Sequence[str]) -> bool:
    """Whether these names only number the columns from the first, as `f0, f1` and `x1, x2` do."""
    numbered = ([f"{stem}{start + at}" for at in range(len(names))] for stem in _STEMS for start in (0, 1))
    return bool(names) and list(names) in numbered


def unknown_order(caller: Caller, statement: st.Model, table: Table) -> list[Diagnostic]:
    """The refusal for a model that takes its inputs by position, if their order is unknown or wrong."""
    predictor = caller.predictor
    names = caller.view.names
    has_names = predictor.inputs and not are_positions(predictor.inputs)
    if has_names or predictor.is_function or len(names) < 2:
        return []
    if statement.inputs or predictor.inputs:
        return _contradictions(caller, table.whole())
    if are_positions(names) or (predictor.takes == "frame" and _reads_by_name(caller, table)):
        return []
    message = f"the model {predictor.name} does not name its inputs, so their order is not known"
    return [refusal(Code.INPUT_ORDER, message, caller.at, order_hint(names), columns=list(names))]


def _reads_by_name(caller: Caller, table: Table) -> bool:
    """Whether no other order changes the model's answers. One that checks the names may refuse the order."""
    # A model that answers by the batch may refuse a small one.
    sample = table.at(caller.trial_rows(table))
    table = table if caller.trial(sample) is None else sample

    def asked(columns: Sequence[ColumnView]) -> Answers | None:
        with seeded(0):
            return replace(caller, view=replace(caller.view, columns=columns)).trial(table)

    columns = list(caller.view.columns)
    if (first := asked(columns)) is None:
        # A model that cannot answer at all says more in its own error.
        return True
    needs_names = asked([replace(column, label=f"not {column.name}") for column in columns]) is None
    moved = map(asked, (columns[::-1], [*columns[1:], columns[0]]))
    return all(needs_names if other is None else not differing(first, other).any() for other in moved)


def _contradictions(caller: Caller, table: Table) -> list[Diagnostic]:
    """The refusal for columns that lie far from what the model saw in their places, and fit each other's."""
    columns = caller.view.columns
    centres = _centres(caller.predictor.model) if table.height >= _FEWEST_ROWS else {}
    cells = {place: columns[place].real(table).drop_nulls() for place in centres if place < len(columns)}
    numbers = {place: own.to_numpy() for place, own in cells.items() if own.dtype.is_numeric() and len(own)}

    def fits(column: int, place: int) -> bool:
        return bool(numbers[column].min() <= centres[place] <= numbers[column].max())

    misfits = [place for place in numbers if not fits(place, place)]
    if not misfits or not all(any(fits(column, place) for column in misfits) for place in misfits):
        return []
    names = [columns[place].name for place in sorted(misfits)]
    message = (
        f"the model {caller.predictor.name} was trained with the values of "
        f"{listing(map(column_name, names))} in each other's places"
    )
    hint = "put `inputs` in the order in which it was trained"
    return [refusal(Code.INPUT_ORDER, message, caller.at, hint, columns=names)]


def _centres(model: Any) -> dict[int, float]:
    """A number from the middle of each input's training values, where the model's first step shows one."""
    while is_pipeline(model) or wrapped_models(model):
        model = model.steps[0][1] if is_pipeline(model) else wrapped_models(model)[0]
    if "sklearn" not in packages_of(model) or hasattr(model, "estimators_features_"):
        return {}
    for learned in (getattr(model, name, None) for name in ("mean_", "center_", "statistics_")):
        if isinstance(learned, np.ndarray) and learned.dtype.kind == "f":
            return {place: centre for place, centre in enumerate(learned.tolist()) if np.isfinite(centre)}
    members = np.ravel(np.array(getattr(model, "estimators_", [model]), object))
    trees = [member.tree_ for member in members if hasattr(member, "tree_")]
    features = np.concatenate([np.zeros(0, int), *(tree.feature for tree in trees)])
    thresholds = np.concatenate([np.zeros(0), *(tree.threshold for tree in trees)])
    places = np.unique(features[features >= 0]).tolist()
    return {place: float(np.median(thresholds[features == place])) for place in places}


def order_hint(names: Sequence[str]) -> str:
    """How to state the order of these inputs."""
    columns = ", ".join(map(column_name, names))
    return f"put these in the order in which it was trained, after its path if any:   model inputs {columns}"
