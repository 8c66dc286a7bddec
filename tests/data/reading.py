"""What the tests of reading share: a table's outcome whole and in parts, and workbooks to read."""

import io
from datetime import date, datetime, time
from unittest import mock

import xlsxwriter
from helpers import check

from fairlogic.data import partitions
from fairlogic.data.opening import open_source


def columns(path):
    """Each column's values, as a policy reads them."""
    source = open_source(path)
    return {name: source.read(name).to_list() for name in source.names}


def outcome(policy, data, **options):
    """The figures and the warnings of a policy's reports."""
    document = check(policy, data, **options)
    reports = [result for report in document["reports"] for result in report["results"]]
    figures = [(result["group"], result["value"]) for result in reports]
    return figures, [note["message"] for note in document["warnings"]]


def small_parts(size):
    """Within this, a part has `size` bytes of text or `size` rows of Parquet."""
    return mock.patch.multiple(partitions, PART_BYTES=size, PART_CELLS=8 * size)


def outcome_in_parts(policy, data, size):
    progress = []
    with small_parts(size):
        result = outcome(policy, data, progress=progress.append)
    assert "read 1 parts of the data" in progress
    return result


def workbook(sheets):
    """An xlsx file. Each sheet is a list of rows, or a dict of cells by their row and column."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        date_format = book.add_format({"num_format": "yyyy-mm-dd hh:mm"})
        for name, cells in sheets.items():
            sheet = book.add_worksheet(name)
            if isinstance(cells, list):
                cells = {(r, c): cell for r, row in enumerate(cells) for c, cell in enumerate(row)}
            for position, cell in cells.items():
                if isinstance(cell, date | datetime | time):
                    sheet.write_datetime(*position, cell, date_format)
                elif isinstance(cell, str) and cell.startswith("#"):
                    sheet.write_formula(*position, "=1/0", None, cell)
                else:
                    sheet.write(*position, cell)
    return file.getvalue()
