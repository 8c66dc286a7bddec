"""`mine`: the subgroups that a measure sets furthest apart."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from fairlogic.auditing.mining import mined
from fairlogic.data.output import write_files
from fairlogic.evaluation.binding import bind_lines
from fairlogic.language.printer import show
from fairlogic.language.program import Program
from fairlogic.loading.loader import load_policy
from fairlogic.loading.request import Request
from fairlogic.options import MineOptions, as_path
from fairlogic.render.plots import check_plot, draw_intervals
from fairlogic.results.mine import MineResult


def mine(program: Program, request: Request, options: MineOptions) -> MineResult:
    """Load the policy, find its worst subgroups, and draw them if a plot is asked for."""
    plot = as_path(options.plot)
    check_plot(plot)
    loaded = bind_lines(load_policy(program, request, in_parts=options.over == "rows"))
    result = mined(loaded, options)
    if not plot:
        return result
    draw = partial(draw_intervals, result.finding.results, show(result.measure), plot.suffix[1:])
    write_files({plot: draw}, request.input_files(program))
    return replace(result, files=[plot])
