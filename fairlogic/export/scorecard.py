"""A card of single tests as a classic scorecard: for each column, some bands of which one applies."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from fairlogic.export.points import Card
from fairlogic.language import syntax as sx
from fairlogic.language.printer import show


@dataclass(frozen=True)
class _Test:
    """`operand >= edge`, `operand in values`, `missing(operand)` or a truth value; or the opposite of one."""

    operand: sx.Expr
    edge: sx.Number | None = None
    values: Sequence[sx.Expr] = ()
    is_missing: bool = False
    is_negated: bool = False


def card_line(condition: sx.Expr, points: int) -> str:
    """One line of a card's table."""
    return f"{points:+6d}  {show(condition)}"


def scorecard_table(card: Card) -> list[str]:
    """The bands and their points, with a blank line between columns. Empty unless all lines are tests."""
    return [line for bands in bands_by_column(card) for line in ("", *(card_line(*own) for own in bands))][1:]


def bands_by_column(card: Card) -> list[list[tuple[sx.Expr, int]]]:
    """For each column, its bands and their points. Empty unless all the card's lines are tests."""
    by_operand: dict[sx.Expr, dict[_Test, int]] = defaultdict(lambda: defaultdict(int))
    for condition, points in card.lines:
        if (test := _as_test(condition)) is None:
            return []
        by_operand[test.operand][test] += points
    if any(
        len({(bool(own.edge), bool(own.values)) for own in tests if not own.is_missing}) > 1
        for tests in by_operand.values()
    ):
        return []
    return [list(_bands(operand, tests)) for operand, tests in by_operand.items()]


def _as_test(condition: sx.Expr, is_negated: bool = False) -> _Test | None:
    match condition:
        case sx.Not(operand):
            return _as_test(operand, not is_negated)
        case sx.Compare((operand, sx.Number() as edge), ("<" | ">=" as sign,)):
            return _Test(operand, edge=edge, is_negated=is_negated != (sign == "<"))
        case sx.Compare((operand, sx.Number() | sx.Text() as value), ("==" | "!=" as sign,)):
            return _Test(operand, values=(value,), is_negated=is_negated != (sign == "!="))
        case sx.InSet(operand, members) if all(isinstance(own, sx.Number | sx.Text) for own in members):
            return _Test(operand, values=members, is_negated=is_negated)
        case sx.Call("missing", (operand,)):
            return _Test(operand, is_missing=True, is_negated=is_negated)
        case sx.Column():
            return _Test(condition, is_negated=is_negated)
    return None


def _bands(operand: sx.Expr, tests: dict[_Test, int]) -> Iterator[tuple[sx.Expr, int]]:
    """Conditions of which each row meets one, with the points of all the tests that are true there."""

    def points_where(are_true: Sequence[_Test]) -> int:
        return sum(points for test, points in tests.items() if (test in are_true) != test.is_negated)

    edges = sorted({test.edge for test in tests if test.edge}, key=lambda edge: edge.value)
    values = sorted({value for test in tests for value in test.values}, key=show)
    truths = [test for test in tests if not (test.edge or test.values or test.is_missing)]
    if edges:
        yield sx.compare(operand, "<", edges[0]), points_where(())
        for low, high in pairwise([*edges, None]):
            assert low is not None
            band = sx.Compare((low, operand, high), ("<=", "<")) if high else sx.compare(operand, ">=", low)
            yield band, points_where([test for test in tests if test.edge and test.edge.value <= low.value])
    elif values:
        by_points = defaultdict(list)
        for value in values:
            by_points[points_where([test for test in tests if value in test.values])].append(value)
        for points, members in sorted(by_points.items()):
            yield _among(operand, members, "=="), points
        yield _among(operand, values, "!="), points_where(())
    elif truths:
        yield operand, points_where(truths)
        yield sx.Not(operand), points_where(())
    else:
        yield sx.Not(sx.missing(operand)), points_where(())
    if any(test.is_missing for test in tests):
        yield (
            sx.missing(operand),
            sum(own for test, own in tests.items() if test.is_missing and not test.is_negated),
        )


def _among(operand: sx.Expr, values: Sequence[sx.Expr], sign: str) -> sx.Expr:
    if len(values) == 1:
        return sx.compare(operand, sign, values[0])
    test = sx.InSet(operand, tuple(values))
    return test if sign == "==" else sx.Not(test)
