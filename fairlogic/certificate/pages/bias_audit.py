"""The summary under NYC Local Law 144, from the report lines that `ll144` writes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from fairlogic.certificate.folder import Json
from fairlogic.certificate.pages.blocks import (
    Block,
    Column,
    Heading,
    Paragraph,
    Signatures,
    Table,
    Terms,
    Title,
    numbers,
)
from fairlogic.certificate.pages.numbers import HIDDEN, percent, result_amount
from fairlogic.certificate.pages.policy import period
from fairlogic.certificate.pages.public import Line, Public, shown
from fairlogic.certificate.pages.record import redrawn
from fairlogic.certificate.pages.words import definitions_in_words, subject_and_value, words_for
from fairlogic.certificate.privacy import parsed
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.printer import show

_TITLES = {("sex",): "Sex", ("race",): "Race or ethnicity", ("sex", "race"): "Sex and race or ethnicity"}
# The definition by which `ll144` reads a question on ethnicity of its own.
HISPANIC = "is_hispanic"


@dataclass
class _CategoryTable:
    """One table of the law. A row has the category's names, and then a cell for each heading."""

    attributes: tuple[str, ...]
    headings: list[str]
    rows: list[list[str]] = field(default_factory=list)
    people: int = 0
    # The people whose outcome is blank, and the categories that are too small to name.
    unrated: int = 0
    unnamed: int = 0

    @property
    def is_scoring(self) -> bool:
        return self.headings[-2] == "Scoring rate"


def summary(public: Public) -> Iterator[Block]:
    """The date, the source, the tables of all the applicants, and those of each job."""
    tables: dict[str | None, list[_CategoryTable]] = {None: []}
    sizes: dict[str | None, int] = {None: public["people"]}
    for line in public.reports:
        assert isinstance(line.statement, st.Report)
        if len(line.statement.measures) == 1:
            sizes |= {_names(own["group"]).get("job"): own["people"] for own in line["results"]}
        else:
            for job, table in _tables_of(line, public):
                tables.setdefault(job, []).append(table)
    jobs = sorted({*tables, *sizes} - {None}, key=str)
    named = [job for job in jobs if not public.is_small(sizes.get(job, 0))]
    yield Title(public["title"])
    yield Terms(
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
        yield from _section(tables.get(job, []), sizes.get(job), job, public)
    yield from redrawn(public)
    yield Signatures(["Independent auditor", "Signature", "Date"])


def _people_assessed(sizes: dict[str | None, int], unnamed_jobs: int, public: Public) -> str:
    text = f"{sizes[None]:,}"
    if len(sizes) > 1 and (jobless := 2 * sizes[None] - sum(sizes.values())):
        text += f". The job is blank for {jobless:,} of them, who are in the tables of all applicants only"
    if unnamed_jobs:
        text += f". By job, {public.too_small(unnamed_jobs)} are not listed"
    return text + ("." if "." in text else "")


def _explanations(tables: list[_CategoryTable], public: Public) -> Iterator[str]:
    program = public.program
    if let := program.definitions.get(("decision", 0)):
        rule = " ".join(
            [
                f"A person counts as selected where {words_for(let.body)}.",
                *definitions_in_words(let.body, program, {"decision"}),
            ]
        )
        yield f"{rule} The selection rate is the share of a category who were selected."
    if any(table.is_scoring for table in tables):
        yield "The scoring rate is the share of a category who scored above the median of everyone assessed."
    yield (
        "The impact ratio is a category's rate, "
        "divided by the highest rate in its table. People whose category "
        "is unknown, or who declined to give it, are counted apart and form no ratio."
    )
    if (HISPANIC, 0) in program.definitions:
        yield (
            "Ethnicity was a question of its own. As in the EEO-1 report, "
            "those who said that they are Hispanic or "
            "Latino are in that category, whatever their race. All others are in that of their race."
        )
    if any(line["excluded"] for line in public.reports):
        yield "A category with under 2% of the people has no impact ratio, as 6 RCNY 5-301 allows."
    results = [result for line in public.reports for result in (*line["results"], *line["excluded"])]
    if any(result["hidden"] for result in results):
        yield (
            f"No outcome is shown for a category of fewer than {public.min_cell} people, "
            "nor one from which that "
            "could be worked out. Such a small category does not count for the highest rate."
        )


def _section(
    tables: list[_CategoryTable], people: int | None, job: str | None, public: Public
) -> Iterator[Block]:
    # In print, a table may stand on another sheet than the heading of its job.
    of_job = "" if job is None else f" ({job})"
    for table in tables:
        yield Heading(f"{_TITLES[table.attributes]}: {table.headings[-2].lower()}s{of_job}", 3)
        columns = [*(Column(_TITLES[(name,)]) for name in table.attributes), *numbers(*table.headings)]
        yield Table(columns, sorted(table.rows))
        if table.unnamed:
            yield Paragraph(f"Not listed: {public.too_small(table.unnamed)}.")
        if table.unrated:
            outcome = "score" if table.is_scoring else "outcome"
            yield Paragraph(
                "People in this table who are in no rate, "
                f"because their {outcome} is blank: {table.unrated:,}"
            )
        if people is not None:
            yield Paragraph(f"People in an unknown category: {people - table.people:,}")
    for attributes, title in _TITLES.items():
        if people is not None and all(table.attributes != attributes for table in tables):
            yield Heading(title + of_job, 3)
            yield Paragraph(f"People in an unknown category: {people:,}")


def _tables_of(line: Line, public: Public) -> Iterator[tuple[str | None, _CategoryTable]]:
    assert isinstance(line.statement, st.Report)
    headings = [public.heading({"measure": show(measure)}) for measure in line.statement.measures]
    by_group = defaultdict(list)
    for result in line["results"]:
        by_group[result["group"]].append(shown(result))
    # Each category's facts, with those of its rate, and its cells after the count.
    categories: list[tuple[Json, list[str]]] = [
        (
            own[-2],
            [result_amount(result, public.unit(result)).replace("undefined", "none") for result in own[1:]],
        )
        for own in by_group.values()
    ]
    for group in line["excluded"]:
        rate = HIDDEN if group["hidden"] else percent(group["rate"]).replace("undefined", "none")
        categories.append((group, [*[""] * (len(headings) - 3), rate, "none: under 2%"]))
    tables: dict[str | None, _CategoryTable] = {}
    for group, cells in categories:
        names = _names(group["group"])
        job = names.pop("job", None)
        table = tables.setdefault(job, _CategoryTable(tuple(names), headings))
        table.people += group["people"]
        is_rated = group.get("value", group.get("rate")) is not None or group["hidden"]
        table.unrated += group["people"] - (group["fewest_rows"] if is_rated else 0)
        if public.has_rare_value(group["group"]):
            table.unnamed += 1
        elif group["people"]:
            table.rows.append([*names.values(), f"{group['people']:,}", *cells])
    yield from tables.items()


def _names(group: str) -> dict[str, str]:
    """A group's value of each attribute. A column that is true or false is tested by its name alone."""
    pairs = (
        subject_and_value(test) or (show(test).lstrip("!"), "false" if isinstance(test, sx.Not) else "true")
        for test in sx.conjuncts(parsed(group))
    )
    return dict(pairs)
