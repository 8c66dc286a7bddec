"""Intervals that hold for all of a line's groups together.

A term is cut into estimates: single means, and gaps or ratios between two means over different
rows. Each of the K distinct estimates gets error rate alpha / K (Bonferroni), and the rest of the
term is interval arithmetic. A rate has the exact Clopper-Pearson interval, which never collapses
on a tiny group. Two means are combined by MOVER, as in Newcombe's interval for a gap.
"""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from fairlogic.measures.terms import Constant, Leaf, Operation, OrderedSample, Sample, Term, leaves, operate

Interval = tuple[float, float]
ANYTHING: Interval = (-math.inf, math.inf)
# Against the best of more peers than this, single rates give narrower intervals than all pairs.
_MOST_PAIRED_PEERS = 30


@dataclass(frozen=True, eq=False)
class _Contrast:
    """The gap or ratio between two independent means."""

    operator: str
    left: Leaf
    right: Leaf


def simultaneous_intervals(terms: Sequence[Term], alpha: float) -> list[Interval]:
    estimator = _Estimator()
    seen: set[int] = set()
    estimates = {key for term in terms for key in estimator.estimates(term, seen)}
    estimator.alpha = alpha / max(1, len(estimates))
    return [estimator.interval(term) for term in terms]


def sampling_margin(term: Term) -> float:
    """TestSGD's margin: 1.96·sqrt(p(1 - p) / n) for each side of a gap, added. It holds at 90.25%."""
    samples = (leaf.sample for leaf in dict.fromkeys(leaves(term)) if isinstance(leaf.sample, Sample))
    return sum(sorted(1.96 * math.sqrt(s.share * (1 - s.share) / s.size) for s in samples)[-2:])


@cache
def clopper_pearson(successes: float, size: float, alpha: float) -> Interval:
    from scipy.special import betaincinv

    failures = size - successes
    low = float(betaincinv(successes, failures + 1, alpha / 2)) if successes > 0 else 0.0
    high = 1 - float(betaincinv(failures, successes + 1, alpha / 2)) if failures > 0 else 1.0
    return low, high


@dataclass(frozen=True)
class Rate:
    """So many of so many, with an interval. One that counts a whole population has no width."""

    value: float | None
    low: float
    high: float
    size: int

    @staticmethod
    def of(hits: float, size: float, alpha: float = 0.05) -> Rate:
        return Rate(hits / size if size else None, *clopper_pearson(hits, size, alpha), round(size))

    def to_dict(self) -> dict[str, float | None]:
        return {"value": self.value, "low": self.low, "high": self.high, "rows": self.size}

    def __str__(self) -> str:
        if self.value is None:
            return "undefined"
        return f"{self.value:.2%}" + (f" [{self.low:.2%}, {self.high:.2%}]" if self.low < self.high else "")


class _Estimator:
    def __init__(self) -> None:
        self.alpha = 0.0
        self._plans: dict[Operation, Operation | _Contrast | Constant] = {}
        self._intervals: dict[Term, Interval] = {}

    def estimates(self, term: Term, seen: set[int]) -> Iterator[object]:
        if id(term) in seen or term.value is None:
            return
        seen.add(id(term))
        plan = self._plan(term) if isinstance(term, Operation) else term
        if isinstance(plan, Leaf) and plan.sample is not None:
            yield _identity(plan)
        elif isinstance(plan, _Contrast):
            yield plan.operator, frozenset([_identity(plan.left), _identity(plan.right)])
        elif isinstance(plan, Operation):
            for operand in plan.operands:
                yield from self.estimates(operand, seen)

    def interval(self, term: Term) -> Interval:
        if term not in self._intervals:
            low, high = ANYTHING if term.value is None else self._interval(term)
            if term.value is not None:
                low, high = min(low, float(term.value)), max(high, float(term.value))
            self._intervals[term] = low, high
        return self._intervals[term]

    def _interval(self, term: Term) -> Interval:
        plan = self._plan(term) if isinstance(term, Operation) else term
        if isinstance(plan, _Contrast):
            combine = _gap if plan.operator == "-" else _ratio
            return combine(*(_point(leaf, self.interval(leaf)) for leaf in (plan.left, plan.right)))
        if isinstance(plan, Operation):
            low, high = _arithmetic(plan.operator, [self.interval(operand) for operand in plan.operands])
            return (low, min(high, 1.0)) if _is_against_own_best(plan) else (low, high)
        if isinstance(plan, Constant) or plan.sample is None:
            return float(plan.value or 0), float(plan.value or 0)
        if isinstance(plan.sample, OrderedSample):
            return _median_interval(plan.sample, self.alpha)
        return _mean_interval(plan.sample, self.alpha)

    def _plan(self, term: Operation) -> Operation | _Contrast | Constant:
        if term not in self._plans:
            self._plans[term] = _plan(term)
        return self._plans[term]


def _identity(leaf: Leaf) -> object:
    """`g` and `!h` may be the same rows, and are then one estimate."""
    return leaf.measure.function, leaf.closed()[0], leaf.support


def _plan(term: Operation) -> Operation | _Contrast | Constant:
    if term.operator not in ("-", "/"):
        return term
    left, right = term.operands
    if isinstance(left, Leaf) and isinstance(right, Leaf) and term.value is not None:
        if _identity(left) == _identity(right):
            return Constant(term.value)
        are_means = isinstance(left.sample, Sample) and isinstance(right.sample, Sample)
        if (
            are_means
            and not left.support & right.support
            and (term.operator == "-" or _are_positive(left, right))
        ):
            return _Contrast(term.operator, left, right)
    if isinstance(left, Leaf) and isinstance(right, Operation) and right.operator == "max":
        peers = right.operands
        if len(peers) <= _MOST_PAIRED_PEERS and (term.operator == "-" or _are_positive(left, *peers)):
            # x / max(a, b) = min(x / a, x / b), and likewise for a gap.
            pairs = [operate(term.operator, [left, peer]) for peer in peers]
            if all(pair.value is not None for pair in pairs):
                return operate("min", pairs)
    return term


def _are_positive(*terms: Term) -> bool:
    return all(isinstance(t, Leaf) and isinstance(t.sample, Sample) and t.sample.low >= 0 for t in terms)


def _is_against_own_best(term: Operation) -> bool:
    """Whether this is x / max(…, x, …), which is at most 1."""
    match term:
        case Operation(_, "/", (Leaf() as own, Operation(_, "max", peers))) if _are_positive(own):
            same_rows = (p for p in peers if isinstance(p, Leaf) and p.support == own.support)
            return any(_identity(peer) == _identity(own) for peer in same_rows)
    return False


def _mean_interval(sample: Sample, alpha: float) -> Interval:
    """A bounded mean varies no more than a rate does; Maurer and Pontil's bound uses its own variance."""
    size, share = sample.size, sample.share
    if sample.variance is None:
        low, high = clopper_pearson(share * size, size, alpha)
    else:
        low, high = clopper_pearson(share * size, size, alpha / 2)
        if size > 1:
            log_term = math.log(8 / alpha)
            margin = math.sqrt(2 * sample.variance * log_term / (size - 1)) + 7 * log_term / (3 * (size - 1))
            low, high = max(low, share - margin), min(high, share + margin)
    width = sample.high - sample.low
    return sample.low + low * width, sample.low + high * width


def _median_interval(sample: OrderedSample, alpha: float) -> Interval:
    """The order statistics between which the median lies, by the sign test."""
    from scipy.special import bdtrik

    size = max(1, math.floor(sample.size))
    if 0.5**size > alpha / 2:
        return ANYTHING
    outside = math.floor(bdtrik(alpha / 2, size, 0.5)) / size
    last = len(sample.values) - 1
    low = min(last, bisect_right(sample.cumulative, outside + 1e-12))
    return sample.values[low], sample.values[min(last, bisect_left(sample.cumulative, 1 - outside - 1e-12))]


def _point(leaf: Leaf, interval: Interval) -> tuple[float, float, float]:
    return float(leaf.value or 0), *interval


def _gap(left: tuple[float, float, float], right: tuple[float, float, float]) -> Interval:
    (a, a_low, a_high), (b, b_low, b_high) = left, right
    return a - b - math.hypot(a - a_low, b_high - b), a - b + math.hypot(a_high - a, b - b_low)


def _ratio(left: tuple[float, float, float], right: tuple[float, float, float]) -> Interval:
    """The ratios r for which the MOVER interval of a - r·b holds 0 (Donner and Zou, 2012)."""

    def lowest(a: float, a_low: float, b: float, b_high: float) -> float:
        constant, square = a_low * (2 * a - a_low), b_high * (2 * b - b_high)
        divisor = a * b + math.sqrt(max(0.0, (a * b) ** 2 - constant * square))
        return constant / divisor if divisor > 0 else 0.0

    (a, a_low, a_high), (b, b_low, b_high) = left, right
    inverse = lowest(b, b_low, a, a_high)
    return lowest(a, a_low, b, b_high), 1 / inverse if inverse > 0 else math.inf


def _arithmetic(operator: str, operands: list[Interval]) -> Interval:
    lows, highs = zip(*operands, strict=True)
    if operator in ("+", "sum", "mean"):
        parts = len(operands) if operator == "mean" else 1
        return sum(lows) / parts, sum(highs) / parts
    if operator in ("min", "max"):
        return (min(lows), min(highs)) if operator == "min" else (max(lows), max(highs))
    if operator == "abs":
        return max(0.0, lows[0], -highs[0]), max(-lows[0], highs[0])
    if operator == "-":
        return lows[0] - highs[1], highs[0] - lows[1]
    low, high = operands[1]
    if operator == "/":
        if low < 0 < high:
            return ANYTHING
        low, high = 1 / high if high else -math.inf, 1 / low if low else math.inf
    corners = [a * b if a and b else 0.0 for a in operands[0] for b in (low, high)]
    return min(corners), max(corners)
