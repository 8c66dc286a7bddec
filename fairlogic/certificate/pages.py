"""The pages of a certificate, made from its JSON document alone, by the templates of its own format.

`recheck` makes them again and compares every byte, so what a released format shows never changes.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import PurePosixPath
from typing import Any

from fairlogic.certificate.folder import Json
from fairlogic.certificate.presentation.bias_audit import (
    category_tables,
    empty_tables,
    is_any_job_blank,
    people_assessed,
)
from fairlogic.certificate.presentation.numbers import (
    amount,
    figure,
    interval,
    number,
    percent,
    result_amount,
    result_interval,
)
from fairlogic.certificate.presentation.opening import opening, worst_first
from fairlogic.certificate.presentation.plots import plot_of
from fairlogic.certificate.presentation.small_cells import concealed
from fairlogic.certificate.presentation.trends import trends
from fairlogic.certificate.presentation.words import label, sentence_case, words
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import counted
from fairlogic.language.parser import parse_expression
from fairlogic.language.printer import comment, show
from fairlogic.results.verify import steadiness_line

_BASES = {
    "measured": "Measured on the rows",
    "sampled": "Estimated on made-up inputs",
    "enumerated": "Checked on every possible input",
    "proved": "Proved for every possible input",
    "refuted": "Refuted by a counterexample",
    "searched": "Only searched, not proved",
}
_MOST_TABLE_ROWS = 40


def pages(document: Json) -> dict[str, str]:
    """The text of each page, made from the document alone."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    is_format_1 = document["format"] == 1
    shown = document if is_format_1 else concealed(document)
    context = {**shown, **_summaries(shown), "bases": _BASES}
    if not is_format_1:
        context |= _bias_audit_view(shown) if document["layout"] == "ll144" else _certificate_view(shown)
    layout = "certificate" if is_format_1 else document["layout"]

    def rendered(ending: str) -> str:
        environment = Environment(
            loader=PackageLoader("fairlogic.certificate"),
            autoescape=ending == "html",
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        environment.filters |= _FILTERS if is_format_1 else _FILTERS | _FORMAT_2_FILTERS
        return environment.get_template(f"{1 if is_format_1 else 2}/{layout}.{ending}.jinja").render(context)

    return {
        **{f"certificate.{ending}": rendered(ending) for ending in ("html", "md")},
        "certificate.fl": _as_policy(shown),
    }


def _certificate_view(document: Json) -> Json:
    model = document["model"]
    search = document["search"]
    is_unread = bool(model and search and not model["sensitive_inputs"])
    return {
        "opening": opening(document),
        "trends": list(trends(document)),
        "excused": [
            (place, result)
            for place, line in enumerate(document["requirements"], 1)
            for result in line["results"]
            if result.get("excused")
        ],
        # Changing a column that nothing reads is no test, and takes one line.
        "is_attribute_unread": is_unread and not search["rate"]["value"] and not search["found"],
    }


def _bias_audit_view(document: Json) -> Json:
    return {
        "rows": people_assessed(document),
        "tables": category_tables(document),
        "empty_tables": empty_tables(document),
        "is_any_job_blank": is_any_job_blank(document),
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
    users = [(f"requirement {place}", line) for place, line in enumerate(document["requirements"], 1)]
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
    if document["format"] > 1:
        yield from _limits_of_format_2(document)
        return
    if document["search"]:
        yield "Freedom from proxies: a decision can follow a sensitive column through other columns."
    names = {
        "subgroups": "Subgroups were not mined",
        "search": "Individuals were not searched",
        "verification": "No conditions were proved",
    }
    yield from (f"{names[part]}: {reason}." for part, reason in document["not_run"].items())


def _limits_of_format_2(document: Json) -> Iterator[str]:
    if document["joint"]:
        yield "That the rules alone meet the policy, or that like people are treated alike."
    elif document["model"]:
        yield "Freedom from proxies: a decision can follow a sensitive attribute through other inputs."


def _as_policy(document: Json) -> str:
    heading = f"{document['title']}, {document['created'][:10]}. {_summaries(document)['outcome']}"
    if document["format"] > 1 and document["joint"]:
        heading += "\nThat is for the decisions of `infer`. `check` judges the rules alone."
    lines = [comment(heading), document["program"].rstrip("\n")]
    for line in (line for line in document["requirements"] if line["verdict"] != "pass"):
        short = (
            f"  {r['group']}: {number(r['value'])}, {r['reason']}".replace(
                "undefined, undefined", "undefined"
            )
            for r in line["results"]
            if r["verdict"] not in ("pass", "hidden")
        )
        lines += ["", comment("\n".join([f"{line['verdict']}: {line['source']}", *short]))]
    if (mined := document["subgroups"]) and mined["groups"]:
        lines += ["", comment(f"Measured: the subgroups with the largest {mined['measure']}.")]
        lines += [
            f"let {g['name']} = {g['group']}  # {number(g['value'])} ({interval(g)})" for g in mined["groups"]
        ]
        lines += [
            f"report {mined['measure']} for g in {{{', '.join(group['name'] for group in mined['groups'])}}}"
        ]
    if searched := document["search"]:
        lines += [
            "",
            f"report rate({searched['question']})  # measured: {percent(searched['rate']['value'])}",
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
            comment(f"Proved for {percent(proved['coverage'])} of the rows."),
            *(show(c).replace("require", keyword, 1) for c in claims),
        ]
    return "\n".join(lines) + "\n"


def _by_group(results: Sequence[Json]) -> list[list[Json]]:
    """A report's results, a row for each group. One that is listed twice gets two rows."""
    width = len(dict.fromkeys(result["measure"] for result in results))
    runs = [list(run) for _, run in groupby(results, lambda result: result["group"])]
    return [run[start : start + width] for run in runs for start in range(0, len(run), width)]


def _leading_results(line: Json) -> list[Json]:
    """All of a requirement's results or, of very many, those that do not pass and the worst of the others."""
    results: list[Json] = line["results"]
    if len(results) <= _MOST_TABLE_ROWS:
        return results
    order = {id(result): place for place, result in enumerate(worst_first(line))}
    ranked = sorted(
        results, key=lambda own: (own["verdict"] in ("pass", "hidden"), order.get(id(own), len(order)))
    )
    return ranked[:_MOST_TABLE_ROWS]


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
    "number": number,
    "percent": percent,
    "interval": interval,
    "plot": plot_of,
    "by_group": _by_group,
    "counted": counted,
    "people": lambda group: "everyone" if group == "true" else group,
    "file_names": lambda paths: ", ".join(PurePosixPath(path).name for path in paths),
    "code": _code,
    "cell": lambda text: _code(text).replace("|", "\\|"),
    "prose": _prose,
}
_FORMAT_2_FILTERS: dict[str, Any] = {
    "number": figure,
    "amount": amount,
    "result_amount": result_amount,
    "result_interval": result_interval,
    "words": words,
    "label": label,
    "worst_first": worst_first,
    "leading_results": _leading_results,
    "sentence_case": sentence_case,
}
