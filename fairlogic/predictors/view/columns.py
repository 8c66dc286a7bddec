"""One column as a model gets it, for real rows and for made-up ones."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from fairlogic.data.table import Table
from fairlogic.predictors.protocol import Expectation
from fairlogic.predictors.view.cells import (
    CellReader,
    Unit,
    as_type,
    has_unit,
    own_cells,
    plain_text,
    tidy_cells,
)


@dataclass(frozen=True, eq=False)
class ColumnView:
    """How the table's column `name` reaches the model, which calls it `label`."""

    name: str
    label: Hashable
    read: CellReader
    # None where the cells keep whatever type they are read in.
    dtype: pl.DataType | None = None
    expectation: Expectation = field(default_factory=Expectation)
    # Its type in the user's own pandas frame, or in the one that pandas makes of the user's file.
    pandas_dtype: Any = None
    missing_is_none: bool = False
    # The type for made-up fractions in a column of whole numbers.
    wide_real: pl.DataType = field(default_factory=pl.Float64)
    # The model's `cell` for each `tidy` value that a cast does not give it.
    respellings: pl.DataFrame | None = None
    # How to write a made-up number, for a model that gets amounts or percentages as text.
    unit: Unit | None = None
    # The pandas values, such as intervals, that the table holds as their text.
    objects: Mapping[str, Any] = field(default_factory=dict)
    # Whether some value that the policy reads as one reaches the model in several spellings.
    is_ambiguous: bool = False
    # Whether it is a column that only a made-up input lacks, and not one of pandas' categories.
    is_never_blank: bool = False

    def real(self, table: Table) -> pl.Series:
        """The model's cells for real rows."""
        return self._typed(self.read(table, self.name))

    def made_up(self, tidy: pl.Series) -> pl.Series:
        """The model's cells for values as the policy reads them."""
        if self.respellings is None:
            return self._cast(tidy)
        keys = self.respellings["tidy"]
        if keys.dtype.is_numeric() or keys.dtype == pl.Null:
            keys = keys.cast(tidy.dtype, strict=False)
        elif tidy.dtype == pl.Null:
            tidy = tidy.cast(keys.dtype)
        if tidy.dtype == pl.Null:
            places = pl.repeat(keys.index_of(None), len(tidy), dtype=pl.UInt32, eager=True)
        else:
            places = tidy.replace_strict(keys, range(len(keys)), default=None, return_dtype=pl.UInt32)
        others = self._cast(tidy.clone().scatter(places.is_not_null().arg_true(), None))
        return overlaid(others, self.respellings["cell"].gather(places), places.is_not_null())

    def with_respellings(self, table: Table) -> ColumnView:
        """The view that can also make up cells, having learned from `table` how its values are spelled."""
        real_cells = self.real(table)
        if self.dtype is None:
            return replace(self, dtype=real_cells.dtype).with_respellings(table)
        pairs = pl.DataFrame({"tidy": tidy_cells(table, self.name), "cell": real_cells})
        if pairs["tidy"].dtype.is_numeric() and self.dtype.is_numeric():
            # Numbers come back by a cast, so only what stands for a missing one has to be learned.
            pairs = pairs.filter(pl.col("tidy").is_null())
        if self.read is own_cells and self.dtype.is_float():
            pairs = pairs.with_columns(pl.col("cell").fill_nan(None))
        counts = pairs.group_by("tidy", "cell", maintain_order=True).len()
        commonest = counts.sort("len", descending=True, maintain_order=True).unique(
            "tidy", keep="first", maintain_order=True
        )
        is_ambiguous = commonest.height < counts.height
        missing_is_none = self.missing_is_none
        if real_cells.has_nulls() and (nones := table.nones(self.name)) is not None:
            missing_is_none = nones.sum() == real_cells.null_count()
            is_ambiguous |= nones.any() and not missing_is_none
        respellings = commonest.drop("len")
        if table.source.holds_only_text and self.dtype == pl.String == respellings["tidy"].dtype:
            respellings = respellings.vstack(self._only_known(respellings))
        unit = Unit.of(table, self.name) if self.dtype == pl.String and has_unit(table, self.name) else None
        cast = self._typed(respellings["tidy"])
        if cast.dtype == self.dtype and unit is None:
            respellings = respellings.filter(cast.ne_missing(respellings["cell"]))
        return replace(
            self,
            respellings=respellings if respellings.height else None,
            unit=unit,
            objects=table.source.objects(self.name),
            missing_is_none=missing_is_none,
            is_ambiguous=is_ambiguous,
            is_never_blank=not real_cells.has_nulls() and str(self.pandas_dtype) != "category",
        )

    def _only_known(self, seen: pl.DataFrame) -> pl.DataFrame:
        """The respellings of the categories that the model knows and no row has."""
        taken = {*seen["tidy"], *seen["cell"]}
        texts = [str(value) for value in self.known or () if isinstance(value, str)]
        pairs = {plain_text(text): text for text in texts if not {text, plain_text(text)} & taken}
        return pl.DataFrame({"tidy": list(pairs), "cell": list(pairs.values())}, schema=seen.schema)

    @property
    def known(self) -> list[Any] | None:
        """The categories that the model knows, as plain Python values."""
        categories = self.expectation.categories
        if isinstance(categories, np.ndarray):
            return list(categories.tolist())
        return None if categories is None else list(categories)

    def as_tidy(self, values: Sequence[Any]) -> list[Any]:
        """Values of the model's, as the policy reads them."""
        spelled = (
            {} if self.respellings is None else dict(self.respellings.select("cell", "tidy").iter_rows())
        )
        spelled |= {value: text for text, value in self.objects.items()}
        if self.dtype == pl.Float32:
            spelled = {value: float(str(np.float32(value))) for value in values} | spelled
        return [spelled.get(value, value) for value in values]

    def _cast(self, tidy: pl.Series) -> pl.Series:
        return self.unit.written(tidy) if self.unit else self._typed(tidy)

    def _typed(self, cells: pl.Series) -> pl.Series:
        return as_type(cells, self.dtype, self.wide_real)

    def in_pandas(self, cells: pl.Series, nones: pl.Series | None = None) -> Any:
        """The cells as a pandas column. `nones` marks the missing ones that a real row has as None."""
        import pandas as pd

        dtype = self.pandas_dtype
        if self.objects or (dtype == np.object_ and cells.dtype != pl.String):
            values = cells.to_list()
            column = pd.Series(
                [self.objects.get(v, v) for v in values] if self.objects else values, dtype=object
            )
        elif cells.dtype == pl.Null:
            column = pd.Series(np.full(len(cells), np.nan))
        elif cells.dtype == pl.Boolean and cells.has_nulls() and self.is_never_blank:
            # pandas would hold these as Python objects, which the boosters do not take.
            column = cells.cast(pl.Float64).to_arrow().to_pandas()
        elif cells.dtype.is_integer() and cells.has_nulls() and self.is_never_blank:
            column = cells.cast(self.wide_real).to_arrow().to_pandas()
        else:
            column = cells.to_arrow().to_pandas()
        if isinstance(dtype, pd.CategoricalDtype):
            column = _categorical(column, dtype.categories, dtype.ordered)
        elif dtype is not None:
            column = _with_dtype(column, dtype)
        # A type of text that no real row lacks has no say in how a blank is given.
        is_plain_text = (dtype is None or self.is_never_blank) and cells.dtype == pl.String
        if cells.has_nulls() and (column.dtype == object or (is_plain_text and self.missing_is_none)):
            values = column.to_numpy(object, copy=True)
            is_missing = cells.is_null().to_numpy()
            values[is_missing] = None if self.missing_is_none else np.nan
            if nones is not None:
                values[is_missing & nones.fill_null(False).to_numpy()] = None
                values[is_missing & ~nones.fill_null(True).to_numpy()] = np.nan
            column = pd.Series(values, dtype=object)
        return self.for_booster(column)

    def for_booster(self, column: Any) -> Any:
        """A pandas column with the categories that a booster knows, if the model is one that needs them."""
        if not self.expectation.needs_category_type or self.expectation.categories is None:
            return column
        return _categorical(column, self.expectation.categories, is_ordered=False)


def overlaid(cells: pl.Series, others: pl.Series, mask: pl.Series) -> pl.Series:
    """`cells`, with `others` in their place where `mask` is true."""
    if cells.dtype != others.dtype:
        both = pl.concat(
            [cells.to_frame("cell"), others.to_frame("cell")], how="vertical_relaxed"
        ).to_series()
        others = both[len(cells) :]
        cells = both[: len(cells)]
    return cells if cells.dtype == pl.Null else others.zip_with(mask, cells)


def _categorical(column: Any, categories: Any, is_ordered: bool) -> Any:
    """A value that is none of the categories becomes a new one, and so does not turn into a missing one."""
    import pandas as pd

    categories = pd.Index(categories)
    codes, values = pd.factorize(column)
    places = {value: place for place, value in enumerate(categories.tolist())}
    if new := [value for value in values.tolist() if value not in places]:
        places |= {value: len(categories) + offset for offset, value in enumerate(new)}
        categories = categories.append(pd.Index(new))
    recoded = np.array([*(places[value] for value in values.tolist()), -1])[codes]
    return pd.Series(pd.Categorical.from_codes(recoded, categories, is_ordered), index=column.index)


def _with_dtype(column: Any, dtype: Any) -> Any:
    """The column in the user's own type, unless a made-up value does not fit it."""
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return column.astype(dtype) if dtype.kind == "f" and column.dtype.kind == "f" else column
    try:
        return column.astype(dtype)
    except (TypeError, ValueError):
        return column
