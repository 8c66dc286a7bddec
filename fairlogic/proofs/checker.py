"""Accepts a proof only if every box of its split tree is closed by the bound that it names, in integers.

Each axis is cut at every number that the model or the obligation mentions, and each cell is stood for by
its highest value. A set of cells is an integer with a bit for each. A split only ever divides such a set,
so nothing that a proof says can make this checker skip an input.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import polars as pl

from fairlogic.data.sources import TableSource
from fairlogic.data.table import Table
from fairlogic.language import syntax as sx
from fairlogic.predictors.ensembles.neutral import Axis, Ensemble, Obligation
from fairlogic.runtime.arrays import Flags, Indices

# A box names the cells that it has on each (column, input) that it narrows. Unchanged columns are input 0's.
Key = tuple[str, int]
Box = dict[Key, int]
_MOST_ALTERNATIVES, _MOST_PAIRS = 1000, 30_000_000


class Rejected(Exception):
    """Why a proof does not hold."""


def _as_set(flags: Any) -> int:
    return int.from_bytes(np.packbits(np.asarray(flags, bool), bitorder="little").tobytes(), "little")


class _Cells:
    """First the plain numbers in order, then the special cells: listed values, zeros, and missing."""

    def __init__(self, axis: Axis, mentioned: Sequence[float]) -> None:
        self.axis, self.plain, self.zeros = axis, np.zeros(0), np.zeros(0)
        self.values = axis.values
        if axis.values is None:
            ends = (
                math.floor(x) if axis.is_whole else x
                for x in (*mentioned, *(axis.zero or ()))
                if math.isfinite(x)
            )
            tops = np.array(sorted({x for x in ends if axis.low <= x < axis.high} | {axis.high}), float)
            is_zero = np.array([axis.zero is not None and axis.zero[0] < top <= axis.zero[1] for top in tops])
            self.plain, self.zeros = tops[~is_zero], tops[is_zero]
            self.values = pl.Series(
                [*self.plain, *self.zeros, *[None] * axis.may_be_missing], dtype=pl.Float64
            )
        assert self.values is not None
        self.everything = (1 << len(self.values)) - 1

    def up_to(self, number: float, special: int) -> int:
        return (1 << int(np.searchsorted(self.plain, number, side="right"))) - 1 | special << len(self.plain)

    def sent_left(self, model: Ensemble, node: int) -> int:
        if self.axis.values is not None:
            return _as_set(model.members[node])
        zeros = [
            model.missing_left[node] if model.zero_is_missing[node] else top <= model.cut[node]
            for top in self.zeros
        ]
        return self.up_to(model.cut[node], _as_set([*zeros, model.missing_left[node]]))


class _Sum:
    """Boxes with values.

    In a region, it is at most `base` plus the highest value of each group that meets it.
    """

    def __init__(
        self, groups: Indices, values: Indices, sets: Mapping[Key, tuple[list[int], Indices]], base: int
    ) -> None:
        order = np.lexsort((-values, groups))
        self.groups, self.values, self.base, self.count = (
            groups[order],
            values[order],
            base,
            len(np.unique(groups)),
        )
        self.sets = {key: (distinct, which[order]) for key, (distinct, which) in sets.items()}
        self._meeting = cache(lambda key, cells: np.array([bool(own & cells) for own in self.sets[key][0]]))

    def narrowed(self, rows: Indices, key: Key, cells: int) -> Indices:
        return rows[self._meeting(key, cells)[self.sets[key][1][rows]]] if key in self.sets else rows

    def highest(self, rows: Indices) -> Indices | None:
        """None if some group has no box left."""
        groups = self.groups[rows]
        best = self.values[rows[:1].tolist() + rows[1:][groups[1:] != groups[:-1]].tolist()]
        return best if len(best) == self.count else None


class Checker:
    """For one model and the obligations that differ only in their premise. Raises `Rejected`."""

    def __init__(self, model: Ensemble, obligations: Sequence[Obligation]) -> None:
        self._model, self._changed = model, obligations[0].changed
        formulas = [formula for found in obligations for formula in (found.premise, *found.assumptions)]
        mentioned: dict[str, list[float]] = {
            axis.name: model.cut[model.axis == i].tolist() for i, axis in enumerate(model.axes)
        }
        for test in (
            part for formula in formulas for part in sx.walk(formula) if len(sx.columns_read(part)) == 1
        ):
            for number in (float(part.value) for part in sx.children(test) if isinstance(part, sx.Number)):
                mentioned[sx.columns_read(test)[0]] += [number, math.nextafter(number, -math.inf)]
        self._cells = {axis.name: _Cells(axis, mentioned[axis.name]) for axis in model.axes}
        size = len(model.roots) * float(np.abs(model.value).max() + model.slack.max()) + model.error + 1
        self._scale = 2.0 ** (60 - math.frexp(size)[1])
        self._leaves = [
            (tree, *leaf) for tree, root in enumerate(model.roots.tolist()) for leaf in self._leaves_of(root)
        ]
        self._trees, self._nodes = (np.array([leaf[part] for leaf in self._leaves]) for part in (0, 1))

    def check(self, obligation: Obligation, proof: Any) -> None:
        inputs = [0, 1] if obligation.forbidden is None else [1 - obligation.forbidden]
        is_one_sided = bool(set(self._changed) & set(sx.columns_read(obligation.premise)))
        try:
            for own, tree in zip(inputs[: 1 + is_one_sided], proof["trees"], strict=True):
                premises = [self._alternatives(part, True, own) for part in sx.conjuncts(obligation.premise)]
                premises += [
                    self._alternatives(part, True, each) for part in obligation.assumptions for each in inputs
                ]
                self._check_tree(tree, premises, inputs)
        except (LookupError, TypeError, ValueError, OverflowError) as failure:
            raise Rejected(f"it is not well formed: {failure!r}") from None

    def _check_tree(self, tree: Any, premises: list[list[Box]], inputs: list[int]) -> None:
        root: Box | None = {}
        for (only,) in (found for found in premises if len(found) == 1):
            root = root if root is None else self._both(root, only)
        if root is None or [] in premises:
            return
        splits = [
            (self._key(name, own), self._cells[name].up_to(float(top), int(special, 16)))
            for name, own, top, special in tree["splits"]
        ]
        # Each region keeps the rows of the sums that it has been asked about, or where to inherit them from.
        pending: list[tuple[Box, Any, Key | None, dict[int, Indices]]] = [(root, None, None, {})]
        for step in tree["steps"]:
            region = pending.pop()
            if type(step) is not int or step < 0:
                raise Rejected(f"{step!r} is no step")
            if step >= 4:
                key, left = splits[(step - 4) // 2]
                cells = region[0].get(key, self._cells[key[0]].everything)
                halves = [cells & left, cells & ~left] if step % 2 else [cells & ~left, cells & left]
                pending += [({**region[0], key: half}, region, key, {}) for half in halves]
            elif all(region[0].values()) and not self._is_closed(step, region, premises, inputs):
                raise Rejected("a bound that it names does not hold")
        if pending:
            raise Rejected("it leaves some inputs out")

    def _is_closed(self, reason: int, region: Any, premises: list[list[Box]], inputs: list[int]) -> bool:
        if reason == 3:
            return any(all(self._both(region[0], box) is None for box in boxes) for boxes in premises)
        if not (reason in inputs or len(inputs) == 2):
            return False
        total = self._differences if reason == 2 else self._sums[reason]
        chain = [region]
        while reason not in chain[-1][3] and chain[-1][1] is not None:
            chain.append(chain[-1][1])
        rows = chain[-1][3].get(reason, np.zeros(0, np.int64))
        for box, parent, key, known in reversed(chain):
            if reason not in known:
                rows = np.arange(len(total.values)) if parent is None else rows
                for each in box if parent is None else [key]:
                    rows = total.narrowed(rows, each, box[each])
                known[reason] = rows
        best = total.highest(rows)
        return best is None or int(best.sum()) + total.base <= 0 or (reason == 2 and int(best.max()) <= 0)

    def _key(self, name: str, own: int) -> Key:
        return name, int(bool(own) and name in self._changed)

    @staticmethod
    def _both(first: Box, second: Box) -> Box | None:
        box = {**first, **{key: cells & first.get(key, cells) for key, cells in second.items()}}
        return box if all(box.values()) else None

    def _alternatives(self, formula: sx.Expr, truth: bool, own: int) -> list[Box]:
        """Boxes that hold every input for which the formula has this truth."""
        names, parts = sx.columns_read(formula), list(sx.walk(formula))
        if len(names) == 1 and not any(isinstance(part, sx.Output | sx.DependsOn) for part in parts):
            cells = self._cells[names[0]]
            computed = [
                p
                for p in parts
                if isinstance(p, sx.Arithmetic | sx.Call) and not sx.is_call(p, "missing", "default")
            ]
            if cells.axis.values is not None or not computed:
                answers = (
                    Table(TableSource(pl.DataFrame({names[0]: cells.values})))
                    .evaluate(formula)
                    .cast(pl.Boolean)
                )
                found = _as_set((answers == truth).fill_null(False).to_numpy())
                return [{self._key(names[0], own): found}] if found else []
        match formula:
            case sx.Boolean(value):
                return [{}] if value == truth else []
            case sx.Not(operand):
                return self._alternatives(operand, not truth, own)
            case sx.Implies(body, head):
                return self._alternatives(sx.Or((sx.Not(body), head)), truth, own)
            case sx.And(operands) | sx.Or(operands) if isinstance(formula, sx.Or) == truth:
                return [box for operand in operands for box in self._alternatives(operand, truth, own)]
            case sx.And(operands) | sx.Or(operands):
                boxes: list[Box] = [{}]
                for others in (self._alternatives(operand, truth, own) for operand in operands):
                    if len(boxes) * len(others) <= _MOST_ALTERNATIVES:
                        boxes = [
                            box
                            for one in boxes
                            for other in others
                            if (box := self._both(one, other)) is not None
                        ]
                return boxes
        return [{}]

    def _leaves_of(self, root: int) -> Iterator[tuple[int, dict[str, int]]]:
        model, pending = self._model, [(root, dict[str, int]())]
        while pending:
            node, box = pending.pop()
            if model.axis[node] < 0:
                yield node, box
                continue
            name = model.axes[model.axis[node]].name
            cells, left = (
                box.get(name, self._cells[name].everything),
                self._cells[name].sent_left(model, node),
            )
            children = (model.left[node], cells & left), (model.right[node], cells & ~left)
            pending += [(int(child), {**box, name: part}) for child, part in children if part]

    def _above(self, values: Any) -> Indices:
        """Exact, since the scale is a power of two."""
        return np.asarray(np.ceil(values * self._scale), np.int64)

    @cached_property
    def _sets(self) -> dict[str, tuple[list[int], Indices]]:
        """For each column: the distinct sets that leaves have on it, and each leaf's."""
        found = {}
        for name, cells in self._cells.items():
            numbers: dict[int, int] = {}
            which = [
                numbers.setdefault(box.get(name, cells.everything), len(numbers))
                for _, _, box in self._leaves
            ]
            found[name] = list(numbers), np.array(which)
        return found

    @cached_property
    def _sums(self) -> list[_Sum]:
        """Input 0 has the second class only if its sum is above 0; input 1 the first only if its is not."""
        value, slack = self._model.value[self._nodes], self._above(self._model.slack[self._nodes])
        sets = [{self._key(name, own): found for name, found in self._sets.items()} for own in (0, 1)]
        return [
            _Sum(self._trees, self._above(sign * value) + slack, sets[own], own)
            for own, sign in enumerate((1, -1))
        ]

    @cached_property
    def _differences(self) -> _Sum:
        """Input 0's leaf less input 1's, for a tree's pairs of leaves that agree on the other columns."""
        model, pairs = self._model, list[Indices]()
        reads_changed: Flags = np.array(
            [any(name in box for name in self._changed) for _, _, box in self._leaves]
        )
        for tree in range(len(model.roots)):
            leaves = np.flatnonzero(reads_changed & (self._trees == tree))
            if len(leaves) ** 2 + sum(own.shape[1] for own in pairs) > _MOST_PAIRS:
                raise Rejected("it compares more leaves than can be checked")
            agree = np.ones((len(leaves), len(leaves)), bool)
            for distinct, which in (found for name, found in self._sets.items() if name not in self._changed):
                used, place = np.unique(which[leaves], return_inverse=True)
                own = np.array([distinct[number] for number in used], object)
                agree &= (own[:, None] & own).astype(bool)[place[:, None], place]
            pairs.append(leaves[np.array(np.nonzero(agree))])
        first, second = np.hstack([*pairs, np.tile(np.flatnonzero(~reads_changed), (2, 1))])
        sets: dict[Key, tuple[list[int], Indices]] = {}
        for name, (distinct, which) in self._sets.items():
            if name in self._changed:
                sets |= {(name, 0): (distinct, which[first]), (name, 1): (distinct, which[second])}
                continue
            used, place = np.unique(which[first] * len(distinct) + which[second], return_inverse=True)
            sets[name, 0] = (
                [distinct[n // len(distinct)] & distinct[n % len(distinct)] for n in used.tolist()],
                place,
            )
        one, other = self._nodes[first], self._nodes[second]
        values = self._above(model.value[one]) + self._above(-model.value[other]) + (model.error > 0)
        values[model.likeness[one] == model.likeness[other]] = 0
        return _Sum(self._trees[first], values, sets, int(self._above(2 * model.error)))
