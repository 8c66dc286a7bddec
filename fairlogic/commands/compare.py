"""`compare`: several models under one policy, each against the first."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from fairlogic.auditing.comparing import compared, loaded_candidate
from fairlogic.language.diagnostics import error
from fairlogic.language.program import Program
from fairlogic.loading.request import Request
from fairlogic.options import CompareOptions
from fairlogic.results.compare import CompareResult


def compare(program: Program, request: Request, options: CompareOptions) -> CompareResult:
    """Load the policy under each model, and compare them."""
    models = options.models
    if not isinstance(models, Mapping) or len(models) < 2 or any(model is None for model in models.values()):
        hint = 'in Python, write   models={"current": a, "candidate": b}'
        raise error("`compare` needs two models or more, each under a name", hint=hint)
    names = list(map(str, models))
    policies = [
        loaded_candidate(program, replace(request, model=model), str(name)) for name, model in models.items()
    ]
    return compared(names, policies, request.context)
