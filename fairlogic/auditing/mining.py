"""Finds the subgroups that a measure sets furthest apart."""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction
from itertools import count

from fairlogic.auditing.checking import checked
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Source, diagnose, error, raise_errors
from fairlogic.language.lines import lower_line
from fairlogic.language.parser import parse_statements
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.options import MineOptions
from fairlogic.results.mine import MineResult
from fairlogic.subgroups.finder import SubgroupFinder

_USUAL_SUPPORT = Fraction(5, 100)
_USUAL_DEPTH = 3


def mined(loaded: LoadedPolicy, options: MineOptions) -> MineResult:
    """Mine a loaded policy. Unless given, the support and depth are those of its own `subgroups`."""
    parts = (part for line in loaded.lines for node in line.parts for part in sx.walk(node))
    declared = next(
        (part for part in parts if isinstance(part, sx.Subgroups)), sx.Subgroups((), _USUAL_SUPPORT)
    )
    support = declared.support if options.support is None else _share(options.support)
    depth = options.depth or declared.depth
    measure = _measure(options.measure)
    arguments = [sx.Number(support)]
    if depth:
        arguments.append(sx.number(depth))
    family = sx.Call("subgroups", tuple(arguments))
    binder = loaded.binder()
    line = lower_line(
        st.Report((measure,), st.Scope((sx.Loop("g", (family,)),), population=options.over)), binder
    )
    raise_errors(binder.diagnostics)
    if line.strata:
        raise error("the measure does not name the group", measure.span, "call it g, as in parity_gap(g)")
    finder = SubgroupFinder(loaded.context, options.top, _USUAL_DEPTH)
    judged = checked(loaded.noting(binder.diagnostics), [line], finder)
    (finding,) = judged.findings
    warnings = list(judged.warnings)
    if not finding.results:
        warnings.append(
            diagnose(Code.NO_SUBGROUP, finding.reason or "no group matches", hint="lower the support")
        )
    names = [name for name, _ in zip(_free_names(loaded), finding.results, strict=False)]
    return MineResult(
        counts=judged.counts,
        warnings=warnings,
        converged=judged.converged,
        finding=finding,
        names=names,
        measure=measure,
        support=support,
        inputs=loaded.model_inputs,
    )


def _share(given: float | str) -> Fraction:
    text = str(given).strip()
    try:
        share = Fraction(text.removesuffix("%").strip()) / (100 if text.endswith("%") else 1)
    except (ValueError, ZeroDivisionError):
        share = Fraction(-1)
    if not 0 <= share < 1:
        raise error(f"the support is a share of the rows, not {given}", hint="write 0.05 or 5%")
    return share


def _measure(text: str) -> sx.Expr:
    """A metric's bare name stands for it on `g`."""
    written = f"{text.strip()}(g)" if text.strip().isidentifier() else text
    match parse_statements(Source("measure", f"report {written}")):
        case (st.Report((measure,), scope),) if scope == st.Scope():
            return measure
    raise error("the measure is one expression about `g`", hint="such as equal_opportunity_gap(g)")


def _free_names(loaded: LoadedPolicy) -> Iterator[str]:
    return (name for number in count(1) if not loaded.defines(name := f"subgroup{number}"))
