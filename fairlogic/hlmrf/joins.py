"""The joins of relational grounding. A frame has a column of constants' codes for each variable."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from fairlogic.data.expressions import COMPARISONS
from fairlogic.data.relations import Relations
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error
from fairlogic.language.relational_rules import variables

# Columns that are not variables start with a mark that no variable can.
VALUE = ":value"
TARGET = ":target"
_SMALLEST_PIECE = 200_000


@dataclass(frozen=True)
class Joiner:
    """Joins for one rule, refusing any that would pass `limit` rows."""

    relations: Relations
    rule: st.Rule
    limit: int
    # The variables that stand for integer ids.
    integers: frozenset[str]

    @staticmethod
    def for_rule(relations: Relations, rule: st.Rule, atoms: Sequence[sx.Atom], limit: int) -> Joiner:
        """The joiner for `rule`, whose `atoms` show which variables are integer ids."""
        integers = frozenset(
            term.name
            for atom in atoms
            for position, term in enumerate(atom.arguments)
            if isinstance(term, sx.Variable | sx.Summed)
            and position in relations.by_name[atom.predicate].integer_arguments
        )
        return Joiner(relations=relations, rule=rule, limit=limit, integers=integers)

    def listed(self, atom: sx.Atom) -> pl.DataFrame:
        """The listed atoms that fit `atom`: its variables, then VALUE and TARGET, one of which is null."""
        relation = self.relations.by_name[atom.predicate]
        atoms = relation.atoms
        column_of: dict[str, str] = {}
        for position, (column, term) in enumerate(zip(relation.arguments, atom.arguments, strict=True)):
            if isinstance(term, sx.Text):
                atoms = self._with_constant(atoms, column, term.value, position in relation.integer_arguments)
            elif isinstance(term, sx.Variable | sx.Summed):
                first_column = column_of.setdefault(term.name, column)
                if first_column != column:
                    # A repeated variable has the same constant in both places.
                    atoms = atoms.filter(pl.col(column) == pl.col(first_column))
        variable_columns = [pl.col(column).alias(name) for name, column in column_of.items()]
        return atoms.select(*variable_columns, pl.col("value").alias(VALUE), pl.col("target").alias(TARGET))

    def _with_constant(
        self, atoms: pl.DataFrame, column: str, constant: str, is_integer: bool
    ) -> pl.DataFrame:
        if is_integer:
            constant = _plain_integer(constant)
        code = self.relations.code(constant)
        if code is None:
            return atoms.clear()
        return atoms.filter(pl.col(column) == code)

    def join_all(self, frames: Sequence[pl.DataFrame], tests: Sequence[sx.Expr]) -> Iterator[pl.DataFrame]:
        """The natural join, in pieces that keep memory small. Tests apply as soon as they can."""
        piece_size = max([_SMALLEST_PIECE, *(2 * frame.height for frame in frames)])

        def pieces(
            result: pl.DataFrame, pending: list[pl.DataFrame], waiting: Sequence[sx.Expr], share: float
        ) -> Iterator[pl.DataFrame]:
            if ready := [test for test in waiting if set(variables([test])) <= set(result.columns)]:
                result = result.filter(self.holds(sx.all_of(ready), result))
            if not pending:
                yield result
                return
            waiting = [test for test in waiting if test not in ready]
            size = self._checked_size(result, pending[0], piece_size, share)
            piece_count = max(1, math.ceil(size / piece_size))
            height = max(1, math.ceil(result.height / piece_count))
            part_share = share * height / max(height, result.height)
            for start in range(0, max(1, result.height), height):
                part = result.slice(start, height)
                yield from pieces(_joined(part, pending[0]), pending[1:], waiting, part_share)

        return pieces(pl.DataFrame({":start": [True]}), _in_join_order(frames), tests, 1.0)

    def join(self, left: pl.DataFrame, right: pl.DataFrame) -> pl.DataFrame:
        """The natural join of two frames, in one piece."""
        self._checked_size(left, right, self.limit, 1.0)
        return _joined(left, right)

    def _checked_size(self, left: pl.DataFrame, right: pl.DataFrame, small: int, share: float) -> int:
        """The join's size, exact if it could pass `small`. `left` is `share` of all that will be joined."""
        keys = _shared(left, right)
        size = left.height * right.height
        if keys and size > min(small, self.limit * share):
            left_counts = left.group_by(keys).len(":left")
            right_counts = right.group_by(keys).len(":right")
            counts = left_counts.join(right_counts, on=keys)
            size = int(counts.select(pl.col(":left").cast(pl.Float64).dot(":right")).item())
        if size > self.limit * share:
            message = (
                f"grounding this rule takes about {size / share:,.0f} rows, and the limit is {self.limit:,}"
            )
            hint = "narrow the rule with an atom that links its variables, or raise --max-ground-rules"
            raise error(message, self.rule.span, hint)
        return size

    def looked_up(self, atom: sx.Atom, frame: pl.DataFrame) -> pl.DataFrame:
        """VALUE and TARGET of `atom` for each row of `frame`; both are null where it is not listed."""
        listed = self.listed(atom)
        if keys := _shared(frame, listed):
            return (
                frame.select(keys)
                .join(listed, on=keys, how="left", maintain_order="left")
                .select(VALUE, TARGET)
            )
        # The atom is the same in every row, so its one entry, or a row of nulls, is repeated.
        if listed.is_empty():
            listed = listed.clear(1)
        return listed.select(pl.all().gather(pl.zeros(frame.height, pl.UInt32, eager=True)))

    def holds(self, formula: sx.Expr, frame: pl.DataFrame) -> pl.Series:
        """A test or a filter in each row of `frame`. As in PSL, an atom passes when it is above 0."""
        match formula:
            case sx.Not(operand):
                return ~self.holds(operand, frame)
            case sx.And(operands) | sx.Or(operands):
                parts = pl.DataFrame(
                    {str(i): self.holds(operand, frame) for i, operand in enumerate(operands)}
                )
                combined = pl.all_horizontal if isinstance(formula, sx.And) else pl.any_horizontal
                return parts.select(combined(pl.all())).to_series()
            case sx.Atom():
                return self.looked_up(formula, frame)[VALUE].fill_null(0) > 0
            case sx.Compare((left, right), (sign,)):
                answer = COMPARISONS[sign](*self._sides(left, sign, right, frame))
                if isinstance(answer, pl.Series):
                    return answer
                return pl.repeat(answer, frame.height, eager=True)
        raise TypeError(f"not a test: {formula!r}")

    def _sides(
        self, left: sx.Expr, sign: str, right: sx.Expr, frame: pl.DataFrame
    ) -> list[pl.Series | str | int]:
        """The two sides of a comparison: codes where those will do, else the constants themselves."""
        names = variables([left, right])
        as_integers = any(name in self.integers for name in names)
        if (
            isinstance(left, sx.Variable)
            and isinstance(right, sx.Variable)
            and not (as_integers and sign == "%")
        ):
            return [frame[left.name], frame[right.name]]
        constants = self.relations.constants
        if as_integers:
            constants = constants.cast(pl.Int64, strict=False)
        sides: list[pl.Series | str | int] = []
        for term in (left, right):
            if isinstance(term, sx.Variable):
                sides.append(constants.gather(frame[term.name]))
            elif isinstance(term, sx.Text):
                if as_integers and not _plain_integer(term.value).lstrip("-").isdigit():
                    raise error("this is compared with an integer id, but is no whole number", term.span)
                sides.append(int(term.value) if as_integers else term.value)
        return sides


def _plain_integer(text: str) -> str:
    try:
        return str(int(text))
    except ValueError:
        return text


def _shared(left: pl.DataFrame, right: pl.DataFrame) -> list[str]:
    return [name for name in left.columns if name in right.columns and not name.startswith(":")]


def _joined(left: pl.DataFrame, right: pl.DataFrame) -> pl.DataFrame:
    if left.columns == [":start"] and left.height:
        return right
    keys = _shared(left, right)
    if not keys:
        return left.join(right, how="cross", maintain_order="left_right")
    return left.join(right, on=keys, how="inner", maintain_order="left_right")


def _in_join_order(frames: Sequence[pl.DataFrame]) -> list[pl.DataFrame]:
    """The smallest frame first, then always the one with the fewest matches for each row so far."""
    pending = list(frames)
    ordered: list[pl.DataFrame] = []

    def growth(index: int) -> float:
        frame = pending[index]
        keys = list(dict.fromkeys(name for earlier in ordered for name in _shared(earlier, frame)))
        if not keys:
            return frame.height
        return frame.height / max(1, frame.select(keys).n_unique())

    while len(pending) > 1:
        ordered.append(pending.pop(min(range(len(pending)), key=growth)))
    return ordered + pending
