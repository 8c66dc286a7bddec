"""`explain`: the proxies of each sensitive attribute, the drivers of each gap, and what rules cost."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from fairlogic.data.output import check_outputs, write_files
from fairlogic.evaluation.binding import bind_lines
from fairlogic.explain.drivers import drivers_of
from fairlogic.explain.proxies import proxies_of
from fairlogic.explain.rules import explain_rules
from fairlogic.language.diagnostics import error
from fairlogic.language.program import Program
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.loader import load_policy
from fairlogic.loading.request import Request, unused
from fairlogic.loading.scorers import ModelScorer
from fairlogic.options import ExplainOptions
from fairlogic.render.plots import check_plot, draw_explanation
from fairlogic.results.base import RowCounts
from fairlogic.results.explain import ExplainResult


def explain(program: Program, request: Request, options: ExplainOptions) -> ExplainResult:
    """Explain a trained model, a table's rules or a relational program."""
    check_plot(options.plot)
    check_outputs(filter(None, [options.plot]), request.input_files(program))
    loaded = load_policy(program, request)
    if loaded.relations is not None and options.plot:
        raise error("the plot shows a table's proxies and drivers, and this program works on relations")
    if loaded.relations is None:
        loaded.require_scorer("`explain`")
    if isinstance(loaded.scorer, ModelScorer):
        result = _for_trained_model(loaded, options)
    else:
        result = explain_rules(loaded, request, options)
    if loaded.relations is not None:
        return result

    result = with_proxies_and_drivers(result, bind_lines(loaded))
    if not options.plot:
        return result
    write_files({options.plot: partial(draw_explanation, result, options.plot.suffix[1:])})
    return replace(result, files=[options.plot])


def _for_trained_model(loaded: LoadedPolicy, options: ExplainOptions) -> ExplainResult:
    if options.atoms:
        raise error("a table has no atoms to explain", hint="`predict` gives the reasons for each refusal")
    warnings = [unused("--top", "no atom is named")] if options.top != ExplainOptions.top else []
    return ExplainResult(
        counts=RowCounts.of(loaded.rows),
        warnings=warnings,
        converged=True,
        rules=(),
        atoms=(),
        inputs=loaded.model_inputs,
    )


def with_proxies_and_drivers(result: ExplainResult, loaded: LoadedPolicy) -> ExplainResult:
    """The result with what holds of any model on a table. The policy must be bound."""
    attributes, proxy_warnings = proxies_of(loaded)
    drivers, driver_warnings = drivers_of(loaded)
    warnings = [*loaded.warnings, *result.warnings, *proxy_warnings, *driver_warnings]
    return replace(result, warnings=list(dict.fromkeys(warnings)), attributes=attributes, drivers=drivers)
