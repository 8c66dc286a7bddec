"""The accuracy and fairness of several learned models, as a table and a plot."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from itertools import chain, count
from pathlib import Path

import polars as pl

from fairlogic.data.output import Writer, table_writer
from fairlogic.language.diagnostics import error
from fairlogic.language.printer import show
from fairlogic.learning.validation import Candidate
from fairlogic.measures.findings import worst_result

_HEADER = b"accuracy,auc,auc_pr,mse,selection_rate,"


def frontier_table(plot: Path) -> Path:
    """Where the table goes: beside the plot, under a name that no file has but an earlier such table."""
    numbered = (plot.with_name(f"{plot.stem}-{number}.csv") for number in count(2))
    return next(filter(_is_free, chain([plot.with_suffix(".csv")], numbered)))


def _is_free(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(_HEADER)) == _HEADER
    except OSError:
        return not os.path.lexists(path)


def frontier_writers(points: Sequence[Candidate], plot: Path, table: Path) -> dict[Path, Writer]:
    """The first point is the model that was learned."""
    rows = [{**document, **document.pop("values")} for document in (point.to_dict() for point in points)]
    if not any(found.kind != "report" and found.results for found in points[0].findings):
        raise error("a frontier needs a `require` or `prefer` line")
    return {
        table: table_writer(pl.DataFrame(rows).drop("values", strict=False), table),
        plot: partial(_draw, points, plot.suffix[1:]),
    }


def _draw(points: Sequence[Candidate], kind: str, path: Path) -> None:
    from matplotlib.figure import Figure

    lines = [
        index for index, found in enumerate(points[0].findings) if found.kind != "report" and found.results
    ]
    figure = Figure(figsize=(5.5 * len(lines), 4), layout="constrained")
    accuracies = [float(point.figures["accuracy"] or 0) for point in points]
    for axes, index in zip(figure.subplots(1, len(lines), squeeze=False)[0], lines, strict=True):
        results = [worst_result(point.findings[index])[1] for point in points]
        values = [float("nan") if result.value is None else float(result.value) for result in results]
        axes.plot(values[1:], accuracies[1:], "o", color="grey", label="with eased bounds")
        axes.plot(values[:1], accuracies[:1], "*", markersize=15, label="the learned model")
        for bound in points[0].findings[index].line.bounds:
            axes.axvline(float(bound.value), linestyle="--", color="firebrick", label="the bound")
        axes.set_xlabel(f"{show(results[0].measure)}, worst group", parse_math=False)
        axes.set_ylabel("held-out accuracy")
        axes.legend()
    figure.savefig(path, format=kind, dpi=120)
