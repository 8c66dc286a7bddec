"""What was observed of the label at each total of a card."""

from __future__ import annotations

import numpy as np

from fairlogic.constraints.effects import numbers_in
from fairlogic.export.points import Card, Outcome
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import InputError
from fairlogic.loading.loaded_policy import LoadedPolicy


def outcomes_by_total(card: Card, loaded: LoadedPolicy) -> list[Outcome]:
    """One for each total that a labelled row has, lowest first. None if the rows have no label."""
    rows = loaded.rows
    try:
        labels = numbers_in(rows.table, loaded.number(sx.Name("label")))
    except InputError:
        return []
    weights = rows.weights()
    is_known = ~np.isnan(labels) & (weights > 0)
    points = (own * (numbers_in(rows.table, test) == 1) for test, own in card.lines)
    totals, place = np.unique(sum(points, np.zeros(len(labels), np.int64))[is_known], return_inverse=True)
    rates = np.bincount(place, (weights * labels)[is_known]) / np.bincount(place, weights[is_known])
    return list(map(Outcome, totals.tolist(), np.bincount(place).tolist(), rates.tolist()))
