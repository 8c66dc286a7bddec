"""Finds the numeric codes that a model's trees tell from all those that the rows have."""

from __future__ import annotations

import numpy as np

from fairlogic.data.table import Table
from fairlogic.forms.base import Unreadable
from fairlogic.language.families import MOST_CODES
from fairlogic.predictors.asking import Caller
from fairlogic.predictors.reading.parts import Trees, parts_of
from fairlogic.predictors.reading.preparation import Preparation
from fairlogic.predictors.view.cells import tidy_cells
from fairlogic.runtime.arrays import Floats

# How far from a multiple of a half the rounding to 32 bits may move a split between two codes.
_ROUNDING = 1e-6
# The splits on either side of a code: halfway to its neighbours or, in XGBoost, at the higher of each two.
_AROUND = ((-0.5, 0.5), (0, 1))


def absent_codes(caller: Caller, table: Table, name: str) -> list[int]:
    """One code for each stretch that the trees split off, if the input has a few codes and none of those."""
    if caller.predictor.is_network:
        return []
    cells = tidy_cells(table, name)
    if not cells.dtype.is_numeric() or not 1 < cells.drop_nulls().n_unique() <= MOST_CODES:
        return []
    seen = cells.drop_nulls().unique().to_numpy()
    if (seen % 1 != 0).any():
        return []
    try:
        cuts = _cuts(caller, table, name)
    except Unreadable:
        return []
    # Other splits are drawn at random, or part the blanks from the rest.
    cuts = cuts[np.isclose(cuts, np.round(cuts * 2) / 2, _ROUNDING, _ROUNDING)]
    tops = np.unique(np.floor(cuts))
    lacking = np.setdiff1d(np.arange(len(tops) + 1), np.searchsorted(tops, seen)) if len(tops) else ()
    codes = [int(tops[stretch - 1] + 1 if stretch else tops[0]) for stretch in lacking]
    return [code for code in codes if _is_a_code(code, seen, cuts, cells.has_nulls())]


def _is_a_code(code: int, seen: Floats, cuts: Floats, has_blanks: bool) -> bool:
    if code < seen.min():
        # A low number may be what an imputer puts for a blank.
        return not has_blanks
    # Splits between distant codes fall at several places in the gap.
    is_enclosed = any(all(np.isclose(cuts, code + side).any() for side in sides) for sides in _AROUND)
    return code > seen.max() or is_enclosed


def _cuts(caller: Caller, table: Table, name: str) -> Floats:
    """The numbers up to which a split sends the input left. Raises `Unreadable`."""
    cuts = [np.zeros(0)]
    for member in parts_of(caller.predictor).members:
        if not isinstance(core := member.core, Trees):
            continue
        features = Preparation(caller, member.steps, core.coded, table.sliced(0, 10)).features
        for index, feature in enumerate(features):
            if feature.column == name and feature.follows_maps:
                thresholds = [
                    tree.threshold[node]
                    for tree in core.trees
                    for node in np.flatnonzero(tree.feature == index).tolist()
                    if node not in tree.categories
                ]
                cuts.append(feature.last_at_most(np.unique(thresholds), core.cast))
    found = np.concatenate(cuts)
    return found[np.abs(found) < 1 / _ROUNDING]
