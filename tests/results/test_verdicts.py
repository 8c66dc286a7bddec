"""The roll-up of verdicts, which every result shares."""

import pickle
from itertools import product
from types import SimpleNamespace

import pytest

from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import diagnose
from fairlogic.results.base import CheckResult, Deferred, ReportResult, RowCounts, policy_verdict

ROWS = RowCounts(used=10, excluded=0, unknown=0)
BEST_FIRST = ["pass", "inconclusive", "fail"]


def line(verdict, kind="require"):
    return SimpleNamespace(kind=kind, verdict=verdict)


@pytest.mark.parametrize("verdicts", list(product(BEST_FIRST, repeat=2)))
def test_a_policy_has_the_verdict_of_its_worst_requirement(verdicts):
    lines = [*map(line, verdicts), line("fail", "prefer"), line(None, "report")]
    assert policy_verdict(lines) == max(verdicts, key=BEST_FIRST.index)


@pytest.mark.parametrize(("verdict", "status"), [("pass", 0), ("fail", 1), ("inconclusive", 3)])
def test_only_a_pass_is_true_and_exits_0(verdict, status):
    result = CheckResult(ROWS, [], True, [line(verdict)])
    assert (result.verdict, result.exit_status, bool(result)) == (verdict, status, status == 0)


def test_an_unfinished_solve_and_a_check_of_nothing_are_no_pass():
    assert CheckResult(ROWS, [], False, [line("pass")]).verdict == "inconclusive"
    assert CheckResult(ROWS, [], True, [line("pass", "prefer")]).verdict == "inconclusive"
    assert ReportResult(ROWS, [], True, []).verdict is None
    assert ReportResult(ROWS, [], False, []).verdict == "inconclusive"


def test_no_doubt_passes_and_no_note_changes_a_verdict():
    diagnostics = [diagnose(code, "something") for code in Code]
    assert {found.is_doubt for found in diagnostics} == {True, False}
    for found in diagnostics:
        passing, failing = (CheckResult(ROWS, [found], True, [line(own)]) for own in ("pass", "fail"))
        assert (passing.verdict, failing.verdict) == ("inconclusive" if found.is_doubt else "pass", "fail")


def test_a_deferred_value_is_made_once_and_pickles_without_its_maker():
    calls = []
    deferred = Deferred(lambda: calls.append(1) or "made")
    assert calls == []
    assert (pickle.loads(pickle.dumps(deferred)).value, deferred.value, calls) == ("made", "made", [1])
