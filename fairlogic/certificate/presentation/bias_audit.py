"""The tables of the summary under NYC Local Law 144, from the report lines that `ll144` writes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from fairlogic.certificate.folder import Json
from fairlogic.certificate.presentation.numbers import amount, result_amount
from fairlogic.certificate.presentation.words import parts_of, subject_and_value
from fairlogic.language import syntax as sx
from fairlogic.language.printer import show

_RATES = ("Selection rate", "Scoring rate")
_TITLES = {("sex",): "Sex", ("race",): "Race or ethnicity", ("sex", "race"): "Sex and race or ethnicity"}


@dataclass(frozen=True)
class CategoryTable:
    """One table of the law. A row has the category's names, and then a cell for each heading."""

    job: str | None
    attributes: tuple[str, ...]
    headings: list[str]
    rows: list[list[str]] = field(default_factory=list)
    people: list[int] = field(default_factory=list)
    # For each row, the people whose outcome is blank.
    unrated: list[int] = field(default_factory=list)

    @property
    def title(self) -> str:
        """What it is a table of."""
        return f"{_TITLES[self.attributes]}: {self.headings[-2].lower()}s"

    @property
    def columns(self) -> list[str]:
        """The headings of all its columns."""
        return [*(_TITLES[(name,)] for name in self.attributes), *self.headings]


def category_tables(document: Json) -> list[CategoryTable]:
    """Those of all the applicants, and then those of each job."""
    lines = [line for line in document["reports"] if not _is_total(line)]
    counts_copies = len(lines) < len(document["reports"])
    tables = [table for line in lines for table in _tables_of(line, counts_copies)]
    return sorted(tables, key=lambda table: (table.job is not None, table.job or ""))


def people_assessed(document: Json) -> int:
    """The number of rows, unless each stands for several people, whom a line of its own then counts."""
    totals = (line["results"][0]["value"] for line in document["reports"] if _is_total(line))
    return round(float(next(totals, document["rows"])))


def _is_total(line: Json) -> bool:
    return [result["group"] for result in line["results"]] == ["true"]


def is_any_job_blank(document: Json) -> bool:
    """Whether there are tables by job, and they hold fewer people than those of all the applicants."""
    tables = category_tables(document)
    by_job = sum(sum(table.people) for table in tables if table.job is not None)
    return 0 < by_job < sum(sum(table.people) for table in tables if table.job is None)


def empty_tables(document: Json) -> list[str]:
    """The titles of the law's tables in which nobody has a known category."""
    filled = {table.attributes for table in category_tables(document)}
    return [title for attributes, title in _TITLES.items() if attributes not in filled]


def _tables_of(line: Json, counts_copies: bool) -> Iterator[CategoryTable]:
    headings = list(dict.fromkeys(result["heading"] for result in line["results"]))
    if not headings:
        return
    cells: dict[str, list[str]] = {}
    sizes: dict[str, int] = {}
    unrated = {}
    for result in line["results"]:
        cells.setdefault(result["group"], []).append(result_amount(result))
        # A group's first result is its count.
        sizes.setdefault(result["group"], round(result["value"]) if counts_copies else result["group_rows"])
        if result["heading"] in _RATES:
            unrated[result["group"]] = result["group_rows"] - result["rows"]
    for group in line["excluded"]:
        rate = "hidden" if group.get("is_hidden") else amount(group["rate"], "share")
        cells[group["group"]] = [f"{group['rows']:,}", *[""] * (len(headings) - 3), rate, "none: under 2%"]
        sizes[group["group"]] = group["rows"]
        unrated[group["group"]] = group["rows"] - group["fewest_rows"]
    tables: dict[str | None, CategoryTable] = {}
    for group, own in cells.items():
        names = dict(map(_name_and_value, parts_of(group)))
        job = names.pop("job", None)
        table = tables.setdefault(job, CategoryTable(job, tuple(names), headings))
        if sizes[group]:
            table.rows.append([*names.values(), *(cell.replace("undefined", "none") for cell in own)])
            table.people.append(sizes[group])
            table.unrated.append(unrated[group])
    for table in tables.values():
        table.rows.sort()
        yield table


def _name_and_value(test: sx.Expr) -> tuple[str, str]:
    """A column that is true or false is tested by its name alone."""
    is_denied = isinstance(test, sx.Not)
    return subject_and_value(test) or (show(test).lstrip("!"), "false" if is_denied else "true")
