"""The pages of a certificate, made from its JSON document alone, by the templates of its own format.

`recheck` makes them again and compares every byte, so what a released format shows never changes.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import PurePosixPath
from typing import Any

from fairlogic.certificate.comparison import ends_of
from fairlogic.certificate.folder import Json
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import counted
from fairlogic.language.parser import parse_expression
from fairlogic.language.printer import comment, show
from fairlogic.measures.figures import figure_text, interval_ends, number_text
from fairlogic.results.verify import steadiness_line

_BASES = {
    "measured": "Measured on the rows",
    "sampled": "Estimated on made-up inputs",
    "enumerated": "Checked on every possible input",
    "proved": "Proved for every possible input",
    "refuted": "Refuted by a counterexample",
    "searched": "Only searched, not proved",
}
_PLOT_WIDTH = 190
_PLOT_MARGIN = 8


def pages(document: Json) -> dict[str, str]:
    """The text of each page, made from the document alone."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    def rendered(name: str) -> str:
        loader = PackageLoader("fairlogic.certificate")
        environment = Environment(
            loader=loader,
            autoescape=name.endswith("html"),
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        environment.filters |= _FILTERS
        if document["format"] > 1:
            environment.filters["number"] = _figure
        return environment.get_template(f"{document['format']}/{name}.jinja").render(
            {**document, **_summaries(document), "bases": _BASES}
        )

    return {
        **{name: rendered(name) for name in ("certificate.html", "certificate.md")},
        "certificate.fl": _as_policy(document),
    }


def _summaries(document: Json) -> dict[str, Any]:
    verdicts = [line["verdict"] for line in document["requirements"] if line["kind"] == "require"]
    share = f"{verdicts.count(document['verdict']):,} of {counted(len(verdicts), 'requirement')}"
    outcome = {
        "pass": f"The policy is met: {share} passed.",
        "fail": f"The policy is not met: {share} failed.",
        "inconclusive": f"The policy is not shown to be met: {share} could not be decided.",
    }[document["verdict"]]
    if not document["converged"]:
        outcome = "The policy is not shown to be met: the solver did not converge."
    return {
        "headline": {"pass": "Passed", "fail": "Failed"}.get(document["verdict"], "Inconclusive")
        if verdicts
        else "Figures only",
        "outcome": outcome if verdicts else "The policy sets no pass mark, so nothing here is a pass.",
        "limits": list(_limits(document)),
        "domains": list(_domains(document)),
    }


def _domains(document: Json) -> Iterator[Json]:
    """Each once, with what it was assumed for."""
    users = [(f"requirement {number}", line) for number, line in enumerate(document["requirements"], 1)]
    users += [("the proved conditions", document["verification"])] * bool(document["verification"])
    uses: dict[frozenset[str], list[tuple[str, list[str]]]] = {}
    for name, part in (user for user in users if user[1]["domain"]):
        uses.setdefault(frozenset(part["domain"]), []).append((name, part["domain"]))
    for own in uses.values():
        present = {text: found[1] for text in own[0][1] if (found := re.fullmatch(r"!missing\((.*)\)", text))}
        tests = [text for text in own[0][1] if text not in present]
        yield {"uses": [name for name, _ in own], "tests": tests, "present": list(present.values())}


def _limits(document: Json) -> Iterator[str]:
    yield "That the policy is the right one, or that any law is met. This is not legal advice."
    yield "Anything about other data or a changed model. Intervals treat the rows as an independent sample."
    yield "That the data is correct and complete, or that its recorded outcomes are themselves fair."
    if (proved := document["verification"]) and proved["verdict"] != "pass":
        yield f"Individual fairness for the {1 - proved['coverage']:.1%} of rows that no condition covers."
    if document["search"]:
        yield "Freedom from proxies: a decision can follow a sensitive column through other columns."
    names = {
        "subgroups": "Subgroups were not mined",
        "search": "Individuals were not searched",
        "verification": "No conditions were proved",
    }
    yield from (f"{names[part]}: {reason}." for part, reason in document["not_run"].items())


def _as_policy(document: Json) -> str:
    opening = f"{document['title']}, {document['created'][:10]}. {_summaries(document)['outcome']}"
    lines = [comment(opening), document["program"].rstrip("\n")]
    for line in (line for line in document["requirements"] if line["verdict"] != "pass"):
        short = (
            f"  {r['group']}: {_number(r['value'])}, {r['reason']}".replace(
                "undefined, undefined", "undefined"
            )
            for r in line["results"]
            if r["verdict"] != "pass"
        )
        lines += ["", comment("\n".join([f"{line['verdict']}: {line['source']}", *short]))]
    if (mined := document["subgroups"]) and mined["groups"]:
        lines += ["", comment(f"Measured: the subgroups with the largest {mined['measure']}.")]
        lines += [
            f"let {g['name']} = {g['group']}  # {_number(g['value'])} ({_interval(g)})"
            for g in mined["groups"]
        ]
        lines += [
            f"report {mined['measure']} for g in {{{', '.join(group['name'] for group in mined['groups'])}}}"
        ]
    if searched := document["search"]:
        lines += [
            "",
            f"report rate({searched['question']})  # measured: {_percent(searched['rate']['value'])}",
        ]
    if (proved := document["verification"]) and proved["conditions"]:
        question = parse_expression(proved["question"])
        assert isinstance(question, sx.DependsOn)
        claims: list[st.Require] = [
            steadiness_line(parse_expression(c["formula"]), question) for c in proved["conditions"]
        ]
        # Beside a policy with no pass mark, they must not turn its verdict into a pass.
        keyword = (
            "require" if any(line["kind"] == "require" for line in document["requirements"]) else "prefer 1:"
        )
        lines += [
            "",
            comment(f"Proved for {_percent(proved['coverage'])} of the rows."),
            *(show(c).replace("require", keyword, 1) for c in claims),
        ]
    return "\n".join(lines) + "\n"


def _number(value: float | None, bounds: Sequence[Json] = ()) -> str:
    return number_text(value, places=3, marks=(bound["value"] for bound in bounds))


def _figure(value: float | None, bounds: Sequence[Json] = ()) -> str:
    return figure_text(value, places=3, marks=(bound["value"] for bound in bounds))


def _percent(value: float | None) -> str:
    if value is None:
        return "undefined"
    return f"{value:.{next((n for n in range(1, 9) if value in (0, 1) or 0 < round(value, n + 2) < 1), 9)}%}"


def _interval(result: Json) -> str:
    if result["value"] is None:
        return ""
    low, high = interval_ends(*ends_of(result))
    return f"{low} to {high}".replace("inf", "∞")


@dataclass(frozen=True)
class Plot:
    """One scale for a table's values, intervals and bounds."""

    low: float
    high: float
    marks: Sequence[float]
    width: int = _PLOT_WIDTH

    def x(self, value: float | None, otherwise: float = 0.0) -> float:
        share = (
            otherwise if value is None else min(1.0, max(0.0, (value - self.low) / (self.high - self.low)))
        )
        return round(_PLOT_MARGIN + share * (self.width - 2 * _PLOT_MARGIN), 1)


def _plot(results: Sequence[Json], bounds: Sequence[Json] = ()) -> Plot:
    marks = [bound["value"] for bound in bounds] or [0.0]
    values = [*marks, *(result["value"] for result in results if result["value"] is not None)]
    # One very wide interval must not squeeze the others into a dot.
    reach = 3 * max(max(values) - min(values), 0.05)
    ends = [end for result in results for end in (result["low"], result["high"]) if end is not None]
    low = max(min(values + ends), min(values) - reach)
    high = min(max(values + ends), max(values) + reach)
    return Plot(low, max(high, low + 1e-9), marks)


def _by_group(results: Sequence[Json]) -> list[list[Json]]:
    """A report's results, a row for each group. One that is listed twice gets two rows."""
    width = len(dict.fromkeys(result["measure"] for result in results))
    runs = [list(run) for _, run in groupby(results, lambda result: result["group"])]
    return [run[start : start + width] for run in runs for start in range(0, len(run), width)]


def _code(text: str) -> str:
    """Markdown code that stays code, in a table's cell too."""
    text = " ".join(text.splitlines())
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if len(fence) > 1 else f"`{text}`"


def _prose(text: str) -> str:
    entities = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
    return re.sub(
        r"[\\`*_\[\]|#~$@&<>]", lambda found: entities.get(found[0], f"\\{found[0]}"), " ".join(text.split())
    )


_FILTERS: dict[str, Any] = {
    "number": _number,
    "percent": _percent,
    "interval": _interval,
    "plot": _plot,
    "by_group": _by_group,
    "counted": counted,
    "people": lambda group: "everyone" if group == "true" else group,
    "file_names": lambda paths: ", ".join(PurePosixPath(path).name for path in paths),
    "code": _code,
    "cell": lambda text: _code(text).replace("|", "\\|"),
    "prose": _prose,
}
