"""`verify`: prove where a model's decision does not depend on the sensitive attributes."""

from __future__ import annotations

import math

from fairlogic.evaluation.binding import bind_lines
from fairlogic.forms.base import Unreadable
from fairlogic.language.diagnostics import InputError, error
from fairlogic.language.program import Program
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.loader import load_policy
from fairlogic.loading.request import Request
from fairlogic.options import VerifyOptions
from fairlogic.results.verify import VerifyResult
from fairlogic.verification.verifying import verified


def verify(program: Program, request: Request, options: VerifyOptions) -> VerifyResult:
    """Load the policy, and prove where its model's decision does not depend on the attributes."""
    if not 0 < options.effort < math.inf:
        raise error("`effort` is a number above 0")
    loaded = bind_lines(load_policy(program, request))
    try:
        if options.hard_voting:
            loaded = _with_hard_voting(loaded)
        return verified(loaded, options)
    except Unreadable as part:
        raise _unreadable(part) from None


def _unreadable(part: Unreadable) -> InputError:
    """The error for a model whose inside cannot be read."""
    return error(
        f"`verify` cannot read {part}",
        hint="it reads trees, linear models, ReLU networks and rules; `fairlogic search` tests any model",
    )


def _with_hard_voting(loaded: LoadedPolicy) -> LoadedPolicy:
    model = loaded.require_model().model
    predictor = model.predictor.with_hard_voting()
    return loaded.with_model(model.with_predictor(predictor))
