"""New weights and bounds for a program that is already grounded."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real

from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import counted, error, listing
from fairlogic.language.lines import Bound, Line
from fairlogic.language.printer import quoted
from fairlogic.measures.judging import written_measures

Weights = Sequence[float] | Mapping[int, float]
Bounds = Mapping[str, float | tuple[float, float]] | Mapping[int, float | tuple[float, float]]


def new_weights(rules: Sequence[st.Rule], given: Weights) -> list[float]:
    """A weight for each rule. `given` has one for each weighted rule, or maps some positions to one."""
    weighted = [index for index, rule in enumerate(rules) if rule.weight]
    if not isinstance(given, Mapping) and len(given) != len(weighted):
        raise error(f"the program has {counted(len(weighted), 'weighted rule')}, not {len(given)}")
    weights = [float(rule.weight.value) if rule.weight else 0.0 for rule in rules]
    by_position = given if isinstance(given, Mapping) else dict(enumerate(given))
    for position, weight in by_position.items():
        if position not in range(len(weighted)):
            raise error(
                f"there is no weighted rule {position!r}", hint=f"they count from 0 to {len(weighted) - 1}"
            )
        index = weighted[position]
        if _finite(weight) != 0 and (weight < 0) != (weights[index] < 0):
            raise error("a new weight keeps the sign of the old one", rules[index].span)
        weights[index] = float(weight)
    return weights


def with_bounds(lines: Sequence[Line], given: Bounds) -> list[Line]:
    """`lines` with new bounds. `given` names a line by its name or its line number."""
    changed = list(lines)
    for key, limits in given.items():
        matches = [index for index, line in enumerate(lines) if key in _keys(line)]
        if not matches:
            known = [_key_text(other) for line in lines for other in _keys(line)]
            hint = f"the names and lines are {listing(known, 20)}"
            raise error(f"there is no requirement {key!r}", hint=hint)
        numbers = limits if isinstance(limits, Sequence) else [limits]
        for index in matches:
            changed[index] = _rebounded(lines[index], numbers)
    return changed


def _keys(line: Line) -> list[str | int]:
    """The name and the line number by which a requirement's bounds can be changed."""
    statement = line.statement
    if not isinstance(statement, st.Require) or line.is_universal:
        return []
    keys: list[str | int] = []
    if statement.name:
        keys.append(statement.name)
    if statement.span:
        keys.append(statement.span.line)
    return keys


def _key_text(key: str | int) -> str:
    return quoted(key) if isinstance(key, str) else str(key)


def _rebounded(line: Line, limits: Sequence[float]) -> Line:
    """`line` with `limits` as its bounds, the lower one first."""
    assert isinstance(line.statement, st.Require)
    if len(limits) != len(line.bounds):
        hint = "give one number, or (low, high) for two"
        raise error(f"this line has {counted(len(line.bounds), 'bound')}", line.statement.span, hint)
    rising = sorted(line.bounds, key=lambda bound: "<" in bound.operator)
    bounds = [
        Bound(old.operator, sx.number(_finite(new)).value) for old, new in zip(rising, limits, strict=True)
    ]
    (measure,) = written_measures(line)
    claim = sx.all_of(sx.compare(measure, bound.operator, sx.Number(bound.value)) for bound in bounds)
    return replace(line, statement=replace(line.statement, claim=claim), bounds=tuple(bounds))


def _finite(value: object) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise error(f"{value!r} is not a finite number")
    return float(value)
