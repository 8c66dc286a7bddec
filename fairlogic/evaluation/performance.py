"""The measures of how well a policy's model does."""

from __future__ import annotations

from fairlogic.language import syntax as sx
from fairlogic.language.schema import Kind
from fairlogic.loading.loaded_policy import LoadedPolicy


def performance_measures(loaded: LoadedPolicy, group: sx.Expr = sx.TRUE) -> dict[str, sx.Measure]:
    """A group's accuracy, AUC and selection rate, as far as the policy has a label, a score and a decision.

    They are bound already, so that no definition in the policy can give them another meaning.
    """
    measures = {}
    decision = loaded.decision
    label = _bound(loaded, "label")
    score = _bound(loaded, "score")
    binder = loaded.binder()
    if label is not None and not sx.contains(label := binder.types.formula(label), sx.Invalid):
        if decision is not None:
            is_right = sx.Or((sx.And((decision, label)), sx.And((sx.Not(decision), sx.Not(label)))))
            measures["accuracy"] = sx.Measure("mean", is_right, group)
        if score is not None and binder.types.kind(score) is Kind.NUMBER:
            measures["auc"] = sx.Measure("auc", score, group, arguments=(label,))
    if decision is not None:
        measures["selection_rate"] = sx.Measure("mean", decision, group)
    return measures


def _bound(loaded: LoadedPolicy, name: str) -> sx.Expr | None:
    value = loaded.binder().value(sx.Name(name))
    return None if sx.contains(value, sx.Invalid) else value
