"""The parts that place the figures: what the policy redefines, and the time that the rows cover."""

from __future__ import annotations

from contextlib import suppress

import polars as pl

from fairlogic.certificate.folder import Json
from fairlogic.certificate.parts.part import Part
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import InputError
from fairlogic.language.naming import redefinitions
from fairlogic.language.printer import show
from fairlogic.language.schema import words_of

_TIME_WORDS = {"date", "day", "time", "timestamp", "datetime", "month", "at", "on"}
# A date of birth, or of joining, says nothing of when the rows were recorded.
_EVENT_WORDS = {
    *("of", "application", "applied", "decision", "decided", "created", "submitted", "received", "action"),
    *("origination", "originated", "review", "reviewed", "scored", "snapshot", "pay", "report", "as"),
}
_BIRTH_WORDS = {"birth", "born", "dob", "birthday", "birthdate"}


class Replaced(Part):
    """The shipped metrics that the policy redefines, and the ready policies' settings that it replaces."""

    name = "replaced"

    def make(self) -> Json:
        program = self.audit.written
        settings = {let.name: show(let.body) for let in program.replaced if not let.parameters}
        return {
            self.name: {
                "metrics": sorted({note.data["name"] for note in redefinitions(program)}),
                "settings": [{"name": name, "usual": settings[name]} for name in sorted(settings)],
            }
        }


class Dates(Part):
    """The first and the last month of each column that says when the rows were recorded."""

    name = "dates"

    def make(self) -> Json:
        loaded = self.audit.loaded
        table = loaded.rows.table
        nodes = (node for line in loaded.lines for part in line.parts for node in sx.walk(part))
        by_period = {
            name for node in nodes if sx.is_call(node, *sx.PERIODS) for name in sx.columns_read(node)
        }
        entries = []
        for name in () if loaded.relations else table.names:
            words = words_of(name)
            is_named_so = bool(words & _TIME_WORDS) and words <= _TIME_WORDS | _EVENT_WORDS
            if not (is_named_so or (name in by_period and not words & _BIRTH_WORDS)):
                continue
            # A column that the policy does not read must not stop it.
            with suppress(InputError):
                if table.is_dates(sx.Column(name)) and len(days := table.column(name).drop_nulls()):
                    months = days.cast(pl.String).str.head(len("2024-01"))
                    entries.append({"column": name, "first": months.min(), "last": months.max()})
        return {self.name: entries}
