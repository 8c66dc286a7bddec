"""A check as a JUnit report. What is inconclusive is an error, so that no dashboard shows it as green."""

from __future__ import annotations

import re
from xml.etree import ElementTree

from fairlogic.measures.finding_text import as_rule_text
from fairlogic.workflows.results import CheckResult

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def as_junit(result: CheckResult, name: str) -> str:
    suites = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(suites, "testsuite", name=name)
    for finding in (found for found in result.findings if found.kind != "report"):
        title = getattr(finding.line.statement, "name", None) or finding.source
        case = ElementTree.SubElement(suite, "testcase", name=title, classname=name)
        tags = {"fail": "failure", "inconclusive": "error"} if finding.kind == "require" else {}
        tag = tags.get(finding.verdict, "system-out")
        ElementTree.SubElement(
            case, tag, {"message": finding.verdict} if tag in tags.values() else {}
        ).text = as_rule_text(finding)
    if result.verdict == "inconclusive" and suite.find("*/error") is None:
        case = ElementTree.SubElement(suite, "testcase", name="the policy", classname=name)
        ElementTree.SubElement(case, "error", message=result.summary)
    for key, path in (("tests", "testcase"), ("failures", "*/failure"), ("errors", "*/error")):
        suite.set(key, str(len(suite.findall(path))))
    ElementTree.indent(suites)
    return _NOT_IN_XML.sub("\ufffd", ElementTree.tostring(suites, "unicode", xml_declaration=False)) + "\n"
