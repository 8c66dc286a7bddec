"""The part of a certificate that decides its verdict: the policy's requirements and reports."""

from __future__ import annotations

from dataclasses import replace

from fairlogic.certificate.comparison import Comparison, holds_value
from fairlogic.certificate.folder import Json
from fairlogic.certificate.sections.input_claims import compare_domains, confirmed_claim
from fairlogic.certificate.sections.section import Audit
from fairlogic.commands import check
from fairlogic.language import statements as st
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic
from fairlogic.language.lines import Line
from fairlogic.language.printer import show
from fairlogic.language.program import Program
from fairlogic.language.sentences import heading, sentence, unit
from fairlogic.measures.findings import Finding
from fairlogic.results.base import CheckResult

_STATEMENT_KEYS = ("kind", "name", "source", "sentence", "bounds", "confidence", "is_universal")
_RESULT_KEYS = (
    "group",
    "measure",
    "heading",
    "unit",
    "verdict",
    "reference",
    "possible",
    "excused",
    "estimates",
    "fewest_rows",
)
_COUNT_KEYS = ("missing_rate", "missing_fewest_rows", "excluded", "not_compared")


def lines_json(checked: CheckResult, audit: Audit) -> Json:
    """The document's keys about the verdict and the lines."""
    entries = [_entry(finding, audit) for finding in checked.findings]
    return {
        "verdict": checked.verdict,
        **checked.counts.to_dict(),
        "converged": checked.converged,
        "favourable": list(checked.favourable),
        "model_inputs": list(checked.inputs),
        "definitions": _definitions(audit.loaded.program),
        "requirements": [entry for entry in entries if entry["kind"] != "report"],
        "reports": [entry for entry in entries if entry["kind"] == "report"],
        "warnings": [found.message for found in checked.warnings if _is_shown(found, audit)],
        **(_doubts_json(checked) if audit.document["format"] > 2 else {}),
    }


def _is_shown(found: Diagnostic, audit: Audit) -> bool:
    """Whether it is a note that the pages may print. A doubt stands with its line."""
    is_of_few = found.code is Code.UNLIKE_ROWS and found.data["rows"] < audit.document.get("min_cell", 0)
    return not found.is_doubt and not is_of_few


def _doubts_json(checked: CheckResult) -> Json:
    doubts = [
        {"code": str(found.code), "message": found.message, "hint": found.hint} for found in checked.doubts
    ]
    return {"doubts": doubts}


def _definitions(program: Program) -> list[str]:
    """What the policy takes to be sensitive, favourable and possible."""
    lines = []
    if (data := program.one(st.Data)) and data.where:
        lines.append(f"rows where {show(data.where)}")
    if data and data.weight:
        lines.append(f"rows weighted by {show(data.weight)}")
    if data and data.optional:
        lines.append(f"rows may be left out for a blank {', '.join(map(show, data.optional))}")
    kinds = st.Sensitive, st.SensitiveTerms, st.SensitiveProbabilities, st.Let, st.Assume
    return [*lines, *(show(found) for found in program.statements if isinstance(found, kinds))]


def _entry(finding: Finding, audit: Audit) -> Json:
    line = finding.line
    program = audit.loaded.program
    is_format_1 = audit.document["format"] == 1
    words = sentence(line.statement, program, is_format_1)
    entry = {"kind": finding.kind, **finding.to_dict(), "sentence": words}
    del entry["file"]
    for result, own in zip(entry["results"], finding.results, strict=True):
        result["heading"] = heading(own.measure, program, is_format_1)
        result["unit"] = unit(own.measure, program)
        result["fewest_rows"] = own.thinnest_sample
    if not is_format_1:
        unjudged = (*finding.excluded, *finding.not_compared)
        for group, left_out in zip((*entry["excluded"], *entry["not_compared"]), unjudged, strict=True):
            group["fewest_rows"] = left_out.rated
        entry["missing_fewest_rows"] = finding.missing_rated
    if audit.document["format"] > 2:
        entry["doubts"] = [{"code": str(own.code), "rows": own.data.get("rows")} for own in finding.doubts]
    examples = audit.privacy.examples([finding.counterexample] if finding.counterexample else [])
    return {
        **entry,
        "bounds": [{"operator": bound.operator, "value": float(bound.value)} for bound in line.bounds],
        "confidence": float(line.confidence or 0.95),
        "is_universal": line.is_universal,
        "domain": audit.privacy.domain(finding.domain),
        "reveals": audit.privacy.revealing(finding.revealing),
        "counterexample": examples[0] if examples else None,
    }


def recheck_lines(audit: Audit, comparison: Comparison) -> None:
    """Count the lines again. A claim about every input is confirmed from its own evidence instead."""
    loaded = audit.loaded
    document = audit.document
    lines = [replace(line, has_format_1_intervals=comparison.format == 1) for line in loaded.lines]
    by_key = {
        "requirements": [line for line in lines if isinstance(line.statement, st.Require)],
        "reports": [line for line in lines if isinstance(line.statement, st.Report)],
    }
    if uneven := [key for key, own in by_key.items() if len(own) != len(document[key])]:
        comparison.refute(uneven[0], "the certificate does not have one for each line of its policy")
        return
    confirmed = {
        id(line): confirmed_claim(line, index, audit, comparison)
        for index, line in enumerate(by_key["requirements"])
        if line.is_universal and line.population == "inputs"
    }
    others = [line for line in lines if id(line) not in confirmed]
    judged = check.checked(loaded, others)
    counted_again = iter(judged.findings)
    findings = [confirmed.get(id(line)) or next(counted_again) for line in lines]
    judged = replace(judged, findings=findings)
    found = lines_json(judged if comparison.format > 2 else _with_failures_standing(judged), audit)
    comparison.keys("", document, found, [key for key in found if key not in (*by_key, "warnings")])
    if unstated := [message for message in found["warnings"] if message not in document["warnings"]]:
        comparison.leave("warnings", f"this release also warns: {'; '.join(unstated):.600}")
    elif set(document["warnings"]) != set(found["warnings"]):
        comparison.leave("warnings", "some of them were not raised again")
    for key, own in by_key.items():
        for index, line in enumerate(own):
            _Entry(f"{key}[{index}]", line, audit, comparison).compare(
                document[key][index], found[key][index]
            )


def _with_failures_standing(judged: CheckResult) -> CheckResult:
    """Before format 3 a line failed on the rows that it kept, and such a failure is still true of them."""
    failures = (found.undoubted for found in judged.findings)
    findings = [
        failure if failure and failure.verdict == "fail" else found
        for failure, found in zip(failures, judged.findings, strict=True)
    ]
    return replace(judged, findings=findings)


class _Entry:
    """Compares one line's entry."""

    def __init__(self, path: str, line: Line, audit: Audit, comparison: Comparison) -> None:
        self._path = path
        self._line = line
        self._comparison = comparison
        weighting = audit.loaded.rows.weighting
        self._has_sampling_weights = weighting is not None and not weighting.counts_people

    def compare(self, stated: Json, found: Json) -> None:
        path = self._path
        comparison = self._comparison
        comparison.keys(path, stated, found, [*_STATEMENT_KEYS, "verdict", "basis", "reveals", "doubts"])
        compare_domains(path, stated["domain"], found["domain"], comparison)
        comparison.wording(f"{path}.reason", stated["reason"], found["reason"])
        if stated["counterexample"] and found["basis"] != "refuted":
            comparison.refute(path, "it has a counterexample, but is not refuted")
        if found["basis"] != "sampled":
            comparison.keys(
                path, stated, found, ["samples", *([] if self._line.is_searched else _COUNT_KEYS)]
            )
            self._compare_missing(stated, found)
        if self._line.is_searched or found["basis"] == "sampled":
            self._compare_some_results(stated, found)
        elif len(stated["results"]) != len(found["results"]):
            comparison.refute(path, f"it lists {len(stated['results'])} results, of {len(found['results'])}")
        else:
            for index, pair in enumerate(zip(stated["results"], found["results"], strict=True)):
                self._compare_result(index, *pair)

    def _compare_missing(self, stated: Json, found: Json) -> None:
        if self._comparison.format == 1 and stated["missing"] > found["missing"]:
            self._comparison.leave(
                f"{self._path}.missing", f"this release can place all but {found['missing']:,}"
            )
        else:
            self._comparison.keys(self._path, stated, found, ["missing"])

    def _compare_result(self, index: int, stated: Json, found: Json) -> None:
        path = f"{self._path}.results[{index}] ({found['group']:.100})"
        comparison = self._comparison
        comparison.keys(path, stated, found, _RESULT_KEYS)
        compare_rows(path, stated, found, comparison)
        comparison.value(path, stated, found)
        comparison.wording(f"{path}.reason", stated["reason"], found["reason"])
        if comparison.format == 1 and (self._has_sampling_weights or found["possible"]):
            comparison.other_interval(path, stated, found)
        else:
            comparison.interval(path, stated, found, is_simulated=self._line.is_searched)

    def _compare_some_results(self, stated: Json, found: Json) -> None:
        """Which subgroups a search lists, and the figures of random samples, may change with the release."""
        comparison = self._comparison
        results = {(result["group"], result["measure"]): result for result in found["results"]}
        for index, result in enumerate(stated["results"]):
            path = f"{self._path}.results[{index}] ({result['group']:.100})"
            own = results.pop((result["group"], result["measure"]), None)
            if own is None and self._line.is_searched:
                comparison.leave(path, "this release's search lists other groups")
            elif own is None:
                comparison.refute(path, "the line has no such group")
            elif found["basis"] != "sampled":
                self._compare_result(index, result, own)
            elif not holds_value(own, result["value"]) or {result["verdict"], own["verdict"]} == {
                "pass",
                "fail",
            }:
                comparison.keys(path, result, own, ["value", "verdict"])
            elif any(result[key] != own[key] for key in ("value", "low", "high", "rows", "verdict")):
                comparison.leave(
                    path, "its figures come from other samples, and agree with these within chance"
                )
        if results and not self._line.is_searched:
            comparison.refute(self._path, f"it leaves out {next(iter(results))[0]:.100}")
        elif results or stated.get("searched") != found.get("searched"):
            comparison.leave(self._path, "which subgroups were searched and listed")


def compare_rows(path: str, stated: Json, found: Json, comparison: Comparison) -> None:
    """Format 1's `rows` were the group's in all."""
    if comparison.format == 1:
        comparison.equal(f"{path}.rows", stated["rows"], found["group_rows"])
    else:
        comparison.keys(path, stated, found, ["rows", "group_rows"])
