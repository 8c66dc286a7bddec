"""What each rule costs, and the ground rules that push an atom up and down."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fairlogic.data.relations import Relations, atom_text
from fairlogic.hlmrf.fair_inference import Outcome
from fairlogic.hlmrf.joins import TARGET, VALUE, Joiner
from fairlogic.hlmrf.relational_grounding import ground_rule
from fairlogic.inference.joint import Inference, enforced
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.conflicts import InfeasibleError
from fairlogic.language.diagnostics import error
from fairlogic.language.parser import parse_expression
from fairlogic.language.printer import show
from fairlogic.language.program import Program
from fairlogic.language.relational_rules import Clause, LinearRule, lower_relational_rules, resolve_atoms
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.request import Request, unused
from fairlogic.options import ExplainOptions, as_list
from fairlogic.results.explain import AtomExplanation, ExplainResult, Push
from fairlogic.runtime.arrays import Floats

# A term this close to its kink holds the atom there.
_TIGHT = 1e-5


def explain_rules(loaded: LoadedPolicy, request: Request, options: ExplainOptions) -> ExplainResult:
    """Solve as `infer` does, and report each rule's cost and the pushes on the atoms in `options`."""
    inference = Inference(loaded, request)
    relations = inference.loaded.relations
    warnings = []
    if not options.atoms and options.top != ExplainOptions.top:
        warnings.append(unused("--top", "no atom is named"))
    targets: dict[str, int] = {}
    if relations is not None:
        targets = dict(_target(atom, inference.loaded.program, relations) for atom in as_list(options.atoms))
    elif options.atoms:
        hint = "`predict` lists the rules that weighed most for each row"
        raise error("a table has no atoms to explain", hint=hint)

    outcome, expansions = inference.solve(inference.rules, inference.lines)
    result = inference.result(inference.rules, inference.lines, outcome, expansions)
    if result.conflict:
        raise InfeasibleError(result.conflict)

    pushes = _pushes(inference, request, outcome, targets.values())
    explanations = [
        _explained(atom, target, pushes[target], outcome, options.top) for atom, target in targets.items()
    ]
    return ExplainResult(
        counts=result.counts,
        warnings=[*result.warnings, *warnings],
        converged=result.converged,
        rules=result.rules,
        atoms=explanations,
    )


def _pushes(
    inference: Inference, request: Request, outcome: Outcome, targets: Iterable[int]
) -> dict[int, list[Push]]:
    """For each target, the pushes of the ground rules and then of the enforced lines."""
    pushes: dict[int, list[Push]] = {target: [] for target in targets}
    relations = inference.loaded.relations
    if relations and pushes:
        # Grounded again, since inference keeps no record of which constants made each term.
        for rule in lower_relational_rules(inference.loaded.program):
            for piece in ground_rule(rule, relations, request.solver_options):
                for target, push in _rule_pushes(rule, piece, relations, outcome, list(pushes)):
                    pushes[target].append(push)
    lines = [line.statement for line in enforced(inference.lines)]
    lines_by_origin = dict(enumerate(lines, start=len(inference.rules.statements)))
    for target in pushes:
        pushes[target] += _line_pushes(lines_by_origin, outcome, target)
    return pushes


def _target(text: str, program: Program, relations: Relations) -> tuple[str, int]:
    """The printed name and the variable of the target atom written as `text`.

    A shell strips quotes, so here a bare name or number is a constant too.
    """
    call = parse_expression(text)
    if isinstance(call, sx.Call):
        constants = (term if isinstance(term, sx.Text) else sx.Text(show(term)) for term in call.arguments)
        call = resolve_atoms(replace(call, arguments=tuple(constants)), program)
    if not isinstance(call, sx.Atom):
        raise error("this is not an atom", call.span, 'write for example   Accept("paper1")')
    listed = Joiner(relations=relations, rule=st.Rule(call), limit=0, integers=frozenset()).listed(call)
    name = atom_text(call.predicate, [term.value for term in call.arguments if isinstance(term, sx.Text)])
    if listed.is_empty() or listed[TARGET][0] is None:
        status = "not listed" if listed.is_empty() else f"observed, as {listed[VALUE][0]:g}"
        raise error(f"{name} is {status}", hint="only targets are inferred")
    return name, listed[TARGET][0]


def _rule_pushes(
    rule: Clause | LinearRule,
    piece: tuple[Any, Floats, pl.DataFrame],
    relations: Relations,
    outcome: Outcome,
    targets: list[int],
) -> Iterator[tuple[int, Push]]:
    """Each push that a piece of a rule's grounding gives one of `targets`, with that target."""
    matrix, offset, choices = piece
    entries = matrix[:, targets].tocoo()
    slacks = matrix[entries.row] @ outcome.values + offset[entries.row]
    statement = rule.statement
    is_equation = isinstance(rule, LinearRule) and rule.is_equation
    weight = float(statement.weight.value) if statement.weight else None
    for row, column, slope, slack in zip(
        entries.row, entries.col, entries.data, slacks.tolist(), strict=True
    ):
        if is_equation and slack < 0:
            slope = -slope
            slack = -slack
        if weight == 0 or slack < -_TIGHT or (statement.squared and slack <= _TIGHT):
            continue
        target = targets[column]
        ground = _grounded(statement, choices.slice(int(row), 1), relations)
        is_up = bool(slope * (weight or 1) < 0)
        if weight is not None and slack > _TIGHT:
            force = abs(weight * slope)
            if statement.squared:
                force *= 2 * slack
            yield target, Push(ground=ground, is_up=is_up, distance=slack, force=float(force))
        elif is_equation:
            # An equation that is met holds the atom from both sides.
            yield target, Push(ground=ground, is_up=True, distance=0.0, force=None)
            yield target, Push(ground=ground, is_up=False, distance=0.0, force=None)
        else:
            yield target, Push(ground=ground, is_up=is_up, distance=0.0, force=None)


def _grounded(rule: st.Rule, choice: pl.DataFrame, relations: Relations) -> st.Rule:
    """`rule` with the constants of one grounding in place of its variables."""
    constants = {sx.Name(name): sx.Text(relations.constants[choice[name][0]]) for name in choice.columns}
    return sx.substitute(rule, constants)


def _line_pushes(lines: dict[int, st.Require | st.Report], outcome: Outcome, target: int) -> list[Push]:
    """The pushes on `target` of the inequalities from `lines`, which are keyed by origin."""
    terms = outcome.problem.only(np.isin(outcome.problem.origin, list(lines)))
    slopes = terms.matrix[:, [target]].toarray().ravel()
    slacks = terms.slacks(outcome.values)
    pushes = []
    for origin, weight, slope, slack in zip(
        terms.origin.tolist(), terms.weight.tolist(), slopes.tolist(), slacks.tolist(), strict=True
    ):
        if slope and slack > -_TIGHT:
            force = weight * abs(slope) if slack > _TIGHT else None
            pushes.append(Push(ground=lines[origin], is_up=slope < 0, distance=max(slack, 0.0), force=force))
    return pushes


def _explained(atom: str, target: int, pushes: list[Push], outcome: Outcome, top: int) -> AtomExplanation:
    """The atom's value with the `top` strongest pushes each way. Those that are just met rank first."""
    ranked = sorted(pushes, key=lambda push: -np.inf if push.force is None else -push.force)
    upward = [push for push in ranked if push.is_up]
    downward = [push for push in ranked if not push.is_up]
    shown = upward[:top] + downward[:top]
    value = float(outcome.values[target])
    bounds = (outcome.problem.lower[target], outcome.problem.upper[target])
    return AtomExplanation(
        atom=atom,
        value=value,
        pushes=shown,
        omitted=len(pushes) - len(shown),
        is_held=0 < value < 1 and value in bounds,
    )
