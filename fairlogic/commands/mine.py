"""`mine`: the subgroups that a measure sets furthest apart."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from fairlogic.commands.check import judged
from fairlogic.data.output import write_files
from fairlogic.evaluation.requirements import bind_lines
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import Source, counted, error, raise_errors, warning
from fairlogic.language.lines import lower_line
from fairlogic.language.parser import parse_statements
from fairlogic.language.printer import comment, show
from fairlogic.language.program import Program
from fairlogic.loading.loaded_policy import LoadedPolicy, load_policy
from fairlogic.loading.request import Request
from fairlogic.measures.finding_text import figure, interval
from fairlogic.measures.findings import Finding, GroupResult
from fairlogic.render.plots import check_plot, draw_intervals
from fairlogic.results.base import Result

_USUAL_SUPPORT, _USUAL_DEPTH = Fraction(5, 100), 3


@dataclass(frozen=True)
class Mining:
    top: int = 10
    support: float | str | None = None
    depth: int | None = None
    measure: str = "parity_gap(g)"
    over: str = "rows"
    plot: Path | None = None


@dataclass(frozen=True, repr=False)
class MineResult(Result):
    finding: Finding
    names: Sequence[str]
    measure: sx.Expr
    support: Fraction
    files: Sequence[Path] = ()

    @property
    def is_optimal(self) -> bool:
        return self.finding.is_exhaustive

    @property
    def summary(self) -> str:
        finding, sure = self.finding, sum(result.is_significant for result in self.finding.results)
        if not finding.results:
            return f"{super().summary}; {finding.reason}"
        depth = f" of up to {counted(finding.depth, 'attribute')}" if finding.depth else ""
        proof = "the first is proved the largest" if self.is_optimal else "a larger one may exist"
        chance = (
            f"{sure} of the {len(finding.results)} shown differ from 0 beyond chance"
            if sure
            else "all could be chance"
        )
        searched = counted(finding.searched or 0, "subgroup") + depth
        return f"{super().summary}; {searched} searched; {proof}; {chance}"

    def to_dict(self) -> dict[str, Any]:
        keys = ("group", "rows", "group_rows", "value", "exact", "low", "high", "margin")
        groups = [
            {
                "name": name,
                **{k: v for k, v in result.to_dict().items() if k in keys},
                "significant": result.is_significant,
            }
            for name, result in zip(self.names, self.finding.results, strict=True)
        ]
        return {
            **super().to_dict(),
            "measure": show(self.measure),
            "support": float(self.support),
            "depth": self.finding.depth,
            "searched": self.finding.searched or 0,
            "optimal": self.is_optimal,
            "missing": self.finding.missing,
            "samples": self.finding.samples,
            "groups": groups,
            "files": list(map(str, self.files)),
        }

    @property
    def definitions(self) -> str:
        unit = "sample" if self.finding.samples else "row"
        heading = f"{show(self.measure)}, with 95% intervals that allow for the search"
        lines = [
            f"{show(st.Let(name, (), result.group))}  # {counted(result.rows, unit)}, {figure(result.value)}"
            f" {interval(result)}{'' if result.is_significant else ', could be chance'}"
            for name, result in zip(self.names, self.finding.results, strict=True)
        ]
        unknown = (
            f"{counted(self.finding.missing, 'row')} with a missing value count only where it does not matter"
        )
        return (
            "\n".join([comment(heading), *lines, *[comment(unknown)] * bool(self.finding.missing)]) + "\n"
            if lines
            else ""
        )

    def __str__(self) -> str:
        return super().__str__() + self.definitions


def mine(program: Program, request: Request, asked: Mining) -> MineResult:
    if (
        asked.top < 1
        or (asked.depth is not None and asked.depth < 1)
        or asked.over not in ("rows", "samples")
    ):
        raise error("`top` and `depth` are at least 1, and `over` is rows or samples")
    check_plot(asked.plot)
    loaded = load_policy(program, request, in_parts=asked.over == "rows")
    result = mined(loaded, request, asked)
    if not asked.plot:
        return result
    groups: Sequence[GroupResult] = result.finding.results
    draw = partial(draw_intervals, groups, show(result.measure), asked.plot.suffix[1:])
    write_files({asked.plot: draw}, request.input_files(program))
    return replace(result, files=[asked.plot])


def mined(loaded: LoadedPolicy, request: Request, asked: Mining) -> MineResult:
    """Unless they are given, the support and depth are those of the policy's own `subgroups`."""
    parts = (part for line in bind_lines(loaded) for node in line.parts for part in sx.walk(node))
    own = next((part for part in parts if isinstance(part, sx.Subgroups)), sx.Subgroups((), _USUAL_SUPPORT))
    support, depth = own.support if asked.support is None else _share(asked.support), asked.depth or own.depth
    measure = _measure(asked.measure)
    family = sx.Call("subgroups", (sx.Number(support), *([sx.number(depth)] if depth else [])))
    line = lower_line(
        st.Report((measure,), st.Scope((sx.Loop("g", (family,)),), population=asked.over)), loaded.binder
    )
    raise_errors(loaded.diagnostics)
    if line.strata:
        raise error("the measure does not name the group", measure.span, "call it g, as in parity_gap(g)")
    loaded = replace(loaded, finder=replace(loaded.finder, top=asked.top, usual_depth=_USUAL_DEPTH))
    counts, warnings, converged, (finding,) = judged(loaded, [line], request)
    if not finding.results:
        warnings.append(warning(finding.reason or "no group matches", hint="lower the support"))
    names = [name for name, _ in zip(_free_names(loaded), finding.results, strict=False)]
    return MineResult(
        counts, warnings, converged, finding, names, measure, support, inputs=loaded.model_inputs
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
    return (name for number in count(1) if not loaded.binder.defines(name := f"subgroup{number}"))
