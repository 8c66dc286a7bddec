"""Writes a measure of a group onto a tape, from its term for a stand-in group."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from fairlogic.language import syntax as sx
from fairlogic.language.lines import Bound
from fairlogic.measures.aggregates import AGGREGATES
from fairlogic.measures.groups import Group
from fairlogic.measures.intervals import simultaneous_intervals
from fairlogic.measures.needs import is_formula, known
from fairlogic.measures.operators import OPERATORS
from fairlogic.measures.spans import Spans
from fairlogic.measures.subgroup_queries import SubgroupQuery
from fairlogic.measures.terms import Constant, Leaf, Operation, Term, leaves
from fairlogic.runtime.arrays import Floats
from fairlogic.subgroups import tapes as tp
from fairlogic.subgroups.space import Space

_FOLDS = {
    **dict.fromkeys(["+", "sum", "mean"], tp.ADD),
    **{"-": tp.SUBTRACT, "*": tp.MULTIPLY, "/": tp.DIVIDE, "min": tp.MIN, "max": tp.MAX},
}

Band = tuple[int, int]


def is_made_of_sums(node: sx.Node, variable: str) -> bool:
    """False where the group enters by a median, or decides what another `for` ranges over."""

    def reads_group(part: sx.Node) -> bool:
        own_peers = sx.Peers(sx.GroupVariable(variable))
        return variable in sx.free_groups(sx.substitute(part, {own_peers: sx.TRUE}))

    for part in sx.walk(node):
        if (
            isinstance(part, sx.Measure)
            and not AGGREGATES[part.function].is_made_of_sums
            and reads_group(part)
        ):
            return False
        operator = OPERATORS.get(part.function) if isinstance(part, sx.Call) else None
        if operator and not operator.is_arithmetic and reads_group(part):
            return False
        if isinstance(part, sx.Comprehension):
            is_searched = sx.contains(part.loop, (sx.Subgroups, sx.Peers))
            if any(map(reads_group, [part.loop, part.condition or sx.TRUE, *[part.body] * is_searched])):
                return False
    return True


@dataclass(frozen=True, eq=False)
class _Reading:
    """A leaf is low + width·hits / (hits + misses) or, for a count, the hits."""

    hits: int
    misses: int
    floor: int
    low: float
    width: float


class Lowering:
    def __init__(self, query: SubgroupQuery, space: Space) -> None:
        self._query, self._space, self.tape = query, space, tp.Tape(space.mass)
        everywhere = np.ones(len(space.mass), bool)
        self._sides = {
            tp.INSIDE: Group(sx.TRUE, sx.TRUE, lambda: (everywhere, everywhere)),
            tp.OUTSIDE: Group(sx.TRUE, sx.TRUE, lambda: (~everywhere, everywhere)),
        }
        self._undecided = Group(sx.TRUE, sx.TRUE, lambda: (~everywhere, ~everywhere))
        self._readings: dict[Leaf, _Reading] = {}
        # The steps at whose 0 the measure is undefined.
        self.divisors: dict[int, None] = {}
        # For the cells that a mean is taken over: the sides of the group on which it is taken.
        self.populations: dict[bytes, set[int]] = {}
        self.admits = self._truth(query.condition or sx.TRUE)
        self._term = self._written_out(query.measure)
        self.value = self._value(self._term)

    def objective(self, score: int) -> tp.Objective:
        return self.tape.objective(score, self.admits)

    def excess(self, band: Band, bounds: tuple[Bound, ...]) -> int:
        """By how much the worst value from `band` breaks the bounds; below 0 if it meets them."""
        tape, excesses = self.tape, []
        for bound in bounds:
            over, under = (
                tape.scaled(band[1], 1, -float(bound.value)),
                tape.scaled(band[0], -1, float(bound.value)),
            )
            either = tape.apply(tp.MIN if bound.operator == "!=" else tp.MAX, over, under)
            excesses.append({"<": over, ">": under}.get(bound.operator[0], either))
        return tape.fold(tp.MAX, *excesses)

    def evidence(self) -> int:
        """In proportion to the measure over its standard error, if it is a gap."""
        tape, mass = self.tape, self._space.mass
        sizes = tape.apply(tp.MULTIPLY, tape.total(tp.INSIDE, mass), tape.total(tp.OUTSIDE, mass))
        return tape.apply(tp.MULTIPLY, tape.apply(tp.ABS, self.value), tape.apply(tp.ROOT, sizes))

    def band(self, alpha: float) -> Band:
        """Ends that enclose the group's interval at this error rate."""
        return self._band(self._term, math.log(8 * max(1, len(self._readings)) / alpha))

    @property
    def is_open(self) -> bool:
        """Whether unknown outcomes can move the measure."""
        return any(leaf.is_open or leaf.ends for leaf in leaves(self._term))

    def possible(self) -> Band:
        """The lowest and the highest value that unknown outcomes could give the measure."""
        return self._band(self._term, None) if self.is_open else (self.value, self.value)

    def _written_out(self, node: sx.Expr) -> Term:
        return self._query.term(node, self._sides[tp.INSIDE])

    def _varies(self, leaf: Leaf) -> bool:
        return self._query.variable in sx.free_groups(leaf.measure)

    def _value(self, term: Term) -> int:
        tape = self.tape
        if isinstance(term, Leaf) and self._varies(term):
            read = self._reading(term)
            if term.measure.function == "count":
                return read.hits
            return tape.scaled(tape.apply(tp.MEAN, read.hits, read.misses, read.floor), read.width, read.low)
        if not isinstance(term, Operation) or not term.operands:
            return tape.constant(math.nan if term.value is None else float(term.value))
        operands = list(map(self._value, term.operands))
        if term.operator == "abs":
            return tape.apply(tp.ABS, *operands)
        if term.operator == "/":
            self.divisors[operands[1]] = None
        total = tape.fold(_FOLDS[term.operator], *operands)
        return tape.scaled(total, 1 / len(operands) if term.operator == "mean" else 1)

    def _reading(self, leaf: Leaf) -> _Reading:
        if leaf not in self._readings:
            tape, mass, measure = self.tape, self._space.mass, leaf.measure
            low, width = 0.0, 1.0
            if measure.function == "mean" and not is_formula(measure.of):
                low, high = self._query.cells.cube.layout.numbers[measure.of].scale.possible
                width = (high - low) or 1.0
            sides = {side: self._channels(leaf, group, low, width) for side, group in self._sides.items()}
            hits = tape.fold(tp.ADD, *(tape.total(side, hit) for side, (hit, _) in sides.items()))
            misses = tape.fold(tp.ADD, *(tape.total(side, size - hit) for side, (hit, size) in sides.items()))
            if any((axis.level < 0).any() for axis in self._space.axes):
                hit, size = self._channels(leaf, self._undecided, low, width)
                hits = tape.fold(tp.ADD, hits, self._on_neither_side(hit))
                misses = tape.fold(tp.ADD, misses, self._on_neither_side(size - hit))
            floors, is_sure = [tape.constant(0)], False
            for side, (_, size) in sides.items():
                if size.any():
                    floors.append(tape.scaled(tape.total(side, mass - size), -1, self._space.least))
                    self.populations.setdefault((size > 0).tobytes(), set()).add(side)
                    is_sure |= np.array_equal(size, mass)
            if measure.function == "mean" and not is_sure:
                self.divisors[tape.fold(tp.ADD, hits, misses)] = None
            self._readings[leaf] = _Reading(hits, misses, tape.fold(tp.ADD, *floors), low, width)
        return self._readings[leaf]

    def _on_neither_side(self, channel: Floats) -> int:
        """A sum over the cells of unknown membership. `share(g & x)` counts those where `x` is false."""
        tape = self.tape
        if not channel.any():
            return tape.constant(0)
        placed = tape.apply(tp.ADD, tape.total(tp.INSIDE, channel), tape.total(tp.OUTSIDE, channel))
        return tape.apply(tp.MAX, tape.constant(0), tape.scaled(placed, -1, channel.sum()))

    def _channels(self, leaf: Leaf, side: Group, low: float, width: float) -> tuple[Floats, Floats]:
        """What each cell adds to the hits and to the size, if it is on this side of the group."""
        cells, measure, mass = self._query.cells, leaf.measure, self._space.mass
        groups = {**leaf.groups, self._query.variable: side}
        given = cells.truth(measure.given, groups)[0]
        if measure.function == "count" or is_formula(measure.of):
            holds, is_known = cells.truth(measure.of, groups)
            return mass * (given & holds), mass * (given & is_known)
        size = mass * (given & cells.truth(known(measure.of), groups)[0])
        return np.clip((cells.cube.sums(measure.of) - low * mass) / width, 0, size), size

    def _truth(self, node: sx.Expr) -> int:
        tape = self.tape
        match node:
            case sx.Not(operand):
                return tape.scaled(self._truth(operand), -1, 1)
            case sx.Implies(body, head):
                return self._truth(sx.Or((sx.Not(body), head)))
            case sx.And(operands) | sx.Or(operands):
                return tape.fold(tp.MIN if isinstance(node, sx.And) else tp.MAX, *map(self._truth, operands))
            case sx.Compare((left, right), (sign,)):
                gap = tape.apply(tp.SUBTRACT, *(self._value(self._written_out(x)) for x in (left, right)))
                gap = tape.apply(tp.ABS, gap) if sign in ("==", "!=") else gap
                slack = tp.TIE if sign in ("<=", ">=", "==") else -tp.TIE
                return tape.apply(tp.SIGN, tape.scaled(gap, -1 if sign[0] in "<=" else 1, slack))
        return tape.constant(node != sx.Boolean(False))

    def _band(self, term: Term, log_odds: float | None) -> Band:
        """Without `log_odds`, the band allows for unknown outcomes alone, and not for chance."""
        tape = self.tape
        if isinstance(term, Constant) or (isinstance(term, Operation) and not term.operands):
            return self._value(term), self._value(term)
        if isinstance(term, Leaf) and term.ends and self._varies(term):
            return self._band(term.ends[0], log_odds)[0], self._band(term.ends[1], log_odds)[1]
        if isinstance(term, Leaf) and log_odds is not None:
            return self._leaf_band(term, log_odds)
        if isinstance(term, Leaf) and self._varies(term):
            return self._value(term), self._value(term)
        if isinstance(term, Leaf):
            least, most = Spans().of(term)
            return tape.constant(least), tape.constant(most)
        lows, highs = zip(*(self._band(operand, log_odds) for operand in term.operands), strict=True)
        if term.operator == "-":
            return tape.apply(tp.SUBTRACT, lows[0], highs[1]), tape.apply(tp.SUBTRACT, highs[0], lows[1])
        if term.operator == "abs":
            low = tape.fold(tp.MAX, tape.constant(0), lows[0], tape.scaled(highs[0], -1))
            return low, tape.apply(tp.MAX, highs[0], tape.scaled(lows[0], -1))
        operator = _FOLDS[term.operator]
        if term.operator in ("*", "/"):
            corners = [tape.apply(operator, a, b) for a in (lows[0], highs[0]) for b in (lows[1], highs[1])]
            wall = tape.apply(tp.MULTIPLY, lows[1], highs[1]) if term.operator == "/" else tape.constant(1)
            low = tape.apply(tp.WALL, wall, tape.scaled(tape.fold(tp.MIN, *corners), -1))
            return tape.scaled(low, -1), tape.apply(tp.WALL, wall, tape.fold(tp.MAX, *corners))
        share = 1 / len(lows) if term.operator == "mean" else 1
        return tape.scaled(tape.fold(operator, *lows), share), tape.scaled(tape.fold(operator, *highs), share)

    def _leaf_band(self, leaf: Leaf, log_odds: float) -> Band:
        """Bernstein's bound, which is wider than Clopper and Pearson's. With r = log_odds / size,

        |p - share| <= 4r/3 + sqrt((4r/3)² + 2r·share·(1 - share))
        """
        tape, value = self.tape, self._value(leaf)
        if not self._varies(leaf):
            ((low, high),) = simultaneous_intervals([leaf], 8 * math.exp(-log_odds))
            return tape.constant(low), tape.constant(high)
        read = self._reading(leaf)
        size = tape.apply(tp.MAX, tape.fold(tp.ADD, read.hits, read.misses), read.floor)
        rate = tape.apply(tp.DIVIDE, tape.constant(log_odds * self._query.cells.cube.heaviest()), size)
        share, lead = tape.apply(tp.MEAN, read.hits, read.misses, read.floor), tape.scaled(rate, 4 / 3)
        spread = tape.fold(tp.MULTIPLY, tape.scaled(rate, 2), share, tape.scaled(share, -1, 1))
        root = tape.apply(tp.ROOT, tape.apply(tp.ADD, tape.apply(tp.MULTIPLY, lead, lead), spread))
        unit = size if leaf.measure.function == "count" else tape.constant(read.width)
        margin = tape.apply(tp.MULTIPLY, tape.apply(tp.ADD, lead, root), unit)
        return tape.apply(tp.SUBTRACT, value, margin), tape.apply(tp.ADD, value, margin)
