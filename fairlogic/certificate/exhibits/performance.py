"""The exhibit on how often decisions are favourable, and how good they are, overall and by group."""

from __future__ import annotations

from fairlogic.certificate.exhibits.exhibit import Exhibit
from fairlogic.certificate.folder import Json
from fairlogic.commands.check import checked
from fairlogic.evaluation.performance import performance_measures
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import InputError, raise_errors
from fairlogic.language.lines import lower_line
from fairlogic.language.parser import parse_expression
from fairlogic.language.printer import show
from fairlogic.loading.loaded_policy import LoadedPolicy

_MEASURES = {
    "selection_rate": "rate(decision given g)",
    "accuracy": "rate(decision & label | !decision & !label given g)",
    "auc": "auc(score, label given g)",
}
_EVERYONE = sx.Braces((sx.TRUE,))


class PerformanceExhibit(Exhibit):
    key = "performance"

    def make(self) -> Json | None:
        loaded = self.audit.loaded
        overall = figures_by_group(loaded, _EVERYONE)
        if not overall:
            return None
        attributes = [
            {"attribute": show(attribute.spelling), "groups": figures_by_group(loaded, attribute.spelling)}
            for attribute in loaded.sensitive
            if not any(map(self.audit.privacy.identifies, sx.columns_read(attribute)))
        ]
        return {"overall": overall[0], "attributes": [own for own in attributes if own["groups"]]}


def overall_figures(loaded: LoadedPolicy) -> Json:
    """The selection rate, accuracy and AUC of all the rows. Each is None where the policy cannot give it."""
    (figures,) = figures_by_group(loaded, _EVERYONE) or [{}]
    return {name: figures.get(name) for name in _MEASURES}


def figures_by_group(loaded: LoadedPolicy, family: sx.Expr) -> list[Json]:
    """Each group's rows and figures. There are none if nothing can be measured, or a limit is passed."""
    available = performance_measures(loaded)
    has_score = loaded.has_model or ("score", 0) in loaded.program.definitions
    has_score |= "score" in loaded.vocabulary.schema.names
    names = [name for name in _MEASURES if name in available and (name != "auc" or has_score)]
    if not names:
        return []
    measures = tuple(parse_expression(_MEASURES[name]) for name in names)
    binder = loaded.binder()
    try:
        line = lower_line(st.Report(measures, st.Scope((sx.Loop("g", (family,)),))), binder)
        raise_errors(binder.diagnostics)
        (finding,) = checked(loaded, [line]).findings
    except InputError:
        return []
    groups = []
    for start in range(0, len(finding.results), len(names)):
        own = finding.results[start : start + len(names)]
        values = {name: result.to_dict()["value"] for name, result in zip(names, own, strict=True)}
        groups.append(
            {
                "group": show(own[0].group),
                "rows": own[0].size,
                "fewest_rows": min(filter(None, (result.thinnest_sample for result in own)), default=0),
                **{name: values.get(name) for name in _MEASURES},
            }
        )
    return groups
