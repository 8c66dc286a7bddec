"""`explain`: what each rule costs, and the ground rules that push an atom up and down."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from fairlogic.commands.infer.command import Inference, enforced
from fairlogic.data.relations import Relations, atom_text
from fairlogic.hlmrf.fair_inference import Outcome
from fairlogic.hlmrf.joins import TARGET, VALUE, Joiner
from fairlogic.hlmrf.relational_grounding import ground_rule
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error
from fairlogic.language.parser import parse_expression
from fairlogic.language.printer import comment, show
from fairlogic.language.program import Program
from fairlogic.language.relational_rules import Clause, LinearRule, lower_relational_rules, resolve_atoms
from fairlogic.loading.loaded_policy import load_policy
from fairlogic.loading.request import Request
from fairlogic.results.base import InfeasibleError, Result, located
from fairlogic.results.infer import RuleCost
from fairlogic.runtime.arrays import Floats

# A term this close to its kink holds the atom there.
_TIGHT = 1e-5


@dataclass(frozen=True)
class Push:
    """`force` is how fast the ground rule's cost falls as the atom gives way.

    It is None for a constraint or a linear hinge that is just met: that pushes as hard as it must.
    """

    ground: st.Statement
    is_up: bool
    distance: float
    force: float | None

    def to_dict(self) -> dict[str, Any]:
        return {**located(self.ground), "distance": self.distance, "force": self.force}

    def __str__(self) -> str:
        strength = (
            "just met" if self.force is None else f"force {self.force:.4g}, distance {self.distance:.4g}"
        )
        return f"{show(self.ground)}  # {'up' if self.is_up else 'down'}: {strength}"


@dataclass(frozen=True)
class AtomExplanation:
    """`pushes` are the strongest each way, and `omitted` counts the rest."""

    atom: str
    value: float
    pushes: Sequence[Push]
    omitted: int
    # Whether a line on decisions holds the value at the threshold.
    is_held: bool

    def to_dict(self) -> dict[str, Any]:
        ways = {way: [p.to_dict() for p in self.pushes if p.is_up == (way == "up")] for way in ("up", "down")}
        return {"atom": self.atom, "value": self.value, **ways, "omitted": self.omitted, "held": self.is_held}

    def __str__(self) -> str:
        held = ", held at the threshold by a requirement on decisions" if self.is_held else ""
        rest = [comment(f"and {self.omitted:,} weaker ground rules")] if self.omitted else []
        pushes = list(map(str, self.pushes)) or [comment("no ground rule pushes it")]
        return "\n".join([comment(f"{self.atom} = {self.value:.6g}{held}"), *pushes, *rest]) + "\n"


@dataclass(frozen=True, repr=False)
class ExplainResult(Result):
    rules: Sequence[RuleCost]
    atoms: Sequence[AtomExplanation]

    def to_dict(self) -> dict[str, Any]:
        parts = {
            "rules": [rule.to_dict() for rule in self.rules],
            "atoms": [atom.to_dict() for atom in self.atoms],
        }
        return {**super().to_dict(), **parts}

    def __str__(self) -> str:
        return "\n".join(
            [super().__str__(), "".join(f"{rule}\n" for rule in self.rules), *map(str, self.atoms)]
        )


def explain(program: Program, request: Request, atoms: Sequence[str], top: int) -> ExplainResult:
    inference = Inference(load_policy(program, request), request)
    program, relations = inference.loaded.program, inference.loaded.relations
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
        _explained(atom, target, pushes[target], outcome, top) for atom, target in targets.items()
    ]
    return ExplainResult(result.counts, result.warnings, result.converged, result.rules, explanations)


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
