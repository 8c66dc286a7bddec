"""How far an attribute alone can move the score: the most that is found, and the most that is proved."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
import polars as pl

from fairlogic.evaluation.asking import as_numbers, favoured_side, flipping_outcome
from fairlogic.evaluation.proving.claims import InputClaim
from fairlogic.evaluation.proving.conditions import as_stored
from fairlogic.evaluation.proving.model import ProofModel
from fairlogic.evaluation.proving.referee import ProofOutcome, Proved, Refuted
from fairlogic.evaluation.proving.scales import Scale
from fairlogic.forms.base import Obligation, Proof, Window
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import InputError
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.provers.ascent import Ascent
from fairlogic.provers.base import ROOM, CoverTask, Terrain
from fairlogic.results.verify import Effect, effect_claim
from fairlogic.runtime.arrays import Floats, Indices
from fairlogic.runtime.context import RunContext
from fairlogic.verification.bands import NamedScale, groups_of, rounded

# For all the directions of one attribute together.
_STARTS = 96
_SWEEPS = 6
# A bound that is further than this above what was found is tried again, on parts of the scale.
_NEAR = 1.048
# Until the bound is this near, the climb is repeated with a share of each peak's columns from elsewhere.
_NEAR_ENOUGH = 1.035
_ROUNDS = 5
_CROSSING = 0.3


def straight_score(loaded: LoadedPolicy, model: ProofModel) -> NamedScale | None:
    """The `score` that effects are of, if there is one that follows the model's output in a straight line."""
    try:
        score = NamedScale.meaning_of(sx.Name("score"), flipping_outcome(loaded, "score"), model)
    except InputError:
        return None
    return score if score and score.slope else None


@dataclass(frozen=True, eq=False)
class EffectSearch:
    """The effects of one attribute. They can have directions only if it is clear which `score` is better."""

    loaded: LoadedPolicy
    score: NamedScale
    terrain: Terrain
    task: CoverTask
    attribute: str
    is_directed: bool
    context: RunContext

    def effects(self, seconds: float) -> Iterator[Effect]:
        """One from each value to each other, if they are few; and otherwise one for any change."""
        groups = groups_of(self.score.model, [self.attribute]) if self.is_directed else []
        directions = list(permutations(groups, 2)) or [(sx.TRUE, sx.TRUE)]
        self.context.progress(f"bounding the effect of {self.attribute}")
        seconds /= len(directions)
        starts = max(_STARTS // len(directions), 8)
        effects = [self._bounded(Effect(self.attribute, *ends), starts, seconds) for ends in directions]
        # Every direction has a bound before any is tightened.
        for left, effect in zip(range(len(effects), 0, -1), effects, strict=True):
            yield self._tightened(effect, seconds, self.context.within(self.context.seconds_left / left))

    def _tightened(self, effect: Effect, seconds: float, context: RunContext) -> Effect:
        """With a lower bound, if the sums that are furthest apart lie where the scale is flat."""
        for _ in range(_ROUNDS * (self.terrain.proving_share < 0.5)):
            if not effect.found or (effect.at_most is not None and effect.at_most <= _NEAR * effect.found):
                break
            nearer = rounded(effect.found * (_NEAR - 0.01), effect.found, is_upward=True)
            outcome = self._outcome(effect, nearer, seconds / 4, context)
            if not isinstance(outcome, Refuted):
                return _with_bound(effect, nearer, outcome)
            found = self._largest(self._obligation(effect), self.terrain.pairs_of(outcome.points), enough=0)
            effect = replace(effect, found=max(effect.found, found))
        return effect

    @property
    def _scale(self) -> Scale:
        return self.score.scale

    @property
    def _is_falling(self) -> bool:
        """Whether the score falls as the sum rises."""
        return self._scale.is_mirrored != (self.score.slope < 0)

    def _obligation(self, effect: Effect) -> Obligation:
        """The pairs of an effect, in which input 0 has the greater sum."""
        premises = (effect.source, effect.target) if self._is_falling else (effect.target, effect.source)
        changed = (self.attribute,)
        return Obligation(premises, changed, self.score.model.assumptions(changed), (Window(), Window()))

    def _bounded(self, effect: Effect, starts: int, seconds: float) -> Effect:
        obligation = self._obligation(effect)
        rng = np.random.default_rng(self.context.seed)
        pairs, differences = self._climbed(obligation, self._starts(starts, rng), for_scores=False)
        gap = ROOM * float(differences.max(initial=0))
        bound = self.terrain.least_gap(replace(obligation, gap=gap), self._widest_gap, seconds, self.context)
        pairs = np.concatenate([pairs, pairs[:0] if bound.pairs is None else bound.pairs])
        amount = abs(self.score.slope) * self._amount_for(bound.gap if bound.tree else math.inf)
        effect = replace(effect, found=self._largest(obligation, pairs, enough=amount / _NEAR_ENOUGH))
        if amount == math.inf:
            return effect
        most = abs(self.score.slope) * self._scale.ends[1]
        at_most = sx.number(amount) if amount in (0, most) else rounded(amount, amount, is_upward=True)
        return _with_bound(effect, at_most, self._outcome(effect, at_most, seconds, self.context, bound.tree))

    @property
    def _widest_gap(self) -> float:
        """Past this, a gap bounds no probability."""
        return math.inf if self._scale.response.is_regression else self._scale.rise(0, 0.001, 0.999)[2]

    def _amount_for(self, gap: float) -> float:
        """The least change of the score for which sums must be at least a gap apart."""
        low, high = self._scale.ends
        if self._scale.response.link == "identity" or not gap:
            return gap
        if high == math.inf:
            return math.inf
        least, most = 0.0, 1.0
        for _ in range(20):
            amount = (least + most) / 2
            least, most = (
                (least, amount)
                if self._scale.least_gap(low, high - amount, amount) >= gap
                else (amount, most)
            )
        return most

    def _outcome(
        self,
        effect: Effect,
        at_most: sx.Number,
        seconds: float,
        context: RunContext,
        tree: Proof | None = None,
    ) -> ProofOutcome:
        written = effect_claim(replace(effect, at_most=float(at_most.value)), favoured_side(self.loaded) < 0)
        claim = InputClaim(self.loaded.formula(written), self.loaded, self.score.model)
        return claim.decide(context, seconds, lambda _: tree)

    def _starts(self, count: int, rng: np.random.Generator) -> Indices:
        """Real rows, and as many random points."""
        dimensions = self.terrain.dimensions
        points = np.column_stack([rng.integers(own.size, size=count) for own in dimensions])
        rows = self.task.rows[rng.permutation(np.flatnonzero(self.task.is_inside))[: count // 2]]
        points[: rows.height] = np.column_stack(
            [own.cells_of(rows[own.axis.name]) for own in dimensions]
        ).clip(0)
        return np.stack([points, points], axis=1)

    def _climbed(self, obligation: Obligation, pairs: Indices, for_scores: bool) -> tuple[Indices, Floats]:
        """The highest pairs that climbing from these passes, and their differences in sums or in scores."""
        dimensions = self.terrain.dimensions
        allowed = [
            [own.meeting([premise, *obligation.assumptions]) for own in dimensions]
            for premise in obligation.premises
        ]
        if not all(cells.any() for own in allowed for cells in own):
            return pairs[:0], np.zeros(0)
        changed = [place for place, own in enumerate(dimensions) if own.axis.name == self.attribute]
        ascent = Ascent(self.terrain, changed, np.random.default_rng(self.context.seed))
        values = self._scale.values
        height = (lambda first, second: values(first) - values(second)) if for_scores else None
        passed, heights = map(
            np.concatenate, zip(*ascent.climb(pairs, allowed, _SWEEPS, height), strict=True)
        )
        highest = np.argsort(-heights, kind="stable")[: len(pairs)]
        return passed[highest], heights[highest]

    def _largest(self, obligation: Obligation, pairs: Indices, enough: float) -> float:
        """The largest rise that climbing from these pairs finds, and then from crosses of its peaks."""
        rng = np.random.default_rng(self.context.seed)
        starts = pairs
        found = 0.0
        for _ in range(_ROUNDS):
            peaks = self._climbed(obligation, starts, for_scores=True)[0]
            found = max(found, self._found(peaks))
            if found >= enough or not len(peaks) or not self.context.seconds_left:
                break
            donors = np.concatenate([pairs, self._starts(len(pairs), rng)])
            donors = donors[rng.integers(len(donors), size=len(peaks))]
            starts = np.where(rng.random((len(peaks), 1, peaks.shape[2])) < _CROSSING, donors, peaks)
        return found

    def _found(self, pairs: Indices) -> float:
        """The largest rise that the model itself shows for one of these pairs."""
        frames = [
            pl.DataFrame(
                {
                    own.axis.name: own.values_in(cells)
                    for own, cells in zip(self.terrain.dimensions, points.T, strict=True)
                }
            )
            for points in pairs.swapaxes(0, 1)
        ]
        is_possible = pl.Series(np.all([self.score.model.can_ask(frame) for frame in frames], axis=0))
        if not is_possible.any():
            return 0.0
        both = pl.concat(frame.filter(is_possible) for frame in frames)
        scores = self.loaded.require_scorer("a proof").asked(both).evaluate(self.score.meaning)
        first, second = as_numbers(scores).reshape(2, -1)
        return float(np.max(second - first if self._is_falling else first - second, initial=0))


def _with_bound(effect: Effect, at_most: sx.Number, outcome: ProofOutcome) -> Effect:
    if not isinstance(outcome, Proved):
        return effect
    return replace(effect, at_most=float(at_most.value), proof=as_stored(outcome.proofs))
