"""Chooses and gathers the explanations that apply to a policy's model."""

from __future__ import annotations

from dataclasses import replace

from fairlogic.evaluation.binding import bind_lines
from fairlogic.explain.drivers import drivers_of
from fairlogic.explain.proxies import proxies_of
from fairlogic.explain.rules import explain_rules
from fairlogic.language.diagnostics import error
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.request import Request, unused
from fairlogic.loading.scorers import ModelScorer
from fairlogic.options import ExplainOptions
from fairlogic.results.base import RowCounts
from fairlogic.results.explain import ExplainResult


def explained(loaded: LoadedPolicy, request: Request, options: ExplainOptions) -> ExplainResult:
    """Explain a trained model, a table's rules or a relational program."""
    if loaded.relations is not None:
        return explain_rules(loaded, request, options)
    if isinstance(loaded.require_scorer("`explain`"), ModelScorer):
        result = _for_trained_model(loaded, options)
    else:
        result = explain_rules(loaded, request, options)
    return _with_proxies_and_drivers(result, bind_lines(loaded))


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


def _with_proxies_and_drivers(result: ExplainResult, loaded: LoadedPolicy) -> ExplainResult:
    """The result with what holds of any model on a table. The policy must be bound."""
    attributes, proxy_warnings = proxies_of(loaded)
    drivers, driver_warnings = drivers_of(loaded)
    warnings = [*loaded.warnings, *result.warnings, *proxy_warnings, *driver_warnings]
    return replace(result, warnings=list(dict.fromkeys(warnings)), attributes=attributes, drivers=drivers)
