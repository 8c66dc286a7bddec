"""`explain`: what each rule costs, and the ground rules that push an atom up and down."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fairlogic.commands.infer.command import Inference, enforced
from fairlogic.commands.options import ExplainOptions
from fairlogic.data.relations import Relations, atom_text
from fairlogic.hlmrf.fair_inference import Outcome
from fairlogic.hlmrf.joins import TARGET, VALUE, Joiner
from fairlogic.hlmrf.relational_grounding import ground_rule
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.conflicts import InfeasibleError
from fairlogic.language.diagnostics import error
from fairlogic.language.parser import parse_expression
from fairlogic.language.printer import show
from fairlogic.language.program import Program
from fairlogic.language.relational_rules import Clause, LinearRule, lower_relational_rules, resolve_atoms
from fairlogic.loading.loader import load_policy
from fairlogic.loading.request import Request, unused
from fairlogic.results.explain import AtomExplanation, ExplainResult, Push
from fairlogic.runtime.arrays import Floats

# A term this close to its kink holds the atom there.
_TIGHT = 1e-5


def explain(program: Program, request: Request, options: ExplainOptions) -> ExplainResult:
    atoms = options.atoms
    inference = Inference(load_policy(program, request), request)
    program, relations = inference.loaded.program, inference.loaded.relations
    warnings = []
    if not atoms and options.top != ExplainOptions.top:
        warnings.append(unused("--top", "no atom is named"))
    if atoms and relations is None:
        raise error(
            "a table has no atoms to explain", hint="`predict` lists the rules that weighed most for each row"
        )
    targets = dict(_target(atom, program, relations) for atom in atoms) if relations else {}
    outcome, expansions = inference.solve(inference.rules, inference.lines)
    result = inference.result(inference.rules, inference.lines, outcome, expansions)
    if result.conflict:
        raise InfeasibleError(result.conflict)

    pushes: dict[int, list[Push]] = {target: [] for target in targets.values()}
    if relations and targets:
        # Grounded again, since inference keeps no record of which constants made each term.
        for rule in lower_relational_rules(program):
            for piece in ground_rule(rule, relations, request.solver_options):
                for target, push in _rule_pushes(rule, piece, relations, outcome, list(pushes)):
                    pushes[target].append(push)
    lines = [line.statement for line in enforced(inference.lines)]
    for target, found in pushes.items():
        found += _line_pushes(dict(enumerate(lines, len(inference.rules.statements))), outcome, target)
    explanations = [
        _explained(atom, target, pushes[target], outcome, options.top) for atom, target in targets.items()
    ]
    return ExplainResult(
        result.counts, [*result.warnings, *warnings], result.converged, result.rules, explanations
    )


def _target(text: str, program: Program, relations: Relations) -> tuple[str, int]:
    """A shell strips quotes, so here a bare name or number is a constant too."""
    call = parse_expression(text)
    if isinstance(call, sx.Call):
        constants = (term if isinstance(term, sx.Text) else sx.Text(show(term)) for term in call.arguments)
        call = resolve_atoms(replace(call, arguments=tuple(constants)), program)
    if not isinstance(call, sx.Atom):
        raise error("this is not an atom", call.span, 'write for example   Accept("paper1")')
    listed = Joiner(relations, st.Rule(call), 0, frozenset()).listed(call)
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
    matrix, offset, choices = piece
    entries = matrix[:, targets].tocoo()
    slacks = matrix[entries.row] @ outcome.values + offset[entries.row]
    statement, is_equation = rule.statement, isinstance(rule, LinearRule) and rule.is_equation
    weight = float(statement.weight.value) if statement.weight else None
    for row, column, slope, slack in zip(
        entries.row, entries.col, entries.data, slacks.tolist(), strict=True
    ):
        if is_equation and slack < 0:
            slope, slack = -slope, -slack
        if weight == 0 or slack < -_TIGHT or (statement.squared and slack <= _TIGHT):
            continue
        ground, is_up = (
            _grounded(statement, choices.slice(int(row), 1), relations),
            bool(slope * (weight or 1) < 0),
        )
        if weight is not None and slack > _TIGHT:
            force = abs(weight * slope) * (2 * slack if statement.squared else 1)
            yield targets[column], Push(ground, is_up, slack, float(force))
        else:
            for way in (True, False) if is_equation else (is_up,):
                yield targets[column], Push(ground, way, 0.0, None)


def _grounded(rule: st.Rule, choice: pl.DataFrame, relations: Relations) -> st.Rule:
    constants = {sx.Name(name): sx.Text(relations.constants[choice[name][0]]) for name in choice.columns}
    return sx.substitute(rule, constants)


def _line_pushes(lines: dict[int, st.Require | st.Report], outcome: Outcome, target: int) -> list[Push]:
    terms = outcome.problem.only(np.isin(outcome.problem.origin, list(lines)))
    slopes, slacks = terms.matrix[:, [target]].toarray().ravel(), terms.slacks(outcome.values)
    return [
        Push(lines[origin], slope < 0, max(slack, 0.0), weight * abs(slope) if slack > _TIGHT else None)
        for origin, weight, slope, slack in zip(
            *(a.tolist() for a in (terms.origin, terms.weight, slopes, slacks)), strict=True
        )
        if slope and slack > -_TIGHT
    ]


def _explained(atom: str, target: int, pushes: list[Push], outcome: Outcome, top: int) -> AtomExplanation:
    ranked = sorted(pushes, key=lambda push: -np.inf if push.force is None else -push.force)
    shown = [push for way in (True, False) for push in [p for p in ranked if p.is_up == way][:top]]
    value, bounds = (
        float(outcome.values[target]),
        (outcome.problem.lower[target], outcome.problem.upper[target]),
    )
    return AtomExplanation(atom, value, shown, len(pushes) - len(shown), 0 < value < 1 and value in bounds)
