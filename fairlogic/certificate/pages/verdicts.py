"""How the pages give the verdict. Every release gives it in these places, so that any other can check it."""

from __future__ import annotations

import re

from fairlogic.certificate.folder import Json
from fairlogic.certificate.pages.blocks import Badge
from fairlogic.language.diagnostics import counted

_HEADLINES = {"pass": "Passed", "fail": "Failed", "inconclusive": "Inconclusive", None: "Figures only"}
_OUTCOMES = {
    "pass": "The policy is met",
    "fail": "The policy is not met",
    "inconclusive": "The policy is not shown to be met",
    None: "The policy sets no pass mark",
}
_BADGES = {"pass": "Pass", "fail": "Fail", "inconclusive": "Inconclusive"}


def badge(verdict: str, kind: str = "require") -> Badge:
    """The verdict of a line or of a group."""
    return Badge("Not met" if (verdict, kind) == ("fail", "prefer") else _BADGES[verdict], verdict)


def headline(document: Json) -> Badge:
    """The policy's verdict in a word."""
    verdict = _verdict(document)
    return Badge(
        _HEADLINES[verdict] + (", for joint decisions" if document["joint"] else ""), verdict or "plain"
    )


def outcome(document: Json) -> str:
    """The policy's verdict in a sentence."""
    verdict = _verdict(document)
    verdicts = [line["verdict"] for line in document["requirements"] if line["kind"] == "require"]
    if verdict is None:
        return f"{_OUTCOMES[verdict]}, so nothing here is a pass."
    if not document["converged"]:
        return f"{_OUTCOMES[verdict]}: the solver did not converge."
    if verdict not in verdicts:
        return f"{_OUTCOMES[verdict]}: there is a doubt."
    ending = {"pass": "passed", "fail": "failed", "inconclusive": "could not be decided"}[verdict]
    return (
        f"{_OUTCOMES[verdict]}: "
        f"{verdicts.count(verdict):,} of {counted(len(verdicts), 'requirement')} {ending}."
    )


def gives_verdict(name: str, page: str, document: Json) -> bool:
    """Whether a page, of whatever release, gives the document's verdict and no other."""
    verdict = _verdict(document)
    if name.endswith(".fl"):
        opening = page.partition("\nfairlogic ")[0]
        return re.findall("|".join(_OUTCOMES.values()), opening)[-1:] == [_OUTCOMES[verdict]]
    own = [] if document["layout"] == "ll144" else [headline(document).text]
    if name.endswith(".html"):
        return re.findall(r'<div class="verdict[^"]*"><strong>([^<]*)', page) == own
    first_line = page.partition("\n")[0].rstrip()
    return not own or first_line.endswith(f": {own[0]}")


def _verdict(document: Json) -> str | None:
    is_judged = any(line["kind"] == "require" for line in document["requirements"])
    return document["verdict"] if is_judged else None
