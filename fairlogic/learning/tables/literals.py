"""Which tests of a column a rule may make, and what each costs. A test is a set of the column's bins."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fairlogic.language import syntax as sx
from fairlogic.learning.tables.binning import MOST_BINS, Bins, Codes
from fairlogic.runtime.arrays import Flags, Floats, Indices
from fairlogic.runtime.compiling import compiled_exactly, compiled_inner

# A column of a grid, and a set of its bins.
Literal = tuple[int, int]
Body = tuple[Literal, ...]

BELOW, FROM = 0, 1
# The cost of a test that may not be made.
BARRED = 1e6
# A test gives a group away if it cuts the share of the others by this much, where so many would be expected.
_GIVING_AWAY = 0.9
_FEWEST_EXPECTED = 4


@dataclass(frozen=True, eq=False)
class Column:
    """A binned source, with all that limits its tests."""

    bins: Bins
    # For each bin, the set of those that must get at least its points.
    better: Indices
    # By bin and group: the rows in the group, and the rows whose attribute is known.
    headcounts: Floats
    # By bin, BELOW or FROM, and whether the rule is for the score: the literal's roughness, or BARRED.
    # From the bin of the missing values on is `missing`, and below it is `!missing`.
    costs: Floats
    # Whether a test may be true of all values but some, which tells a missing value from the others.
    may_negate: bool

    @staticmethod
    def of(
        bins: Bins, better: Indices, groups: Sequence[Indices], is_blind: Callable[[sx.Expr], bool]
    ) -> Column:
        """`groups` has each row's group, or -1, for each attribute that no test may give away."""
        counts = [np.zeros((MOST_BINS, 0, 2))]
        for of_row in groups:
            inside = np.zeros((MOST_BINS, of_row.max() + 2))
            np.add.at(inside, (bins.codes, of_row), 1)
            inside = inside[:, :-1]
            counts.append(
                np.dstack([inside, np.broadcast_to(inside.sum(axis=1, keepdims=True), inside.shape)])
            )
        headcounts = np.hstack(counts)

        costs = np.full((MOST_BINS, 2, 2), BARRED)
        for edge, roughness in (*enumerate(bins.roughness, 1), (bins.missing, 0.0)):
            for side in (BELOW, FROM):
                members = side_of(bins.missing, edge, side)
                if is_blind(bins.formula(members)) and not gives_away(headcounts, members):
                    costs[edge, side, 0] = roughness if is_monotone(better, ~members) else BARRED
                    costs[edge, side, 1] = roughness if is_monotone(better, members) else BARRED
        return Column(bins, better, headcounts, costs, may_negate=is_blind(sx.missing(bins.source.name)))


class Grid(NamedTuple):
    """Some columns, as arrays for the kernels. All are by column first, but `codes`, which is by row."""

    codes: Codes
    by_column: Codes
    missing: Indices
    is_ordered: Flags
    may_negate: Flags
    better: Indices
    headcounts: Floats
    costs: Floats

    @staticmethod
    def of(columns: Sequence[Column], rows: Indices) -> Grid:
        """The grid of these rows."""
        by_column = np.array([column.bins.codes[rows] for column in columns])
        return Grid(
            codes=np.ascontiguousarray(by_column.T),
            by_column=by_column,
            missing=np.array([column.bins.missing for column in columns]),
            is_ordered=np.array([column.bins.source.is_ordered for column in columns]),
            may_negate=np.array([column.may_negate for column in columns]),
            better=np.array([column.better for column in columns]),
            headcounts=np.array([column.headcounts for column in columns]),
            costs=np.array([column.costs for column in columns]),
        )

    def fires(self, body: Body) -> Flags:
        """The rows in which all these literals are true."""
        holds = [members >> self.by_column[column].astype(np.int64) & 1 for column, members in body]
        return np.asarray(np.all(holds, axis=0))


@compiled_exactly
def side_of(missing: int, edge: int, side: int) -> int:
    """The set of the bins BELOW an edge, or FROM it on."""
    below = (1 << edge) - 1
    if side == BELOW:
        return below
    return 1 << missing if edge == missing else ((1 << missing) - 1) & ~below


@compiled_exactly
def is_monotone(better: Indices, favoured: int) -> bool:
    """Whether every bin that is better than a favoured one is favoured too."""
    needed = 0
    for code in range(len(better)):
        needed |= better[code] * (favoured >> code & 1)
    return not needed & ~favoured


@compiled_exactly
def gives_away(headcounts: Floats, members: int) -> bool:
    """Whether the rows in these bins, or the other rows, are nearly all of one group.

    A set of rare values can reveal a group although none of them does so beyond chance.
    """
    for group in range(headcounts.shape[1]):
        own = known = all_own = all_known = 0.0
        for code in range(len(headcounts)):
            is_member = members >> code & 1
            own += is_member * headcounts[code, group, 0]
            known += is_member * headcounts[code, group, 1]
            all_own += headcounts[code, group, 0]
            all_known += headcounts[code, group, 1]
        others_overall = 1 - all_own / max(1.0, all_known)
        if _is_pure(own, known, others_overall) or _is_pure(all_own - own, all_known - known, others_overall):
            return True
    return False


@compiled_inner
def _is_pure(own: float, rows: float, others_overall: float) -> bool:
    expected = others_overall * rows
    return expected >= _FEWEST_EXPECTED and rows - own <= (1 - _GIVING_AWAY) * expected
