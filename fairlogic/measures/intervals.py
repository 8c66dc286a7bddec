"""Intervals that hold for all of a line's groups together.

A term is cut into estimates: single means, and gaps or ratios between two means over different
rows. Each of the K distinct estimates gets error rate alpha / K (Bonferroni), and the rest of the
term is interval arithmetic. A rate has the exact Clopper-Pearson interval, which never collapses
on a tiny group. Two means are combined by MOVER, as in Newcombe's interval for a gap. Where outcomes
are unknown, each end of an interval is that of the way in which they could turn out worst for it.
"""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from fairlogic.measures.operators import ANYTHING, OPERATORS
from fairlogic.measures.spans import Spans
from fairlogic.measures.terms import (
    Constant,
    Leaf,
    Operation,
    OrderedSample,
    Sample,
    Term,
    Weights,
    is_same_estimate,
    leaves,
    operate,
)
from fairlogic.runtime.arrays import Flags, Floats

Interval = tuple[float, float]
# Against the best of more peers than this, single rates give narrower intervals than all pairs.
_MOST_PAIRED_PEERS = 30


@dataclass(frozen=True, eq=False)
class _Contrast:
    """The gap or ratio between two independent means."""

    operator: str
    left: Leaf
    right: Leaf


def simultaneous_intervals(terms: Sequence[Term], alpha: float) -> list[Interval]:
    """An interval for each term. The chance that any of them misses is at most `alpha`."""
    estimator = _Estimator()
    seen: set[int] = set()
    estimates = {key for term in terms for key in estimator.estimates(term, seen)}
    estimator.alpha = alpha / max(1, len(estimates))
    return [estimator.interval(term) for term in terms]


def sampling_margin(term: Term) -> float:
    """TestSGD's margin: 1.96·sqrt(p(1 - p) / n) for each side of a gap, added. It holds at 90.25%."""
    samples = (leaf.sample for leaf in dict.fromkeys(leaves(term)) if isinstance(leaf.sample, Sample))
    return sum(sorted(1.96 * math.sqrt(s.share * (1 - s.share) / s.draws) for s in samples)[-2:])


@cache
def clopper_pearson(successes: float, size: float, alpha: float) -> Interval:
    """The exact interval of a binomial rate."""
    from scipy.special import betaincinv

    failures = size - successes
    low = float(betaincinv(successes, failures + 1, alpha / 2)) if successes > 0 else 0.0
    high = 1 - float(betaincinv(failures, successes + 1, alpha / 2)) if failures > 0 else 1.0
    return low, high


def weighted_rate_interval(share: float, weights: Weights, alpha: float) -> Interval:
    """Clopper and Pearson's interval for sampling weights, which may be related to the outcome.

    Like theirs, each end is a quantile of a beta distribution, after one more row is added on its side; here
    that is the heaviest row. The beta has the rate's own linearised variance, after Korn and Graubard, and is
    never narrower than Kish's size would make it. With equal weights this is their interval exactly.
    """
    high = _weighted_upper_end(share, weights.hit_squares, weights.miss_squares, weights.heaviest, alpha)
    low = 1 - _weighted_upper_end(
        1 - share, weights.miss_squares, weights.hit_squares, weights.heaviest, alpha
    )
    return low, high


def _weighted_upper_end(
    hits: float, hit_squares: float, miss_squares: float, heaviest: float, alpha: float
) -> float:
    from scipy.special import betaincinv

    if hits >= 1:
        return 1.0
    total = 1 + heaviest
    rate = (hits + heaviest) / total
    hit_squares += heaviest**2
    variance = (hit_squares * (1 - rate) ** 2 + miss_squares * rate**2) / total**2
    size = min(rate * (1 - rate) / variance, total**2 / (hit_squares + miss_squares))
    return 1 - float(betaincinv(size * (1 - rate), size * rate, alpha / 2))


@dataclass(frozen=True)
class Rate:
    """So many of so many, with an interval. One that counts a whole population has no width."""

    value: float | None
    low: float
    high: float
    size: int

    @staticmethod
    def of(hits: float, size: float, alpha: float = 0.05) -> Rate:
        """The rate among rows of equal weight."""
        return Rate(hits / size if size else None, *clopper_pearson(hits, size, alpha), round(size))

    @staticmethod
    def weighted(is_hit: Flags, weights: Floats, alpha: float = 0.05) -> Rate:
        """The rate among rows with sampling weights. Its size is Kish's."""
        if not weights.any():
            return Rate.of(0, 0)
        shares = weights / weights.sum()
        squares = shares**2
        spread = Weights(float(squares[is_hit].sum()), float(squares[~is_hit].sum()), float(shares.max()))
        value = float(weights @ is_hit / weights.sum())
        return Rate(value, *weighted_rate_interval(value, spread, alpha), round(1 / squares.sum()))

    def to_dict(self) -> dict[str, float | None]:
        """Its part of the JSON document."""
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
        self._spans = Spans()

    def estimates(self, term: Term, seen: set[int]) -> Iterator[object]:
        if id(term) in seen or term.value is None:
            return
        seen.add(id(term))
        plan = self._plan(term) if isinstance(term, Operation) else term
        if isinstance(plan, Leaf) and plan.sample is not None:
            yield plan.identity
        elif isinstance(plan, _Contrast):
            yield plan.operator, frozenset([plan.left.identity, plan.right.identity])
        elif isinstance(plan, Operation):
            for operand in plan.operands:
                yield from self.estimates(operand, seen)

    def interval(self, term: Term) -> Interval:
        if term not in self._intervals:
            low, high = ANYTHING if term.value is None else self._interval(term)
            least, most = self._spans.of(term)
            self._intervals[term] = float(min(low, least)), float(max(high, most))
        return self._intervals[term]

    def _interval(self, term: Term) -> Interval:
        plan = self._plan(term) if isinstance(term, Operation) else term
        if isinstance(plan, _Contrast):
            return self._of_contrast(plan)
        if isinstance(plan, Operation):
            operands = [self.interval(operand) for operand in (*plan.operands, *plan.unvalued)]
            low, high = OPERATORS[plan.operator].span(operands)
            return (low, min(high, 1.0)) if _is_against_own_best(plan) else (low, high)
        if isinstance(plan, Leaf) and plan.is_open:
            return (self.interval(plan.ends[0])[0], self.interval(plan.ends[1])[1]) if plan.ends else ANYTHING
        if isinstance(plan, Constant) or plan.sample is None:
            return float(plan.value or 0), float(plan.value or 0)
        if isinstance(plan.sample, OrderedSample):
            return _median_interval(plan.sample, self.alpha)
        return _mean_interval(plan.sample, self.alpha)

    def _of_contrast(self, contrast: _Contrast) -> Interval:
        def combined(left: Leaf, right: Leaf) -> Interval:
            combine = _gap if contrast.operator == "-" else _ratio
            return combine(_point(left, self.interval(left)), _point(right, self.interval(right)))

        lefts = _ends(contrast.left)
        rights = _ends(contrast.right)
        if not lefts or not rights or any(end.value is None for end in (*lefts, *rights)):
            return ANYTHING
        return combined(lefts[0], rights[1])[0], combined(lefts[1], rights[0])[1]

    def _plan(self, term: Operation) -> Operation | _Contrast | Constant:
        if term not in self._plans:
            self._plans[term] = _plan(term)
        return self._plans[term]


def _ends(leaf: Leaf) -> tuple[Leaf, ...]:
    return leaf.ends if leaf.is_open else (leaf, leaf)


def _plan(term: Operation) -> Operation | _Contrast | Constant:
    if term.operator not in ("-", "/"):
        return term
    left, right = term.operands
    if isinstance(left, Leaf) and isinstance(right, Leaf) and term.value is not None:
        if is_same_estimate(left, right):
            return Constant(term.value)
        are_means = isinstance(left.sample, Sample) and isinstance(right.sample, Sample)
        if (
            are_means
            and not left.support & right.support
            and (term.operator == "-" or _are_positive(left, right))
        ):
            return _Contrast(term.operator, left, right)
    if (
        isinstance(left, Leaf)
        and isinstance(right, Operation)
        and right.operator == "max"
        and not right.unvalued
    ):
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
        case Operation(_, "/", (Leaf() as own, Operation(_, "max") as best)) if _are_positive(own):
            return best.has(own)
    return False


def _mean_interval(sample: Sample, alpha: float) -> Interval:
    """A bounded mean varies no more than a rate does; Maurer and Pontil's bound uses its own variance."""
    if sample.variance is None:
        low, high = _rate_interval(sample, alpha)
    else:
        low, high = _rate_interval(sample, alpha / 2)
        # No row moves the mean by more than one of this many equal ones would.
        steps = 1 / sample.weights.heaviest if sample.weights else sample.size
        if min(steps, sample.size) > 1:
            log_term = math.log(8 / alpha)
            margin = math.sqrt(2 * sample.variance * log_term / (sample.size - 1)) + 7 * log_term / (
                3 * (steps - 1)
            )
            low = max(low, sample.share - margin)
            high = min(high, sample.share + margin)
    width = sample.high - sample.low
    return sample.low + low * width, sample.low + high * width


def _rate_interval(sample: Sample, alpha: float) -> Interval:
    if sample.weights:
        return weighted_rate_interval(sample.share, sample.weights, alpha)
    return clopper_pearson(sample.share * sample.size, sample.size, alpha)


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
    (a, a_low, a_high) = left
    (b, b_low, b_high) = right
    return a - b - math.hypot(a - a_low, b_high - b), a - b + math.hypot(a_high - a, b - b_low)


def _ratio(left: tuple[float, float, float], right: tuple[float, float, float]) -> Interval:
    """The ratios r for which the MOVER interval of a - r·b holds 0 (Donner and Zou, 2012)."""

    def lowest(a: float, a_low: float, b: float, b_high: float) -> float:
        constant = a_low * (2 * a - a_low)
        square = b_high * (2 * b - b_high)
        divisor = a * b + math.sqrt(max(0.0, (a * b) ** 2 - constant * square))
        return constant / divisor if divisor > 0 else 0.0

    (a, a_low, a_high) = left
    (b, b_low, b_high) = right
    inverse = lowest(b, b_low, a, a_high)
    return lowest(a, a_low, b, b_high), 1 / inverse if inverse > 0 else math.inf
