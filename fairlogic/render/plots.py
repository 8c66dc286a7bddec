"""Plots that a command writes on request."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from fairlogic.language.diagnostics import error, missing_package
from fairlogic.language.printer import show
from fairlogic.measures.findings import GroupResult
from fairlogic.results.explain import ExplainResult
from fairlogic.results.repair import RepairResult

_MOST_PANELS = 12
_MOST_BARS = 12


def check_plot(path: Path | None) -> None:
    """Raise, before any work is done, if a plot cannot be drawn to `path`."""
    if path and path.suffix not in (".png", ".svg", ".pdf"):
        raise error(f"a plot is a .png, .svg or .pdf file, not {path.name}")
    if path and find_spec("matplotlib") is None:
        raise missing_package("matplotlib", "plot")


def draw_intervals(results: Sequence[GroupResult], measure: str, kind: str, path: Path) -> None:
    """Plot each group's value and interval, to a file of the format `kind`."""
    from matplotlib.figure import Figure

    results = [result for result in results if result.value is not None]
    figure = Figure(figsize=(10, 1.2 + 0.5 * len(results)), layout="constrained")
    axes = figure.subplots()
    for place, result in enumerate(results):
        colour = "firebrick" if result.is_significant else "grey"
        if math.isfinite(result.high - result.low):
            axes.plot([result.low, result.high], [place, place], color=colour)
        axes.plot([float(result.value or 0)], [place], "o", color=colour)
    labels = [textwrap.fill(f"{show(result.group)}  ({result.rows:,})", 70) for result in results]
    axes.set_yticks(range(len(results)), labels, parse_math=False, fontsize=9)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_xlabel(f"{measure}, with 95% intervals; grey could be chance", parse_math=False)
    axes.invert_yaxis()
    figure.savefig(path, format=kind, dpi=120)


def draw_explanation(result: ExplainResult, kind: str, path: Path) -> None:
    """Plot a panel of bars for each attribute's proxies and for each gap's drivers."""
    from matplotlib.figure import Figure

    panels: list[tuple[str, float, dict[str, float]]] = []
    for attribute in result.attributes:
        bars = {"all together": attribute.together.auc} if attribute.together else {}
        bars |= {str(single.input): single.auc for single in attribute.inputs}
        panels.append(
            (f"How well the inputs predict {attribute.attribute} (AUC on held-out rows)", 0.5, bars)
        )
    for driver in result.drivers:
        title = f"Shares of the gap of {driver.gap:+.3f} of {show(driver.rows)} to {show(driver.reference)}"
        panels.append((title, 0.0, dict(driver.contributions)))
    panels = panels[:_MOST_PANELS] or [("There is no sensitive attribute, and no failing gap", 0.0, {})]
    figure = Figure(figsize=(9, 3 * len(panels)), layout="constrained")
    for axes, (title, origin, bars) in zip(
        figure.subplots(len(panels), squeeze=False)[:, 0], panels, strict=True
    ):
        names = list(bars)[:_MOST_BARS]
        axes.barh(range(len(names)), [bars[name] - origin for name in names], left=origin, color="steelblue")
        axes.set_yticks(range(len(names)), names, parse_math=False, fontsize=9)
        axes.set_title(textwrap.fill(title, 90), parse_math=False, fontsize=10)
        axes.axvline(origin, color="black", linewidth=0.8)
        axes.invert_yaxis()
    figure.savefig(path, format=kind, dpi=120)


def draw_frontier(result: RepairResult, kind: str, path: Path) -> None:
    """Plot accuracy against each line's worst value, for every model that `repair` tried."""
    from matplotlib.figure import Figure

    claims = [finding for finding in result.after.findings if finding.kind != "report"][:_MOST_PANELS]
    series = [
        ("tried", "o", "grey", result.frontier),
        ("given", "s", "firebrick", [result.before]),
        ("given, with its cut-off moved", "^", "darkorange", [result.baseline] if result.baseline else []),
        ("chosen", "*", "green", [result.after]),
    ]
    figure = Figure(figsize=(8, 4 * len(claims)), layout="constrained")
    for axes, claim in zip(figure.subplots(len(claims), squeeze=False)[:, 0], claims, strict=True):
        for label, marker, colour, standings in series:
            points = [(standing.worst_value(claim.source), standing.accuracy) for standing in standings]
            if points := [point for point in points if point[0] is not None]:
                axes.plot(*zip(*points, strict=True), marker, color=colour, label=label, markersize=9)
        for bound in claim.line.bounds:
            axes.axvline(float(bound.value), color="black", linewidth=0.8, label="bound")
        axes.set_xlabel(textwrap.fill(f"the worst group's value in: {claim.source}", 90), parse_math=False)
        axes.set_ylabel(f"{result.after.merit} on held-out rows")
        axes.legend()
    figure.savefig(path, format=kind, dpi=120)
