"""The goals for which certificates of the formats 1 and 2 have their proofs.

Those took a `decision` with one cut, left out whatever else a claim says of `score`, and did not ask
whether it can be unknown.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from fairlogic.data.domains import separate_tests
from fairlogic.evaluation.proving.blanks import present
from fairlogic.evaluation.proving.goals import Goal, ways_to_hold
from fairlogic.evaluation.proving.model import ProofModel
from fairlogic.evaluation.proving.unknowns import essential, is_about_columns
from fairlogic.forms.base import Obligation, Unreadable
from fairlogic.language import syntax as sx
from fairlogic.language.connectives import negation_normal_form
from fairlogic.language.threshold import ACCEPTED


def released_goals(claim: sx.Expr, model: ProofModel, decision: sx.Expr) -> list[Goal]:
    """One for each way in which the claim could be false. Raises `Unreadable`."""
    cut = model.cuts.plain(decision)
    if cut not in (model.cut_at_zero, sx.Not(model.cut_at_zero)):
        raise Unreadable("a `decision` that is neither the model's own nor a cut of `score`")
    known = present(essential(negation_normal_form(claim, False)))
    negation = negation_normal_form(sx.substitute(claim, {decision: ACCEPTED}), False, is_about_columns)
    ways = ([*way, known] for way in ways_to_hold(negation, is_about_columns))
    return [Goal.of_all(map(Goal, _obligations(way, model, cut == model.cut_at_zero))) for way in ways]


def _obligations(literals: Sequence[sx.Expr], model: ProofModel, is_cut_favourable: bool) -> list[Obligation]:
    tests = separate_tests(sx.all_of(filter(is_about_columns, literals)))
    for node in (part for part in literals if isinstance(part, sx.DependsOn) and not part.by):
        changed = sx.columns_read(node)
        premise = sx.all_of(test for test in tests if test not in sx.conjuncts(present(changed)))
        flip = model.flip(changed, model.cut_at_zero)
        # A premise about a changed column may hold of either input alone, so each has a tree.
        of_second = (
            [replace(flip, premises=(sx.TRUE, premise))]
            if set(changed) & set(sx.columns_read(premise))
            else []
        )
        return [flip.within(premise), *of_second]
    if ACCEPTED not in literals and sx.Not(ACCEPTED) not in literals:
        raise Unreadable("a claim that is about neither `decision` nor a plain `depends_on`")
    window = model.level(model.cut_at_zero).window((ACCEPTED in literals) == is_cut_favourable)
    return [Obligation.of_one_input(sx.all_of(tests), window, model.assumptions())]
