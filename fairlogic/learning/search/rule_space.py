"""What a search needs of a problem, whether its data is a table or relations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fairlogic.language import syntax as sx
from fairlogic.language.statements import Rule
from fairlogic.language.threshold import ACCEPTED, Threshold, score_threshold, with_acceptance
from fairlogic.runtime.arrays import Flags, Floats, Indices

# A head, then the literals of its body, each as the number of an action.
Clause = tuple[int, ...]
Clauses = tuple[Clause, ...]


@dataclass(frozen=True)
class Priors:
    """What interpretability costs, in percentage points of fit."""

    # For the mean number of literals in a body.
    length: float = 0.1
    # For each rule.
    rules: float = 0.01
    # For each rule of average weight that goes against an `expect` line.
    signs: float = 1.0

    def cost(self, clauses: Clauses, rows: float) -> float:
        """The points that these clauses lose by their size, when fitted to so many rows."""
        if not clauses:
            return 0.0
        literals = sum(len(clause) - 1 for clause in clauses)
        # On few rows, a literal can win a row or two by chance alone.
        chance = min(1.0, 100 / rows) * literals
        mean_length_cost = self.length * literals / len(clauses)
        return mean_length_cost + self.rules * len(clauses) + chance

    def cost_of_signs(self, weights: Floats, is_contrary: Sequence[bool]) -> float:
        """The points that clauses with these weights lose by going against an `expect`."""
        if not any(is_contrary) or not weights.any():
            return 0.0
        return self.signs * float(weights @ np.array(is_contrary)) / float(weights.mean())


@dataclass(frozen=True)
class Cut:
    """Where the policy's `decision` cuts the learned score: at a number, or at a quantile of the batch.

    With a `level`, that share of the rows is refused, and the learner aims to cut at `threshold`.
    """

    decision: sx.Expr
    threshold: Threshold
    level: float | None = None

    @staticmethod
    def of(decision: sx.Expr) -> Cut | None:
        """The cut of a bound decision. None unless it accepts the scores above a number or a quantile."""
        match decision:
            case sx.Compare((sx.Measure() as measure, score), ("<" | "<=" as sign,)):
                return _at_quantile(decision, score, measure, is_strict=sign == "<")
            case sx.Compare((score, sx.Measure() as measure), (">" | ">=" as sign,)):
                return _at_quantile(decision, score, measure, is_strict=sign == ">")
        threshold = score_threshold(decision)
        if threshold and 0 < threshold.cut < 1 and with_acceptance(decision, threshold) == ACCEPTED:
            return Cut(decision, threshold)
        return None

    def accepts(self, scores: Floats, weights: Floats) -> Flags:
        """The decisions for a batch of scores."""
        if self.level is None:
            return self.threshold.accepts(scores)
        quantile = np.quantile(scores, self.level, weights=weights, method="inverted_cdf")
        return Threshold(float(quantile), self.threshold.is_strict).accepts(scores)

    def in_line(self, node: sx.N) -> sx.N:
        """Part of a line, with the decision written as `ACCEPTED`."""
        node = sx.substitute(node, {self.decision: ACCEPTED})
        return with_acceptance(node, self.threshold) if self.level is None else node


def _at_quantile(decision: sx.Expr, score: sx.Expr, measure: sx.Measure, is_strict: bool) -> Cut | None:
    match measure:
        case sx.Measure("median"):
            level = 0.5
        case sx.Measure("quantile", arguments=(sx.Number(value),)) if 0 < value < 1:
            level = float(value)
        case _:
            return None
    if not score == measure.of == sx.SCORE or measure.given != sx.TRUE:
        return None
    return Cut(decision, Threshold(0.5, is_strict), level)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What the user asks of a learned list, besides the policy's lines."""

    priors: Priors
    max_rules: int
    cut: Cut
    # Whether `infer` meets the requirements, and not the rules alone.
    joint: bool = False
    by_likelihood: bool = False


@dataclass(frozen=True, eq=False)
class Scored:
    """A list of clauses with its learned weights. `excess` is how far it misses the requirements."""

    clauses: Clauses
    weights: Floats
    reward: float
    excess: float


@dataclass(frozen=True, eq=False)
class Options:
    """The valid ways to go on with a clause, with what a first look at the errors says of each.

    `gains` has two columns, for all rows and for those near the threshold. `current_gains` is the
    same for the clause as it stands.
    """

    actions: Indices
    gains: Floats
    support: Floats
    current_gains: Floats

    @staticmethod
    def none() -> Options:
        """The options of a clause that cannot go on."""
        return Options(
            actions=np.zeros(0, np.int64),
            gains=np.zeros((0, 2)),
            support=np.zeros(0),
            current_gains=np.zeros(2),
        )

    @staticmethod
    def of_heads(gains: Floats) -> Options:
        """The options of an empty clause, given a row of gains for each head."""
        heads = len(gains)
        return Options(
            actions=np.arange(heads), gains=gains, support=np.ones(heads), current_gains=np.zeros(2)
        )


class RuleSpace(Protocol):
    """The rule lists that a search may try, and what each is worth."""

    @property
    def topics(self) -> Indices:
        """For each action, a number that it shares with the others about its column or its atom."""

    @property
    def max_clauses(self) -> int:
        """How many clauses a list may have, beside the priors."""

    def score(self, clauses: Clauses) -> Scored:
        """Learn the weights, infer, and work out the reward."""

    def options(self, base: Scored, partial: Clause) -> Options:
        """Heads if `partial` is empty, else literals. None that is invalid or changes nothing."""

    def relaxed(self) -> RuleSpace:
        """The same problem with Lagrange multipliers for the constraints, which a short list cannot meet."""

    def with_margin(self, margin: float, loosening: float = 0.0) -> RuleSpace:
        """The same problem with other bounds; see `Constraints.offsets`."""

    def rules(self, scored: Scored) -> list[tuple[Rule, int]]:
        """The program with tidy weights, each rule with its support."""


def canonical(clauses: Sequence[Clause]) -> Clauses:
    """The one spelling of a list: bodies sorted, clauses sorted, and none twice."""
    return tuple(sorted({(clause[0], *sorted(clause[1:])) for clause in clauses}))


def tidy(value: float, digits: int) -> float:
    """`value` rounded to so many significant digits."""
    return float(f"{value:.{digits}g}")
