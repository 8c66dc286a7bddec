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
