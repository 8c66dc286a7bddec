"""What Python may give for an option."""

import numpy as np
import pytest
from helpers import people, refusal

import fairlogic

ROWS = people(100)
POLICY = fairlogic.parse("sensitive sex\nlet decision = hired\nrequire rate(decision) > 0")


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("check", {"trust": "false"}, "`trust` must be True or False"),
        ("learn", {"group_aware": "no"}, "`group_aware` must be True or False"),
        ("certify", {"with_rows": "no", "out": "c"}, "`with_rows` must be True or False"),
        ("predict", {"reasons": np.ones(2)}, "`reasons` must be True or False"),
        ("check", {"junit": True}, "a path must be text"),
        ("check", {"progress": True}, "`progress` must be a function"),
        ("mine", {"measure": 5}, "`measure` must be text"),
        ("search", {"attributes": [1]}, "`attributes` must be a name or a list"),
        ("verify", {"effort": "much"}, "`effort` must be a number"),
        ("check", {"seed": -1}, "`seed` must be a whole number, 0 or more"),
    ],
)
def test_a_value_of_the_wrong_kind_is_refused_by_name(command, options, message, files):
    files({})
    assert message in refusal(lambda: getattr(POLICY, command)(ROWS, **options))


@pytest.mark.parametrize("off", [False, np.False_, 0, None])
def test_a_switch_takes_what_is_plainly_off(off):
    assert POLICY.check(ROWS, trust=off).verdict == "pass"


def test_a_wrong_call_names_the_method():
    with pytest.raises(TypeError, match=r"^search\(\) .* 'attribute'; did you mean 'attributes'\?"):
        POLICY.search(ROWS, attribute="sex")
    with pytest.raises(TypeError, match=r"^certify\(\): missing .* 'out'"):
        POLICY.certify(ROWS)


def test_no_csv_is_written_under_a_workbooks_name(tmp_path):
    rules = fairlogic.parse("1: skill -> score ^2\n1: !score ^2")
    assert "CSV or Parquet" in refusal(lambda: rules.predict(ROWS, out=tmp_path / "scored.xlsx"))
    assert not list(tmp_path.iterdir())


def test_a_search_refuses_that_name_before_it_asks_the_model(tmp_path):
    asked = []
    search = fairlogic.parse("sensitive sex").search
    assert "CSV or Parquet" in refusal(lambda: search(ROWS, asked.append, out=tmp_path / "finds.xlsx"))
    assert not asked
