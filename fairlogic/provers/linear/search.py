"""Settles an obligation on a linear model by depth-first branch and bound.

In a box, an input's sum is at most the offset plus each term's most. The terms are independent, so that bound
is reached, and only a gap between separate values or a premise of several columns needs any branching.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import count
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from fairlogic.forms.base import Obligation, Proof
from fairlogic.forms.conditions import cuts_for, is_plain_test, meeting
from fairlogic.forms.linear import LinearForm
from fairlogic.language import syntax as sx
from fairlogic.language.connectives import negation_normal_form
from fairlogic.provers.linear.cells import TermRanges
from fairlogic.runtime.arrays import Flags
from fairlogic.runtime.context import RunContext

# A column and an input. The two inputs share every column but the changed ones.
Key = tuple[str, int]
Box = dict[Key, TermRanges]
# A formula in negation normal form, and the input that it is about.
_Premise = tuple[sx.Expr, int]

# The steps of a proof, as docs/verification.md has them.
_DIFFERENCE = 2
_PREMISE = 3
_FIRST_SPLIT = 4
BOXES_PER_SECOND = 2000
_MOST_UNSAFE = 8
_GRAZING = 0.01
# A term that varies by no more than this, in units of the model's slack, is not divided.
_NEGLIGIBLE = 4


@dataclass(frozen=True, eq=False)
class LinearAnswer:
    """A proof, or else boxes that hold counterexamples or are too near a tie to tell."""

    proof: Proof | None
    unsafe: Sequence[Box] = ()


class _Height(NamedTuple):
    """The range of something that a counterexample has above 0, with the step that says that it is not."""

    step: int
    least: float
    most: float


@dataclass(eq=False)
class _Node:
    """A box of the split tree, with the step that settles it."""

    box: Box
    step: int = -1
    halves: Sequence[_Node] = ()


def _in_preorder(root: _Node) -> Iterator[int]:
    pending = [root]
    while pending:
        node = pending.pop()
        yield node.step
        pending += reversed(node.halves)


class LinearSearch:
    """The search for one obligation."""

    def __init__(self, model: LinearForm, obligation: Obligation, context: RunContext) -> None:
        self._model = model
        self._obligation = obligation
        self._context = context
        formulas = [formula for formula, _ in obligation.formulas]
        self._cells = {
            term.axis.name: TermRanges.of(term, cuts_for(formulas, term.axis.name)) for term in model.terms
        }
        self._plain_test = cache(self._find_plain_test)
        # The box of the premises that test one column, and the other premises.
        self.root = root = {
            self._key(name, side): own for name, own in self._cells.items() for side in (0, 1)
        }
        self._joint: list[_Premise] = []
        for formula, side in self._obligation.formulas:
            formula = negation_normal_form(formula)
            if (test := self._plain_test(formula)) is None:
                self._joint.append((formula, side))
                continue
            key = self._key(test[0], side)
            root[key] = root[key].only(test[1][root[key].origins])

    def decide(self, most_boxes: float) -> LinearAnswer:
        """Prove or refute the obligation, looking at no more than so many boxes."""
        if not all(self.root.values()):
            return LinearAnswer({"splits": [], "steps": []})
        return self._branch(_Node(self.root), self._joint, most_boxes)

    def inputs(self, boxes: Sequence[Box], side: int) -> pl.DataFrame:
        """One input from each box, as rows that the model can be given."""
        return pl.DataFrame(
            [pl.concat([box[self._key(name, side)].example() for box in boxes]) for name in self._cells]
        )

    def _key(self, name: str, side: int) -> Key:
        return name, side * (name in self._obligation.changed)

    def _branch(self, root: _Node, premises: list[_Premise], most_boxes: float) -> LinearAnswer:
        pending = deque([root])
        unsafe = []
        splits: dict[tuple[Any, ...], int] = {}
        for looked_at in count():
            if not pending or looked_at >= most_boxes or not self._context.seconds_left:
                break
            node = pending.pop()
            box = node.box
            if (reason := self._closing_step(box, premises)) is not None:
                node.step = reason
            elif (split := self._split(box, premises)) is None:
                unsafe.append(box)
                if len(unsafe) == _MOST_UNSAFE or self._is_sure(box):
                    break
            else:
                key, left, right = split
                node.step = _FIRST_SPLIT + 2 * splits.setdefault(_written_split(key, left), len(splits))
                node.halves = [_Node(box | {key: left}), _Node(box | {key: right})]
                for half in sorted(node.halves, key=partial(self._promise, key)):
                    # A box that only grazes a tie could be divided for ever, so it waits for the others.
                    (pending.appendleft if self._share(half.box) < _GRAZING else pending.append)(half)
        if pending or unsafe:
            return LinearAnswer(None, unsafe)
        return LinearAnswer({"splits": list(map(list, splits)), "steps": list(_in_preorder(root))})

    def _heights(self, box: Box) -> Iterator[_Height]:
        """For each end of a window, the least and the most by which its input's sum is inside it."""
        model = self._model
        for side, (above, up_to) in enumerate(self._obligation.windows):
            cells = [box[self._key(name, side)] for name in self._cells]
            # The checker allows the slack once, so whatever closes here closes there.
            least = [model.offset, -2 * model.slack, *(own.least for own in cells)]
            most = [model.offset, 2 * model.slack, *(own.most for own in cells)]
            if above > -math.inf:
                yield _Height(side, math.fsum([*least, -above]), math.fsum([*most, -above]))
            if up_to < math.inf:
                # A sum at the very top of its window is inside.
                top = math.nextafter(up_to, math.inf)
                yield _Height(side, -math.fsum([*most, -top]), -math.fsum([*least, -top]))

    def excess(self, box: Box) -> _Height:
        """The least and the most by which the difference of the sums is past the gap."""
        changed = self._obligation.changed
        errors = [2 * own.error for (name, _), own in box.items() if name not in changed]
        rounding = math.fsum([4 * self._model.slack, *errors])
        most = [own for name in changed for own in (box[name, 0].most, -box[name, 1].least)]
        least = [own for name in changed for own in (box[name, 0].least, -box[name, 1].most)]
        gap = self._obligation.gap
        return _Height(_DIFFERENCE, math.fsum([*least, -gap]), math.fsum([*most, rounding, -gap]))

    def _open_heights(self, box: Box) -> list[_Height]:
        """All that a counterexample needs to be above 0."""
        return [*self._heights(box), *([self.excess(box)] if self._obligation.has_own_gap else [])]

    def _is_sure(self, box: Box) -> bool:
        return all(height.least > 0 for height in self._open_heights(box)) and self._is_in_order(box)

    def _is_in_order(self, box: Box) -> bool:
        """Whether the input that must have less of the changed column has that all over the box."""
        if (lower := self._obligation.lower) is None:
            return True
        (name,) = self._obligation.changed
        return bool(box[name, lower].highs.max() < box[name, 1 - lower].lows.min())

    def _is_out_of_order(self, box: Box) -> bool:
        if (lower := self._obligation.lower) is None:
            return False
        (name,) = self._obligation.changed
        return bool(box[name, lower].lows.min() > box[name, 1 - lower].highs.max())

    def _closing_step(self, box: Box, premises: list[_Premise]) -> int | None:
        obligation = self._obligation
        if obligation.gap >= 0 and not any(
            box[name, 0].may_exceed(box[name, 1], obligation.lower) for name in obligation.changed
        ):
            return _DIFFERENCE
        if self._is_out_of_order(box) or not all(
            self._holds(formula, side, box, "somewhere") for formula, side in premises
        ):
            return _PREMISE
        heights = [*self._heights(box), *([self.excess(box)] if obligation.gap > -math.inf else [])]
        return next((height.step for height in heights if height.most <= 0), None)

    def _share(self, box: Box) -> float:
        """Roughly how much of the box lies on the side of a counterexample."""
        shares = (
            most / (most - least) if 0 < most - least < math.inf else float(most > 0)
            for _, least, most in self._open_heights(box)
        )
        return min(shares, default=1.0)

    def _promise(self, key: Key, node: _Node) -> tuple[bool, float]:
        """More is likelier to hold a counterexample. Finite parts go first, or the search would run off."""
        cells = node.box[key]
        if key[0] in self._obligation.changed and cells.is_listed:
            # The further apart the inputs' terms are, the more sums lie between them.
            return True, -cells.least if key[1] else cells.most
        if key[0] in self._obligation.changed and self._obligation.lower is not None:
            # The inputs are moved apart, into their order.
            return not cells.is_endless, float(cells.lows[0]) * (
                -1 if key[1] == self._obligation.lower else 1
            )
        return not cells.is_endless, self._share(node.box)

    def _split(self, box: Box, premises: list[_Premise]) -> tuple[Key, TermRanges, TermRanges] | None:
        """Settle the premises, the changed values and then the term that varies most. None if none helps."""
        for formula, side in premises:
            if not self._holds(formula, side, box, "everywhere"):
                for key, flags in self._tests_in(formula, side, box):
                    if flags.any() and not flags.all():
                        return key, *box[key].halves(flags)
        if self._is_sure(box):
            return None
        obligation = self._obligation
        changed = [key for key in box if key[0] in obligation.changed]
        for key in changed:
            if len(box[key]) > 1 and (box[key].is_listed or obligation.lower is not None):
                return key, *box[key].halves()
        is_gap_open = obligation.has_own_gap and self.excess(box).least <= 0
        keys = changed if is_gap_open or not self._is_in_order(box) else list(box)
        key = max(keys, key=lambda key: box[key].spread)
        return (key, *box[key].halves()) if box[key].spread > _NEGLIGIBLE * self._model.slack else None

    def _find_plain_test(self, formula: sx.Expr) -> tuple[str, Flags] | None:
        """For a test with one answer on each cell of a column: the column, and where it is true."""
        columns = sx.columns_read(formula)
        if len(columns) != 1 or sx.contains(formula, (sx.Output, sx.DependsOn)):
            return None
        cells = self._cells[columns[0]]
        if not is_plain_test(formula, cells.term.axis):
            return None
        return columns[0], meeting(formula, cells.term.axis, cells.highs)

    def _tests_in(self, formula: sx.Expr, side: int, box: Box) -> Iterator[tuple[Key, Flags]]:
        if test := self._plain_test(formula):
            key = self._key(test[0], side)
            yield key, test[1][box[key].origins]
        elif isinstance(formula, sx.And | sx.Or):
            for operand in formula.operands:
                yield from self._tests_in(operand, side, box)

    def _holds(
        self, formula: sx.Expr, side: int, box: Box, where: Literal["somewhere", "everywhere"]
    ) -> bool:
        """Whether a formula is true in the box. A test that is not plain is taken to be."""
        if test := self._plain_test(formula):
            flags = test[1][box[self._key(test[0], side)].origins]
            return bool(flags.any() if where == "somewhere" else flags.all())
        if isinstance(formula, sx.And | sx.Or):
            answers = (self._holds(operand, side, box, where) for operand in formula.operands)
            return any(answers) if isinstance(formula, sx.Or) else all(answers)
        return formula != sx.Boolean(False)


def _written_split(key: Key, left: TermRanges) -> tuple[Any, ...]:
    """The column, the input, the left half's last number, and its listed values as bits."""
    if left.is_listed:
        return (
            *key,
            repr(-math.inf),
            f"{sum(1 << position for position in left.lows.astype(np.int64).tolist()):x}",
        )
    return *key, repr(float(left.highs[-1])), "0"
