"""`verify` for a linear model."""

from __future__ import annotations

import math

from fairlogic.evaluation.attempts import attempt_on_linear
from fairlogic.evaluation.proving.referee import ProofAttempt
from fairlogic.forms.linear import LinearForm
from fairlogic.provers.linear.covering import LinearCover
from fairlogic.runtime.context import RunContext
from fairlogic.verification.problem import Acceptance, CoverProblem, Found


class OnLinear:
    """The searches of one problem."""

    is_too_large = False

    def __init__(self, problem: CoverProblem, context: RunContext) -> None:
        assert isinstance(problem.model.neutral, LinearForm)
        self._form = problem.model.neutral
        self._problem = problem
        self._context = context

    def attempt(self, seconds: float, context: RunContext) -> ProofAttempt:
        """Try the question for all inputs, with so much work and within this context's time."""
        return attempt_on_linear(self._form, self._problem.obligation, context, seconds)

    def find_conditions(self, found: Found, accept: Acceptance) -> None:
        """Short conditions and, if they leave places over, longer ones."""
        problem = self._problem
        options = problem.options
        cover = LinearCover(
            self._form, problem.obligation, problem.rows, problem.weights, problem.is_inside, self._context
        )
        cover.extend(found.conditions, options.top, problem.most_items, options.effort, accept)
        if options.max_length is None:
            cover.extend(found.conditions, options.top, math.inf, options.effort, accept)
