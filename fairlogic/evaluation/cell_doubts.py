"""Doubts about what the cells of a column mean, each with the line that settles it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from fairlogic.data import spellings, texts
from fairlogic.data.schema_samples import MOST_VALUES
from fairlogic.data.sentinels import beside_truths, least_honest, placeholder_dates, sentinels
from fairlogic.data.sources import MadeUpSource
from fairlogic.data.table import Table
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, listing, refusal
from fairlogic.language.families import MOST_CODES
from fairlogic.language.printer import column_name, is_plain_name, quoted, show
from fairlogic.language.schema import Kind, leaves, words_of

_OF_ONE_ROW = (sx.Column, sx.Number, sx.Text, sx.Boolean, sx.Not, sx.And, sx.Or, sx.Implies)
_OF_ONE_ROW_TOO = (sx.Compare, sx.InSet, sx.Arithmetic, sx.Mentions)
_MOST_LISTED = 30
_MOST_MARKERS = 8
# Beyond every sentinel.
_FAR = 1e18


@dataclass
class ColumnUse:
    """How some lines read one column."""

    # The largest expressions that read it and nothing else. Values that they all treat alike are one.
    readings: dict[sx.Expr, None] = field(default_factory=dict)
    # Whether text there is taken for categories, where numbers would be taken for amounts.
    is_control: bool = False


def uses_of(nodes: Iterable[sx.Node]) -> dict[str, ColumnUse]:
    """How these bound trees read each column. What `depends_on` changes, only the model reads."""
    uses: dict[str, ColumnUse] = defaultdict(ColumnUse)
    pending = list(nodes)[::-1]
    while pending:
        node = pending.pop()
        if isinstance(node, sx.DependsOn | sx.Terms | sx.TermGroup):
            continue
        for name in _controls(node):
            uses[name].is_control = True
        if isinstance(node, sx.Expr) and _is_of_one_row(node) and len(names := sx.columns_read(node)) == 1:
            uses[names[0]].readings[node] = None
        else:
            pending += list(sx.children(node))[::-1]
    return dict(uses)


def _is_of_one_row(node: sx.Expr) -> bool:
    return all(
        isinstance(part, _OF_ONE_ROW + _OF_ONE_ROW_TOO) or sx.is_call(part, "missing", "default", "case")
        for part in sx.walk(node)
    )


def _controls(node: sx.Node) -> list[str]:
    if isinstance(node, sx.Subgroups):
        values = [attribute.value for attribute in node.attributes if isinstance(attribute, sx.Attribute)]
    elif isinstance(node, sx.Braces):
        values = list(node.items)
    else:
        return []
    return [leaf.name for value in values for leaf in leaves(value) if isinstance(leaf, sx.Column)]


@dataclass(frozen=True)
class ColumnDoubts:
    """Finds the doubts about the column `name` in the rows of `table`."""

    table: Table
    name: str
    use: ColumnUse
    # The bound parts of every `assume`.
    assumptions: Sequence[sx.Expr] = ()
    # Whether the reader is `where`. One that says `x >= 0` is there to leave out negative markers.
    is_filter: bool = False
    # Whether `decision` or `label` reads it, and the tests of it that `decision` makes.
    is_outcome: bool = False
    favourable: Sequence[sx.Expr] = ()
    # Whether its values are the groups of a sensitive attribute.
    is_sensitive: bool = False

    def about_numbers(self) -> Iterator[Diagnostic]:
        """The sentinels among its numbers, and points that may mark thousands."""
        if self.table.kind(self.name) is not Kind.NUMBER or self.table.is_category(self.name):
            return
        if self.table.reading(self.name).has_unsure_points:
            message = f"the points in {column_name(self.name)} may mark decimals or thousands"
            hint = 'after the data\'s path, write   decimal "."   or, if they mark thousands,   decimal ","'
            yield refusal(Code.UNSURE_SCALE, message, self.table.source.file, hint, column=self.name)
        named = {float(part.value) for part in self._parts() if isinstance(part, sx.Number)}
        whole = self.table.whole().column(self.name)
        lone = sentinels(whole, least_honest(words_of(self.name)))
        if self.is_outcome:
            lone = beside_truths(whole) or lone
        others = whole.filter(~whole.cast(pl.Float64).is_in(lone)) if lone else whole
        low = [value for value in lone if (others > value).any()]
        if self.is_filter and 0 in named:
            named.update(value for value in lone if value < 0)
        lone = [value for value in lone if value not in named]
        lone = [value for value in lone if not self._is_assumed(value, -_FAR if value in low else _FAR)]
        if doubtful := self._unlike_missing(lone):
            yield self._sentinel_doubt(doubtful, low)

    def about_texts(self) -> Iterator[Diagnostic]:
        """The possible markers and synonyms among its texts, and text that keeps it from being numbers."""
        if self.table.kind(self.name) is not Kind.TEXT or not self.table.source.interprets(self.name):
            return
        if self.use.is_control and self._holds_numbers():
            yield self._stray_doubt()
            return
        named = {self.table.spelling_of(self.name, own) for own in self.table.named_texts(self.name)}
        values = self._telling_values(named)
        markers = {*texts.possible_markers(values), *self._favoured_unknowns(values), *self._filling_words()}
        if doubtful := self._unlike_missing(sorted(markers - named)):
            yield self._marker_doubt(doubtful, values)
        if doubtful := self._unlike_missing(sorted({*placeholder_dates(self._distinct())} - named)):
            yield self._date_doubt(doubtful)
        sets = texts.synonyms(values)
        if self.is_sensitive and len(values) <= _MOST_LISTED:
            sets += texts.typo_pairs([value for value in values if not any(value in same for same in sets)])
        sets = [[value for value in same if self._is_held(value)] for same in sets]
        sets = [same for same in sets if not named >= set(same) and len(set(self._treatments(same))) > 1]
        settled = named.union(*sets)
        if sets := [*sets, *self._near_literals([value for value in values if value not in settled])]:
            yield self._synonym_doubt(sets, values, named)

    # Finding

    def _parts(self) -> Iterator[sx.Node]:
        return (part for reading in self.use.readings for part in sx.walk(reading))

    def _near_literals(self, values: Sequence[str]) -> Iterator[list[str]]:
        """Each text of the lines, with the values that nearly spell it and are treated otherwise."""
        for literal in dict.fromkeys(part.value for part in self._parts() if isinstance(part, sx.Text)):
            near = list(filter(self._is_held, texts.near_spellings(literal, values, self.is_outcome)))
            # The binder asks about a text that no row has.
            if near and self.table.has_value(self.name, literal):
                meant, *treatments = self._treatments([literal, *near])
                if unlike := [value for value, own in zip(near, treatments, strict=True) if own != meant]:
                    yield [literal, *unlike]

    def _favoured_unknowns(self, values: Sequence[str]) -> list[str]:
        """The values such as `Pending` that `decision` counts as favourable."""
        if not self.favourable or not (unknowns := texts.undecided(values)):
            return []
        tests = self._evaluated(self.favourable, unknowns)
        return [value for value, holds in zip(unknowns, tests, strict=True) if True in holds]

    def _filling_words(self) -> list[str]:
        """The few words among numbers or dates, if a line asks whether the cell is missing."""
        if not any(sx.is_call(part, "missing") for part in self._parts()):
            return []
        values = self._distinct()
        is_typed = spellings.is_number_or_date(values)
        words = values.filter(~is_typed & ~values.str.contains("[1-9]"))
        # Short numbers among as many words may be codes.
        is_plain = is_typed.sum() > len(words) or (values.filter(is_typed).str.len_chars() > 3).any()
        is_mostly_typed = 2 * is_typed.sum() > len(values) - len(words)
        return words.to_list() if is_plain and is_mostly_typed and len(words) <= _MOST_MARKERS else []

    def _distinct(self) -> pl.Series:
        return self.table.whole().column(self.name).unique().drop_nulls().cast(pl.String)

    def _telling_values(self, named: Iterable[str]) -> list[str]:
        """The column's values in order. Of very many, those that a table in parts shows too."""
        values = self._distinct().sort()
        if len(values) <= MOST_VALUES:
            return values.to_list()
        is_like_named = texts.skeleton(values).is_in(texts.skeleton(texts.as_texts(named)).implode())
        return sorted({*values.filter(is_like_named), *texts.marker_like(values)})

    def _holds_numbers(self) -> bool:
        """Whether a text column seems meant as numbers, and not as codes such as 01 or answers such as 3+."""
        values = self._distinct()
        numbers = values.filter(spellings.is_number(values))
        strays = values.filter(~values.is_in(numbers.implode()))
        has_codes = strays.str.contains("^0[0-9]+$").any()
        if has_codes or self.table.is_category(self.name) or len(numbers) <= len(strays):
            return False
        if any(_lists_texts(part, self.name) for part in self.assumptions):
            return False
        if len(numbers) > MOST_CODES or numbers.str.contains("[.,%]").any():
            return True
        has_words = not strays.str.contains("[0-9]").all()
        return has_words and len(numbers) > 2 and not self.table.is_factor(self.name)

    def _is_held(self, value: str | float) -> bool:
        return self._row_of(value) is not None

    def _row_of(self, value: str | float) -> int | None:
        """The first of the table's rows that has this value, by its place in the source."""
        rows = (self.table.columns([self.name]).to_series() == value).arg_true()
        if rows.is_empty():
            return None
        return int(rows[0] if self.table.rows is None else self.table.rows[rows[0]])

    def _evaluated(self, nodes: Iterable[sx.Expr], values: Sequence[Any]) -> list[tuple[Any, ...]]:
        """What these expressions give for each of these values of the column."""
        dtype = pl.String if self.table.kind(self.name) is Kind.TEXT else pl.Float64
        table = Table(MadeUpSource(pl.DataFrame([pl.Series(self.name, values, dtype)])))
        return table.evaluate_all(nodes).rows()

    def _treatments(self, values: Sequence[Any]) -> list[tuple[Any, ...]]:
        return self._evaluated(self.use.readings, values)

    def _unlike_missing(self, values: Sequence[Any]) -> list[Any]:
        """Those of the values that some row holds, and that the lines treat otherwise than a blank."""
        if not (held := list(filter(self._is_held, values))):
            return []
        blank, *treatments = self._treatments([None, *held])
        return [value for value, treatment in zip(held, treatments, strict=True) if treatment != blank]

    def _is_assumed(self, value: float, beyond: float) -> bool:
        """Whether `assume` bounds the column on this value's side. A row outside it is refused for that."""
        own = [
            part for part in self.assumptions if sx.columns_read(part) == [self.name] and _is_of_one_row(part)
        ]
        return bool(own) and any(False in holds for holds in self._evaluated(own, [value, beyond]))

    # Wording

    def _doubt(
        self, code: Code, problem: str, values: Sequence[Any], fix: str, meant: str, **data: Any
    ) -> Diagnostic:
        """A doubt about the first cell with the first of `values`. The line `meant` vouches for them."""
        place = self.table.source.place(self._row_of(values[0]) or 0)
        message = f"{column_name(self.name)} holds {problem}"
        hint = f"if so, {fix}   and if not, add the line   {meant}"
        return refusal(code, message, place, hint, column=self.name, values=list(values), meant=meant, **data)

    def _stray_doubt(self) -> Diagnostic:
        name = column_name(self.name)
        message = f"{name} is read as text, so each of its numbers would be a category"
        hint = f"{self.table.stray_text(self.name)}; for codes, write   categories {name}"
        markers = self.table.words_among_numbers(self.name)
        return refusal(
            Code.STRAY_TEXT, message, self.table.source.file, hint, column=self.name, missing=markers
        )

    def _sentinel_doubt(self, values: Sequence[float], low: Sequence[float]) -> Diagnostic:
        """The doubt about these sentinels. Those among `low` lie below the other values."""
        column = sx.Column(self.name, backticks=False)
        numbers = tuple(map(sx.number, values))
        listed = ", ".join(map(show, numbers))
        floor = [sx.compare(column, ">=", numbers[0])] if values[0] in low else []
        ceiling = [sx.compare(column, "<=", numbers[-1])] if values[-1] not in low else []
        meant = show(st.Assume(sx.all_of([*floor, *ceiling])))
        plain = [int(value) if value.is_integer() else value for value in map(float, values)]
        fix = f"after the data's path write   missing {listed}"
        data: dict[str, Any] = {"missing": plain}
        if 0 in values:
            # `missing` holds for every column, and most have honest zeros.
            recoding = sx.Call("case", (sx.Not(sx.InSet(column, numbers)), column))
            fix = self._recoding(recoding)
            data = {"recoding": show(recoding)}
        problem = f"{listed}, apart from its other values, which may stand for a missing one"
        return self._doubt(Code.POSSIBLE_MARKER, problem, plain, fix, meant, **data)

    def _marker_doubt(self, markers: list[str], values: Sequence[str]) -> Diagnostic:
        listed = ", ".join(map(quoted, markers))
        problem = f"{listed}, which may stand for a missing value"
        fix = f"after the data's path write   missing {listed}"
        meant = self._naming(markers, values)
        return self._doubt(Code.POSSIBLE_MARKER, problem, markers, fix, meant, missing=markers)

    def _date_doubt(self, days: list[str]) -> Diagnostic:
        cells = self.table.whole().own(self.name)
        # `missing` takes a cell as it is written.
        written = [cells[self._row_of(day) or 0] for day in days] if cells.dtype == pl.String else days
        listed = ", ".join(map(quoted, written))
        problem = f"{listed}, far from its other dates, which may stand for a missing one"
        fix = f"after the data's path write   missing {listed}"
        return self._doubt(Code.POSSIBLE_MARKER, problem, days, fix, self._mention(days), missing=written)

    def _synonym_doubt(self, sets: Sequence[list[str]], values: Sequence[str], named: set[str]) -> Diagnostic:
        column = sx.Column(self.name, backticks=False)
        sets = [
            sorted(same, key=lambda value: (value not in named, -len(value.strip(".")), value))
            for same in sets
        ]
        branches = [
            part for same in sets for part in (sx.InSet(column, tuple(map(sx.Text, same))), sx.Text(same[0]))
        ]
        recoding = sx.Call("case", (*branches, column))
        fix = self._recoding(recoding)
        if len(sets) == 1 and all(isinstance(own, sx.Compare | sx.InSet) for own in self.use.readings):
            fix = f"test   {show(branches[0])}"
        involved = [value for same in sets for value in (*same[1:], same[0])]
        meant = self._naming(involved, values)
        pairs = (f"{quoted(same[0])} beside {listing(map(quoted, same[1:]))}" for same in sets)
        problem = f"{', and '.join(pairs)}, which may mean the same"
        return self._doubt(Code.TWO_WORDS, problem, involved, fix, meant, recoding=show(recoding))

    def _recoding(self, recoding: sx.Expr) -> str:
        if is_plain_name(self.name):
            return f"add the line   {show(st.Let(self.name, (), recoding))}"
        return f"in the column's place put   {show(recoding)}"

    def _naming(self, doubted: Sequence[str], values: Sequence[str]) -> str:
        """A line that names the `doubted` texts as values of the column."""
        column = sx.Column(self.name, backticks=False)
        if len(self.table.values(self.name)) <= _MOST_LISTED:
            return show(st.Assume(sx.InSet(column, tuple(map(sx.Text, values)))))
        return self._mention(doubted)

    def _mention(self, doubted: Sequence[str]) -> str:
        column = sx.Column(self.name, backticks=False)
        name = "_".join(["meant", *sorted(words_of(self.name))])
        return show(st.Let(name, (), sx.InSet(column, tuple(map(sx.Text, doubted)))))


def _lists_texts(assumption: sx.Expr, name: str) -> bool:
    return isinstance(assumption, sx.InSet) and sx.columns_read(assumption) == [name]
