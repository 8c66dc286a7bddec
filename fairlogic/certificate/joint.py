"""Decisions that `infer` made jointly. Their values are stored, so `recheck` need not find them again."""

from __future__ import annotations

from typing import Any

import numpy as np

from fairlogic.certificate.folder import Json
from fairlogic.inference.joint import Inference, enforced
from fairlogic.language.conflicts import InfeasibleError
from fairlogic.language.diagnostics import error
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.request import Request
from fairlogic.measures.counting.lines import settled
from fairlogic.runtime.arrays import Floats

# How far the solver's values may be from meeting a hard rule.
_MOST_VIOLATION = 1e-3


def joint_values(loaded: LoadedPolicy, request: Request) -> Floats:
    """The value of each of the rules' unknowns, as `infer` gives them with the same seed."""
    inference = Inference(loaded, request)
    rules = inference.rules
    outcome, _ = inference.solve(rules, inference.lines)
    if outcome.status == "infeasible":
        origins = [*rules.statements, *(line.statement for line in enforced(inference.lines))]
        raise InfeasibleError([origins[origin] for origin in outcome.conflict])
    if outcome.status != "optimal":
        raise error("the solver did not converge, so there are no joint decisions to certify")
    return outcome.values[: rules.problem.variables]


def stored_values(proofs: Any, loaded: LoadedPolicy) -> Floats:
    """The values in the file of proofs. Raises `InputError` unless the rules allow them."""
    problem = loaded.require_rules().problem
    try:
        values = np.array(proofs["joint"], np.float64)
    except (LookupError, TypeError, ValueError, OverflowError):
        raise error("the file of proofs does not hold the joint scores") from None
    if values.shape != (problem.variables,) or not ((values >= 0) & (values <= 1)).all():
        raise error("the joint scores are not one value from 0 to 1 for each unknown")
    if problem.violation(values) > _MOST_VIOLATION:
        raise error("the joint scores break a hard rule")
    return values


def with_joint_values(loaded: LoadedPolicy, values: Floats) -> LoadedPolicy:
    """The policy whose rows have the scores among `values`."""
    return loaded.decided_jointly(values[loaded.require_rules().variable_of])


def joint_json(loaded: LoadedPolicy, values: Floats) -> Json:
    """The document's `joint`: the rules' cost, and how many decisions the requirements changed."""
    changed = None
    if decision := loaded.decision:
        alone = loaded.with_atoms([decision])
        before, after = (
            own.scored_rows().sample.evaluate(settled(decision, own.scored_rows()))
            for own in (alone, with_joint_values(alone, values))
        )
        changed = int((before != after).sum())
    return {"objective": loaded.require_rules().problem.objective(values), "changed": changed}
