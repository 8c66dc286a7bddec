"""Writes each test of a model's outputs in terms of tests of columns and plain cuts.

A plain cut is `output >= number`, `output > number`, or the model's own `decision`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from fairlogic.data.sources import TableSource
from fairlogic.data.table import Table
from fairlogic.forms.base import Unreadable
from fairlogic.forms.features import last_that_holds
from fairlogic.language import syntax as sx
from fairlogic.language.connectives import any_of, map_tests, simplified, tests_in
from fairlogic.language.equations import direction, with_score
from fairlogic.language.lines import MIRRORED
from fairlogic.language.printer import show
from fairlogic.language.threshold import ACCEPTED, Threshold
from fairlogic.runtime.arrays import Flags, Floats

PREDICTION = sx.Output("prediction")
_TRUTHS = (sx.Compare, sx.InSet, *sx.CONNECTIVES)
_LARGEST = 1e300


def cut_at(output: sx.Expr, threshold: Threshold) -> sx.Expr:
    """The plain cut of an output."""
    return sx.compare(output, ">" if threshold.is_strict else ">=", sx.number(threshold.cut))


def threshold_of(cut: sx.Expr) -> tuple[sx.Expr, Threshold]:
    """The output that a plain cut reads, and where it cuts that."""
    match cut:
        case sx.Compare((output, sx.Number(value)), (sign,)):
            return output, Threshold(float(value), sign == ">")
    return cut, Threshold(1.0, is_strict=False)


def cuts_in(formula: sx.Expr) -> list[sx.Expr]:
    """The distinct cuts of a formula in which all are plain."""
    return [test for test in dict.fromkeys(tests_in(formula)) if sx.contains(test, sx.Output)]


@dataclass(frozen=True)
class CutReader:
    """`classes` are those that `prediction` gives where the model's own decision is false, and true."""

    # The least and the most of each output that is a number.
    ends: Mapping[sx.Expr, tuple[float, float]]
    # Whether a test of columns can be unknown.
    may_be_unknown: Callable[[sx.Expr], bool]
    classes: Sequence[Any] = ()
    equation: sx.Expr | None = None

    def named(self, node: sx.Expr) -> sx.Expr:
        """The expression with `score` in place of a typed equation."""
        return with_score(node, self.equation) if self.equation else node

    def plain(self, formula: sx.Expr) -> sx.Expr:
        """The same formula, in which every cut is plain. Raises `Unreadable`."""
        return map_tests(self.named(formula), lambda test, _: self._test(test))

    def _test(self, test: sx.Expr) -> sx.Expr:
        outputs = {part for part in sx.walk(test) if isinstance(part, sx.Output)}
        if not outputs or test == ACCEPTED or sx.contains(test, sx.DependsOn):
            return test
        if isinstance(test, sx.Compare) and len(test.operators) > 1:
            return self.plain(sx.all_of(sx.compare(*pair) for pair in test.pairs()))
        if choice := next(
            filter(_is_choice, list(sx.walk(test))[1:]), test if sx.is_call(test, "case") else None
        ):
            return self._by_branch(test, choice)
        output, *others = outputs
        if not others and not sx.columns_read(test):
            if output == PREDICTION and self.classes:
                return self._by_class(test)
            if output in self.ends and (cut := self._cut(test, output)):
                return cut
        if not outputs <= {*self.ends, PREDICTION, ACCEPTED}:
            raise Unreadable("a cut of the `score` of a model whose probabilities do not follow from its sum")
        raise Unreadable(f"the test `{show(test)}`, which is no cut of the model's output")

    def _by_branch(self, test: sx.Expr, choice: sx.Node) -> sx.Expr:
        """A test with a `case` in it, or with a truth used as a number, as one test for each branch."""
        assert isinstance(choice, sx.Expr)
        if isinstance(choice, sx.Call) and choice.function == "case":
            branches = sx.branches(choice)
            has_otherwise = len(choice.arguments) % 2 == 1
        else:
            branches = [(choice, sx.number(1)), (sx.Not(choice), sx.number(0))]
            has_otherwise = True
        ways: list[sx.Expr] = []
        for position, (condition, value) in enumerate(branches):
            # A branch that speaks of blanks does not say that those before it are false.
            earlier = [own for own, _ in branches[:position] if _speaks_of_blanks(condition)]
            is_first = (sx.Or((sx.Not(own), sx.missing(own))) for own in earlier)
            ways.append(sx.all_of([condition, *is_first, sx.substitute(test, {choice: value})]))
        some_branch = any_of(condition for condition, _ in branches)
        if not has_otherwise:
            some_branch = sx.Call("case", (some_branch, sx.TRUE))
        if not has_otherwise or any(map(self.may_be_unknown, tests_in(some_branch))):
            # This is false where some branch is taken, and otherwise unknown, as the test then is.
            ways.append(sx.And((some_branch, sx.Not(some_branch))))
        return simplified(self.plain(any_of(ways)))

    def _by_class(self, test: sx.Expr) -> sx.Expr:
        truths = _evaluated(test, PREDICTION, pl.Series(self.classes))
        return any_of(own for own, truth in zip((sx.Not(ACCEPTED), ACCEPTED), truths, strict=True) if truth)

    def _cut(self, test: sx.Expr, output: sx.Expr) -> sx.Expr | None:
        match test:
            case sx.InSet(operand, members):
                return self.plain(any_of(sx.compare(operand, "==", member) for member in members))
            case sx.Compare((left, right), ("==" | "!=" as sign,)):
                is_equal = self.plain(sx.Compare((right, left, right), ("<=", "<=")))
                return is_equal if sign == "==" else sx.Not(is_equal)
            case sx.Compare((sx.Number() as number, other), (sign,)) if not isinstance(other, sx.Number):
                return self._cut(sx.compare(other, MIRRORED[sign], number), output)
            case sx.Compare((sx.Output(), sx.Number(value)), (sign,)):
                cut = cut_at(output, Threshold(float(value), sign in (">", "<=")))
                return cut if ">" in sign else sx.Not(cut)
            case sx.Compare((left, right), (sign,)) if rise := direction(
                sx.Arithmetic("-", left, right), output
            ):
                is_rising = (rise > 0) == (">" in sign)

                def is_below(numbers: Floats) -> Flags:
                    holds = _evaluated(test, output, pl.Series(numbers.clip(*self.ends[output])))
                    return ~holds if is_rising else holds

                (last,) = last_that_holds(is_below, 1, _LARGEST)
                cut = cut_at(output, Threshold(float(last), is_strict=True))
                return cut if is_rising else sx.Not(cut)
        return None


def _is_choice(part: sx.Node) -> bool:
    return sx.is_call(part, "case", "missing") or isinstance(part, _TRUTHS) or part == ACCEPTED


def _speaks_of_blanks(condition: sx.Expr) -> bool:
    return any(sx.is_call(part, "missing", "default") for part in sx.walk(condition))


def _evaluated(test: sx.Expr, output: sx.Expr, values: pl.Series) -> Flags:
    table = Table(TableSource(pl.DataFrame({"": values}))).with_values({output: values})
    truths = table.evaluate(test).cast(pl.Boolean)
    if truths.has_nulls():
        raise Unreadable(f"the test `{show(test)}`, which is unknown for some outputs")
    return truths.to_numpy()
