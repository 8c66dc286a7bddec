"""`certify`: the verdict, and whichever of mining, search and verification apply, as one document."""

from __future__ import annotations

import platform
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from sys import modules
from typing import Any

from fairlogic.language import statements as st
from fairlogic.language.printer import show, show_all
from fairlogic.language.program import Program
from fairlogic.predictors.ensembles.neutral import Unreadable
from fairlogic.runtime.budget import Budget
from fairlogic.runtime.version import VERSION
from fairlogic.workflows.check import judged
from fairlogic.workflows.fingerprints import fingerprints
from fairlogic.workflows.program_files import portable_statements
from fairlogic.workflows.request import Request
from fairlogic.workflows.requirements import bind_lines
from fairlogic.workflows.results import CheckResult
from fairlogic.workflows.sections import Json, NotApplicable, Sections
from fairlogic.workflows.study import open_study

CERTIFICATE_FORMAT = 1
_LIBRARIES = {
    name: name for name in ("numpy", "polars", "xgboost", "lightgbm", "keras", "torch", "onnxruntime")
}
_LIBRARIES["sklearn"] = "scikit-learn"


@dataclass(frozen=True)
class Certifying:
    title: str = "Fairness certificate"
    source: str | None = None
    with_rows: bool = False


@dataclass(frozen=True, eq=False)
class Evidence:
    """`proofs` has those of the requirements by their position, and those of the conditions in order."""

    checked: CheckResult
    document: Json
    proofs: Json


def gather(program: Program, request: Request, asked: Certifying, folder: Path) -> Evidence:
    """Only verification is timed, so that all that is counted comes out the same when it is counted again."""
    seconds, request = request.effort.seconds_left, request.untimed
    study = open_study(program, request)
    checked = CheckResult(
        *judged(study, bind_lines(study), request), study.favourable, inputs=study.model_inputs
    )
    sections, skipped = Sections(study, request, asked.with_rows), dict[str, str]()
    required = [finding for finding in checked.findings if finding.kind != "report"]
    proofs: Json = {"requirements": [list(finding.proofs) for finding in required], "conditions": []}

    def part(name: str, make: Callable[[], Json]) -> Json | None:
        try:
            return make()
        except NotApplicable as reason:
            skipped[name] = str(reason)
            return None

    document = {
        "format": CERTIFICATE_FORMAT,
        "title": asked.title,
        "verdict": checked.verdict,
        "created": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "seed": request.seed,
        "with_rows": asked.with_rows,
        "source": asked.source,
        **fingerprints(study, request, folder),
        "program": show_all(portable_statements(program, request, folder, with_model=True)),
        **checked.counts.to_dict(),
        "converged": checked.converged,
        "favourable": list(checked.favourable),
        "definitions": definitions(program),
        "requirements": list(map(sections.line, required)),
        "reports": [sections.line(finding) for finding in checked.findings if finding.kind == "report"],
        "subgroups": part("subgroups", sections.subgroups),
        "search": part("search", sections.search),
        "verification": part(
            "verification",
            lambda: _verification(sections, request.effort.within(seconds), proofs["conditions"]),
        ),
        "not_run": skipped,
        "warnings": [found.message for found in checked.warnings],
        "versions": _versions(),
    }
    return Evidence(checked, document, proofs)


def definitions(program: Program) -> list[str]:
    """What the policy takes to be sensitive, favourable and possible."""
    kinds = st.Sensitive, st.SensitiveTerms, st.Let, st.Assume
    data = program.one(st.Data)
    rows = [f"rows where {show(data.where)}"] if data and data.where else []
    rows += [f"rows weighted by {show(data.weight)}"] if data and data.weight else []
    return [*rows, *(show(found) for found in program.statements if isinstance(found, kinds))]


def _verification(sections: Sections, budget: Budget, proofs: list[Any]) -> Json:
    from fairlogic.workflows.verify import Verifying, verified

    sections.need_model()
    try:
        result = verified(
            replace(sections.study, binder=sections.study.binder.fresh()),
            budget,
            Verifying(),
            sections.request.workers,
        )
    except Unreadable as part:
        raise NotApplicable(f"proofs are for tree ensembles and rules, and cannot read {part}") from None
    if result.is_interrupted:
        raise KeyboardInterrupt
    proofs += [condition.proof for condition in result.conditions]
    found = result.to_dict()
    return {
        **{key: found[key] for key in ("question", "verdict", "reason", "conditions", "coverage", "ceiling")},
        "counterexamples": sections.examples(result.counterexamples),
        "domain": sections.domain(result.domain),
    }


def _versions() -> dict[str, str]:
    loaded = {
        package: getattr(modules[name], "__version__", "")
        for name, package in _LIBRARIES.items()
        if name in modules
    }
    return {"fairlogic": VERSION, "python": platform.python_version(), **loaded}
