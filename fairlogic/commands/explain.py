"""`explain`: the proxies of each sensitive attribute, the drivers of each gap, and what rules cost."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from fairlogic.data.output import check_outputs, write_files
from fairlogic.explain.explaining import explained
from fairlogic.language.diagnostics import error
from fairlogic.language.program import Program
from fairlogic.loading.loader import load_policy
from fairlogic.loading.request import Request
from fairlogic.options import ExplainOptions, as_path
from fairlogic.render.plots import check_plot, draw_explanation
from fairlogic.results.explain import ExplainResult


def explain(program: Program, request: Request, options: ExplainOptions) -> ExplainResult:
    """Load the policy, explain its model, and draw that if a plot is asked for."""
    plot = as_path(options.plot)
    check_plot(plot)
    check_outputs(filter(None, [plot]), request.input_files(program))
    loaded = load_policy(program, request)
    if loaded.relations is not None and plot:
        raise error("the plot shows a table's proxies and drivers, and this program works on relations")
    result = explained(loaded, request, options)
    if not plot:
        return result
    write_files({plot: partial(draw_explanation, result, plot.suffix[1:])})
    return replace(result, files=[plot])
