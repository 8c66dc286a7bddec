"""A claim about every input, as the obligations that together show it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import product

from fairlogic.data.domains import separate_tests
from fairlogic.evaluation.proving.blanks import present
from fairlogic.evaluation.proving.cuts import cuts_in
from fairlogic.evaluation.proving.model import ProofModel
from fairlogic.evaluation.proving.scales import Scale
from fairlogic.evaluation.proving.unknowns import essential, false_if_unknown, is_unknown
from fairlogic.evaluation.proving.zones import ValueGroup, Zone, segments_of, value_groups, zones_of
from fairlogic.forms.base import Obligation, Unreadable, Window
from fairlogic.language import syntax as sx
from fairlogic.language.connectives import any_of, is_satisfiable, negation_normal_form, simplified, tests_in
from fairlogic.language.equations import direction, negated, weighted_terms
from fairlogic.language.printer import show

_MOST_WAYS = 64
# How often the scores of a `by` may be halved.
_DEEPEST = 12


@dataclass(frozen=True)
class Goal:
    """Something to show: by its obligation, if it has one; or by all its `parts`, which together ask less."""

    obligation: Obligation | None
    parts: Callable[[], Sequence[Goal]] | None = None

    @staticmethod
    def of_all(goals: Iterable[Goal]) -> Goal:
        """The goal that only its parts show."""
        return Goal(None, list(goals).copy)


def ways_to_hold(formula: sx.Expr, is_whole: Callable[[sx.Expr], bool]) -> list[list[sx.Expr]]:
    """Conjunctions of which one is true whenever a formula in negation normal form is."""
    if is_whole(formula) or not isinstance(formula, sx.And | sx.Or):
        return [list(sx.conjuncts(formula))]
    parts = [ways_to_hold(operand, is_whole) for operand in formula.operands]
    if isinstance(formula, sx.Or):
        return [way for ways in parts for way in ways]
    joined: list[list[sx.Expr]] = [[]]
    for ways in parts:
        # Passing over an operand only leaves more inputs to be proved.
        if len(joined) * len(ways) <= _MOST_WAYS:
            joined = [one + other for one in joined for other in ways]
    return joined


def _is_about_one_input(formula: sx.Expr) -> bool:
    return not sx.contains(formula, sx.DependsOn)


class Goals:
    """The goals of one claim about one model. Making an instance raises `Unreadable`.

    `outcome_of` gives the bound `decision` or `score` that a `depends_on` compares.
    """

    def __init__(
        self, claim: sx.Expr, model: ProofModel, outcome_of: Callable[[sx.DependsOn], sx.Expr]
    ) -> None:
        self._model = model
        self._outcome_of = outcome_of
        self._claim = claim = model.cuts.plain(claim)
        known = present(name for name in essential(negation_normal_form(claim, False)) if name in model.blank)
        # One for each way in which the claim could be false.
        self.never_false = [Goal.of_all(self._ruling_out(own, nodes)) for own, nodes in _ways(claim, known)]
        # And one for each way in which something unknown could keep it from being true.
        self.never_unknown = [Goal.of_all(goals) for goals in self._ruling_out_unknowns() if goals]

    def _ruling_out_unknowns(self) -> Iterator[list[Goal]]:
        model = self._model
        some_unknown = any_of(map(model.where_unknown, tests_in(self._claim)))
        has_values = present(name for name in model.changed if name in model.blank)
        for own, nodes in _ways(false_if_unknown(self._claim, model.where_unknown), has_values):
            yield self._ruling_out(sx.all_of([own, some_unknown]), nodes)
            for node in (node for node in nodes if not node.by):
                undecided = is_unknown(model.cuts.plain(self._outcome_of(node)), model.where_unknown)
                # The other input may be the very same, which covers an input whose own decision is unknown.
                anyhow = replace(node, function="depends_on", target=None)
                yield list(map(Goal, self._pairs(anyhow, own, undecided)))

    def _ruling_out(self, own: sx.Expr, nodes: Sequence[sx.DependsOn]) -> list[Goal]:
        """That no input meets a formula and has all these dependences. Any one of them may be shown."""
        # A claim about a change is for the inputs that have what changes.
        blanks: dict[sx.Expr, bool] = {
            sx.missing(column): False for node in nodes for column in node.attributes
        }
        if not is_satisfiable(own := simplified(own, blanks.get)):
            return []
        if not nodes:
            zones = (zone for zone in zones_of(own, self._model) if is_satisfiable(zone.formula))
            assumptions = self._model.assumptions()
            return [Goal(Obligation.of_one_input(_flat(z.formula), z.window, assumptions)) for z in zones]
        node = min(nodes, key=lambda node: (node.by is not None, node.is_directed))
        return list(self._rises(node, own)) if node.by else _under_hulls(self._flips(node, own))

    def _flips(self, node: sx.DependsOn, own: sx.Expr) -> Iterator[Obligation]:
        """That no input which meets `own` has a partner with the other decision."""
        model = self._model
        changed = sx.columns_read(node)
        decision = model.cuts.plain(self._outcome_of(node))
        for rest, where in segments_of(decision, changed, model.where_unknown).items():
            both = sx.And((own, rest))
            # Where the cuts that matter vary with the changed values, each pair of those has its own gap.
            groups = value_groups(both, model, changed) if len(cuts_in(both)) > 1 else [ValueGroup()]
            for start, end in product(groups, repeat=2):
                for before in [sx.Not(rest)] if node.is_directed else [rest, sx.Not(rest)]:
                    if not (start is end and start.is_single):
                        first = simplified(sx.all_of([own, where, before]), start.truths.get)
                        second = simplified(sx.Not(before), end.truths.get)
                        yield from self._pairs(node, first, second, (start.formula, end.formula))

    def _pairs(
        self,
        node: sx.DependsOn,
        first: sx.Expr,
        second: sx.Expr,
        values: tuple[sx.Expr, sx.Expr] = (sx.TRUE, sx.TRUE),
    ) -> Iterator[Obligation]:
        """That no input which meets the first formula has a partner that meets the second."""
        for before, after in product(zones_of(first, self._model), zones_of(second, self._model)):
            # Input 0 is the one whose sum is the greater, as far as the windows tell.
            is_reversed = after.is_above(before) or (
                not before.is_above(after) and _gap(after, before) > _gap(before, after)
            )
            high, low = (after, before) if is_reversed else (before, after)
            formulas = (sx.all_of([values[0], before.formula]), sx.all_of([values[1], after.formula]))
            if obligation := self._of_pair(node, *formulas, is_reversed):
                gap = max(_gap(high, low), 0.0) if high.is_above(low) else _gap(high, low)
                yield replace(obligation, windows=(high.window, low.window), gap=gap)

    def _of_pair(
        self, node: sx.DependsOn, first: sx.Expr, second: sx.Expr, is_reversed: bool
    ) -> Obligation | None:
        """The premises of an input and its partner, which is input 0 if reversed. None if they conflict."""
        changed = tuple(sx.columns_read(node))
        tests = [sx.conjuncts(_flat(first)), sx.conjuncts(_flat(sx.all_of([second, node.target or sx.TRUE])))]
        renamed = {sx.Column(name): sx.Column(f"other {name}") for name in changed}
        if not is_satisfiable(sx.all_of([*tests[0], *(sx.substitute(test, renamed) for test in tests[1])])):
            return None
        shared = [test for own in tests for test in own if set(changed).isdisjoint(sx.columns_read(test))]
        high, low = (
            [test for test in own if test not in shared] for own in tests[:: -1 if is_reversed else 1]
        )
        partner = 0 if is_reversed else 1
        return Obligation(
            premises=(sx.all_of([*sorted(shared, key=show), *high]), sx.all_of(low)),
            changed=changed,
            assumptions=self._model.assumptions(changed),
            lower={"better_with_less": partner, "better_with_more": 1 - partner}.get(node.function),
        )

    def _rises(self, node: sx.DependsOn, own: sx.Expr) -> Iterator[Goal]:
        """That no input which meets `own` has a partner whose score is further off than the tolerance."""
        scale, is_rising, amount = self._tolerance(node)
        low, high = scale.ends
        for zone in zones_of(own, self._model):
            for is_reversed in [is_rising] if node.is_directed else [False, True]:
                obligation = self._of_pair(node, zone.formula, sx.TRUE, is_reversed)
                if obligation and low + amount < high:
                    windows = (Window(), zone.window) if is_reversed else (zone.window, Window())
                    yield _rise(replace(obligation, windows=windows), scale, amount, low, high - amount)

    def _tolerance(self, node: sx.DependsOn) -> tuple[Scale, bool, float]:
        """The scale of the score, whether the score rises with the sum, and `by` in the scale's units."""
        assert node.by is not None
        score = self._model.cuts.named(self._outcome_of(node))
        terms = [(weight, term) for weight, term in weighted_terms(score) if not isinstance(term, sx.Number)]
        for output, scale in self._model.scales.items():
            is_rising = (direction(score, output) > 0) != scale.is_mirrored
            if score in (output, negated(output)) or (direction(score, output) and not node.by.value):
                return scale, is_rising, float(node.by.value)
            if len(terms) == 1 and terms[0][1] == output and terms[0][0]:
                # The policy's own arithmetic rounds too.
                return scale, is_rising, float(node.by.value / abs(terms[0][0])) * (1 - 1e-9)
        raise Unreadable(
            f"`{show(node)}`, since this `score` does not follow in a straight line from the model's"
        )


def _ways(claim: sx.Expr, also: sx.Expr) -> Iterator[tuple[sx.Expr, list[sx.DependsOn]]]:
    """For each way to break a claim: what it asks of the input itself, and the dependences that must hold."""
    for way in ways_to_hold(negation_normal_form(claim, False, _is_about_one_input), _is_about_one_input):
        own = simplified(sx.all_of([*filter(_is_about_one_input, way), also]))
        yield own, [literal for literal in way if isinstance(literal, sx.DependsOn)]


def _flat(formula: sx.Expr) -> sx.Expr:
    return sx.all_of(separate_tests(negation_normal_form(formula)))


def _gap(high: Zone, low: Zone) -> float:
    """What the windows imply of the difference, rounded down."""
    gap = high.window.above - low.window.up_to
    return gap and math.nextafter(gap, -math.inf)


def _under_hulls(obligations: Iterable[Obligation]) -> list[Goal]:
    """Those that differ only in their windows and gaps are first tried together, by the least gap."""
    alike: dict[object, list[Obligation]] = {}
    for obligation in dict.fromkeys(obligations):
        key = (obligation.premises, obligation.lower) if obligation.gap > 0 else obligation
        alike.setdefault(key, []).append(obligation)
    return [
        Goal(reduce(_hull, own), list(map(Goal, own)).copy if len(own) > 1 else None)
        for own in alike.values()
    ]


def _hull(one: Obligation, other: Obligation) -> Obligation:
    first, second = map(Window.hull, one.windows, other.windows)
    return replace(one, windows=(first, second), gap=min(one.gap, other.gap))


def _rise(pair: Obligation, scale: Scale, amount: float, low: float, high: float, depth: int = 0) -> Goal:
    """That input 0's value does not exceed input 1's by `amount`, where the latter is from `low` to `high`.

    On a curve, what that takes varies with the value. So the parts each have half of the values.
    """
    *windows, gap = scale.rise(low, high, amount)
    first, second = map(Window.meet, pair.windows, windows)
    if first.above >= first.up_to or second.above >= second.up_to:
        return Goal.of_all([])
    middle = (low + high) / 2 if high < math.inf else 4 * low + 1
    half = partial(_rise, pair, scale, amount, depth=depth + 1)
    can_divide = not scale.is_linear and depth < _DEEPEST
    parts = (lambda: [half(low, middle), half(middle, high)]) if can_divide else None
    return Goal(replace(pair, windows=(first, second), gap=gap), parts)
