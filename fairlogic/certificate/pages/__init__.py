"""The pages of a certificate, made from its facts alone. They hold aggregates, and quote no message."""

from __future__ import annotations

from fairlogic.certificate.folder import Json
from fairlogic.certificate.pages import bias_audit, individuals, lines, model, opening, record
from fairlogic.certificate.pages.html import as_html
from fairlogic.certificate.pages.markdown import as_markdown
from fairlogic.certificate.pages.public import Public
from fairlogic.certificate.pages.rule_file import as_rule_file

# The sections of each layout, in their order.
_SECTIONS = {
    "certificate": (
        *(opening.first_screen, lines.requirements, lines.excused_groups),
        *(model.decisions, model.proxies, model.drivers, model.alternatives),
        *(lines.trends, lines.reports, lines.subgroups),
        *(individuals.search, individuals.conditions, individuals.domains),
        *(record.limits, record.record),
    ),
    "ll144": (bias_audit.summary,),
}


def pages(document: Json) -> dict[str, str]:
    """The text of each page."""
    public = Public(document)
    blocks = [block for section in _SECTIONS[document["layout"]] for block in section(public)]
    return {
        "certificate.html": as_html(blocks),
        "certificate.md": as_markdown(blocks),
        "certificate.fl": as_rule_file(public),
    }
