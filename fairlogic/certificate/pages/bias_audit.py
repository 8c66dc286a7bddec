"""The summary under NYC Local Law 144, from the report lines that `ll144` writes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from fairlogic.certificate.folder import Json
from fairlogic.certificate.pages.blocks import (
    Block,
    Glossary,
    Heading,
    PageColumn,
    PageTable,
    Paragraph,
    Signatures,
    Title,
    numbers,
)
from fairlogic.certificate.pages.numbers import HIDDEN, percent, result_amount
from fairlogic.certificate.pages.policy import period
from fairlogic.certificate.pages.public import Public, PublicLine, shown
from fairlogic.certificate.pages.record import redrawn
from fairlogic.certificate.pages.words import definitions_in_words, subject_and_value, words_for
from fairlogic.certificate.privacy import parsed
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.printer import show

_TITLES = {("sex",): "Sex", ("race",): "Race or ethnicity", ("sex", "race"): "Sex and race or ethnicity"}
# The definitions by which `ll144` reads a question on ethnicity, and a column that counts the selected.
HISPANIC = "is_hispanic"
SELECTED = "people_selected"
# The heading and the unit of each measure, and whether it is of scores.
_MEASURES = {
    "count(g & decision)": ("Selected", "people", False),
    f"{SELECTED}(g)": ("Selected", "people", False),
    "selection_rate(g)": ("Selection rate", "share", False),
    "impact_ratio(g)": ("Impact ratio", None, False),
    "scoring_rate(g)": ("Scoring rate", "share", True),
    "scoring_ratio(g)": ("Impact ratio", None, True),
}


@dataclass
class _Category:
    """A row of a table. `rated` are those of its people whose outcome is known."""

    names: list[str]
    people: int
    is_rare: bool
    rated: int = 0
    cells: dict[str, str] = field(default_factory=dict)


# One job's tables, by their attributes and whether they are of scores. Each has its categories by formula.
_Tables = dict[tuple[tuple[str, ...], bool], dict[str, _Category]]


def summary(public: Public) -> Iterator[Block]:
    """The date, the source, the tables of all the applicants, and those of each job."""
    tables: dict[str | None, _Tables] = defaultdict(lambda: defaultdict(dict))
    sizes: dict[str | None, int] = {None: public["people"]}
    for line in public.reports:
        assert isinstance(line.statement, st.Report)
        measures = [_MEASURES[own] for own in map(show, line.statement.measures) if own in _MEASURES]
        if measures:
            _enter(line, measures[0][2], tables, public)
        else:
            sizes |= {_names(own["group"]).get("job"): own["people"] for own in line["results"]}
    jobs = sorted({*tables, *sizes} - {None}, key=str)
    named = [job for job in jobs if not public.is_small(sizes.get(job, 0))]
    yield Title(public["title"])
    yield Glossary(
        [
            ("Date of the audit", [Paragraph(public["created"][:10])]),
            ("Source of the data", [Paragraph(public["source"] or "not stated")]),
            ("Period of the data", [Paragraph(" ".join(period(public)))]),
            ("People assessed", [Paragraph(_people_assessed(sizes, len(jobs) - len(named), public))]),
            ("How to read it", list(map(Paragraph, _explanations(tables[None], public)))),
        ]
    )
    for job in (None, *named):
        yield Heading("All applicants" if job is None else f"Job: {job}")
        yield from _section(tables[job], sizes.get(job), job, public)
    yield from redrawn(public)
    yield Signatures(["Independent auditor", "Signature", "Date"])


def _people_assessed(sizes: dict[str | None, int], unnamed_jobs: int, public: Public) -> str:
    text = f"{sizes[None]:,}"
    if len(sizes) > 1 and (jobless := 2 * sizes[None] - sum(sizes.values())):
        text += f". The job is blank for {jobless:,} of them, who are in the tables of all applicants only"
    if unnamed_jobs:
        text += f". By job, {public.too_small(unnamed_jobs)} are not listed"
    return text + ("." if "." in text else "")


def _explanations(tables: _Tables, public: Public) -> Iterator[str]:
    program = public.program
    if let := program.definitions.get(("decision", 0)):
        rule = " ".join(
            [
                f"A person counts as selected where {words_for(let.body)}.",
                *definitions_in_words(let.body, program, {"decision"}),
            ]
        )
        yield f"{rule} The selection rate is the share of a category who were selected."
    if any(is_scoring for _, is_scoring in tables):
        yield "The scoring rate is the share of a category who scored above the median of everyone assessed."
    yield (
        "The impact ratio is a category's rate, "
        "divided by the highest rate in its table. People whose category "
        "is unknown, or who declined to give it, are counted apart and form no ratio."
    )
    if let := program.definitions.get((HISPANIC, 0)):
        yield (
            "Ethnicity was a question of its own. "
            f"A person is Hispanic or Latino where {words_for(let.body)}, "
            "whatever their race, as in the EEO-1 report. All others are in the category of their race."
        )
    if any(line["excluded"] for line in public.reports):
        yield "A category with under 2% of the people has no impact ratio, as 6 RCNY 5-301 allows."
    results = [result for line in public.reports for result in (*line["results"], *line["excluded"])]
    if any(result["hidden"] for result in results):
        yield (
            f"No outcome is shown for a category of fewer than {public.min_cell} people, nor one that would "
            "give it away. Such a small category does not count for the highest rate."
        )


def _section(tables: _Tables, people: int | None, job: str | None, public: Public) -> Iterator[Block]:
    # In print, a table may stand on another sheet than the heading of its job.
    of_job = "" if job is None else f" ({job})"
    for (attributes, is_scoring), by_formula in tables.items():
        categories = list(by_formula.values())
        headings = (
            ["Scoring rate", "Impact ratio"] if is_scoring else ["Selected", "Selection rate", "Impact ratio"]
        )
        yield Heading(f"{_TITLES[attributes]}: {headings[-2].lower()}s{of_job}", 3)
        rows = [
            [*own.names, f"{own.people:,}", *(own.cells.get(heading, "") for heading in headings)]
            for own in categories
            if own.people and not own.is_rare
        ]
        yield PageTable(
            [*(PageColumn(_TITLES[(name,)]) for name in attributes), *numbers("People", *headings)],
            sorted(rows),
        )
        if unnamed := sum(own.is_rare for own in categories):
            yield Paragraph(f"Not listed: {public.too_small(unnamed)}.")
        if unrated := sum(own.people - own.rated for own in categories):
            cause = f"their {'score' if is_scoring else 'outcome'} is blank"
            yield Paragraph(f"People in this table who are in no rate, because {cause}: {unrated:,}")
        if people is not None:
            yield Paragraph(
                f"People in an unknown category: {people - sum(own.people for own in categories):,}"
            )
    for attributes, title in _TITLES.items():
        if people is not None and all(own != attributes for own, _ in tables):
            yield Heading(title + of_job, 3)
            yield Paragraph(f"People in an unknown category: {people:,}")


def _enter(line: PublicLine, is_scoring: bool, tables: dict[str | None, _Tables], public: Public) -> None:
    """Put a line's figures in their cells."""

    def category_of(group: Json) -> _Category:
        names = _names(group["group"])
        job = names.pop("job", None)
        category = _Category(list(names.values()), group["people"], public.has_rare_value(group["group"]))
        return tables[job][tuple(names), is_scoring].setdefault(group["group"], category)

    for result in (own for own in line["results"] if own["measure"] in _MEASURES):
        heading, unit, _ = _MEASURES[result["measure"]]
        category = category_of(result)
        category.cells[heading] = result_amount(shown(result), unit).replace("undefined", "none")
        if unit == "share" and result["value"] is not None:
            category.rated = result["fewest_rows"]
    for group in line["excluded"]:
        category = category_of(group)
        category.cells["Impact ratio"] = "none: under 2%"
        if group["rate"] is not None:
            category.cells["Scoring rate" if is_scoring else "Selection rate"] = (
                HIDDEN if group["hidden"] else percent(group["rate"])
            )
            category.rated = group["fewest_rows"]


def _names(group: str) -> dict[str, str]:
    """A group's value of each attribute. A column that is true or false is tested by its name alone."""
    pairs = (
        subject_and_value(test) or (show(test).lstrip("!"), "false" if isinstance(test, sx.Not) else "true")
        for test in sx.conjuncts(parsed(group))
    )
    return dict(pairs)
