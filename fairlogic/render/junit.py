"""A check as a JUnit report. What is inconclusive is an error, so that no dashboard shows it as green."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from fairlogic.data.output import text_writer, write_files
from fairlogic.language.conflicts import InfeasibleError
from fairlogic.language.diagnostics import InputError, first_line
from fairlogic.measures.finding_text import as_rule_text
from fairlogic.measures.findings import Finding
from fairlogic.results.base import CheckResult

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_START_OF_REPORT = re.compile(rb"\s*(<\?xml[^>]*>\s*)?<testsuites?[\s>]")
_WHOLE_POLICY = "the policy"
_UNFINISHED = "the check did not finish"


@dataclass(frozen=True)
class _Case:
    """One test case. `tag` names the element that holds its text."""

    name: str
    tag: Literal["failure", "error", "system-out"]
    text: str = ""
    message: str = ""


def as_junit(result: CheckResult, name: str) -> str:
    """The report of a finished check, with a test case for each `require` and `prefer`."""
    cases = [_case_of(finding) for finding in result.findings if finding.kind != "report"]
    if result.redefined:
        cases = [
            replace(case, text=f"{case.text}# redefined: {', '.join(result.redefined)}\n") for case in cases
        ]
    if result.verdict == "inconclusive" and all(case.tag != "error" for case in cases):
        cases.append(_Case(name=_WHOLE_POLICY, tag="error", message=result.last_line))
    return _as_xml(cases, name)


@contextmanager
def reporting_errors(path: Path | None, name: str) -> Iterator[None]:
    """Leave an error report at `path` if the block, a step in checking the policy `name`, does not finish."""
    if path is None:
        yield
        return
    # Done first, since a process that is killed gets no later chance.
    if _holds_report(path):
        write_error_report(path, name, _UNFINISHED)
    try:
        yield
    except BaseException as failure:
        # The user needs to see the first failure, not that this report could not be written.
        with suppress(InputError):
            write_error_report(path, name, *_described(failure))
        raise


def write_error_report(path: Path, name: str, message: str, text: str = "") -> None:
    """Write a report of one error, unless `path` holds something other than a report.

    The inputs of a broken policy are not known, so any other file might be one of them.
    """
    if not (_is_free(path) or _holds_report(path)):
        return
    case = _Case(name=_WHOLE_POLICY, tag="error", text=text, message=message)
    write_files({path: text_writer(_as_xml([case], name))})


def _is_free(path: Path) -> bool:
    try:
        return not path.exists()
    except OSError:
        return False


def _holds_report(path: Path) -> bool:
    try:
        # Reading a pipe would wait for ever.
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return _START_OF_REPORT.match(file.read(1024)) is not None
    except OSError:
        return False


def _described(failure: BaseException) -> tuple[str, str]:
    """The message and the text of the error that stands for `failure`."""
    if isinstance(failure, InputError):
        return "bad input", str(failure)
    if isinstance(failure, InfeasibleError):
        return "infeasible", str(failure)
    return _UNFINISHED, first_line(failure)


def _case_of(finding: Finding) -> _Case:
    name = getattr(finding.line.statement, "name", None) or finding.source
    text = as_rule_text(finding)
    if finding.kind == "prefer" or finding.verdict == "pass":
        return _Case(name=name, tag="system-out", text=text)
    if finding.verdict == "fail":
        return _Case(name=name, tag="failure", text=text, message=finding.verdict)
    return _Case(name=name, tag="error", text=text, message=finding.verdict)


def _distinct(names: Sequence[str]) -> list[str]:
    """`names` with a number after each repeat. Dashboards show only one test of a name, perhaps the pass."""
    written = set(names)
    latest_number: dict[str, int] = {}
    distinct = []
    for name in names:
        if name not in latest_number:
            latest_number[name] = 1
            distinct.append(name)
            continue
        number = latest_number[name] + 1
        while f"{name} ({number})" in written:
            number += 1
        latest_number[name] = number
        distinct.append(f"{name} ({number})")
    return distinct


def _fit_for_xml(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text)


def _as_xml(cases: Sequence[_Case], suite_name: str) -> str:
    suites = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(suites, "testsuite", name=suite_name)
    suite.set("tests", str(len(cases)))
    suite.set("failures", str(sum(case.tag == "failure" for case in cases)))
    suite.set("errors", str(sum(case.tag == "error" for case in cases)))
    # Two names may differ only in characters that XML cannot hold.
    names = _distinct([_fit_for_xml(case.name) for case in cases])
    for name, case in zip(names, cases, strict=True):
        element = ElementTree.SubElement(suite, "testcase", name=name, classname=suite_name)
        outcome = ElementTree.SubElement(element, case.tag)
        outcome.text = case.text
        if case.message:
            outcome.set("message", case.message)
    ElementTree.indent(suites)
    return _fit_for_xml(ElementTree.tostring(suites, "unicode", xml_declaration=False)) + "\n"
