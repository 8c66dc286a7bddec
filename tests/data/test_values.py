"""What cells mean to a policy: spellings, markers, amounts, and the doubts that refuse."""

from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import ADULT, check, exact, requirement, value
from reading import outcome, outcome_in_parts, small_parts, workbook

import fairlogic
from fairlogic.data.sentinels import sentinels
from fairlogic.data.texts import possible_markers, synonyms

FOUR_FIFTHS = "require impact_ratio(g) >= 0.8 for g in sex"
HIRED = f'let decision = hired == "Yes"\n{FOUR_FIFTHS}'
PAY_GAP = 'require mean(pay given sex == "F") / mean(pay given sex == "M") >= 0.95'
FORMS = ["csv", "xlsx", "jsonl", "parquet", "pandas", "category", "polars", "enum", "duckdb", "parts"]


def rows(names, *kinds):
    """Each kind of row ends with how often it occurs."""
    return pd.DataFrame([kind[:-1] for kind in kinds for _ in range(kind[-1])], columns=names.split())


@pytest.fixture(params=FORMS)
def saved(request, files):
    """Gives a frame in one of the forms that a table can have."""
    files({})

    def save(frame):
        texts = [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]
        match request.param:
            case "csv" | "parts":
                frame.to_csv("d", index=False)
            case "xlsx":
                Path("d").write_bytes(workbook({"People": [list(frame), *frame.to_numpy(object).tolist()]}))
            case "jsonl":
                frame.to_json("d", orient="records", lines=True)
            case "parquet":
                frame.to_parquet("d")
            case "pandas":
                return frame
            case "category":
                return frame.astype(dict.fromkeys(texts, "category"))
            case "polars":
                return pl.from_pandas(frame)
            case "enum":
                return pl.from_pandas(frame).cast({name: pl.Enum(sorted(set(frame[name]))) for name in texts})
            case "duckdb":
                return duckdb.from_arrow(pl.from_pandas(frame).to_arrow())
        return "d"

    with small_parts(300 if request.param == "parts" else 1 << 30):
        yield save


def refusals(policy, data):
    with pytest.raises(fairlogic.InputError) as caught:
        check(policy, data)
    return caught.value.diagnostics


def codes(diagnostics):
    return sorted((str(own.code), own.data.get("column")) for own in diagnostics)


def pasted(diagnostic, start):
    """The text to paste that a hint sets apart."""
    return next(part for part in diagnostic.hint.split("   ") if part.startswith(start))


def test_spellings_are_one_value_in_the_commonest_spelling(saved):
    data = rows(
        "sex hired",
        *[("male", "yes", 20), ("Male", "Yes", 30), ("Male", "YES ", 30), ("MALE", "No", 20)],
        *[("female", "yes", 40), ("Female", "no", 45), (" Female", "NO", 15)],
    )
    assert exact(requirement(HIRED, saved(data))) == {'sex == "Female"': 0.5, 'sex == "Male"': 1}


def test_markers_are_missing_and_units_are_read(saved):
    data = rows(
        "hired pay part",
        *[("Yes", "£7,287.66", "12.3%", 30), ("No", "(£87.66)", "40%", 30)],
        *[("N/A", "NA", "null", 20), ("#N/A", "?", "n/a", 20)],
    )
    policy = 'report count(missing(hired)), mean(pay), mean(part), count(part == 12.3%), count(hired != "No")'
    assert [own for _, own in outcome(policy, saved(data))[0]] == pytest.approx([40, 3600, 0.2615, 30, 30])


@pytest.mark.sampled(6)
def test_one_run_names_every_doubt_and_its_hints_settle_them(saved):
    data = rows(
        "sex hired pay",
        *[("M", "Yes", 3000, 40), ("M", "Y", 3000, 40), ("M", "No", -999, 20)],
        *[("F", "Yes", 2600, 40), ("F", "No", 2600, 60), ("NA", "No", 2800, 5)],
    )
    policy = f"{HIRED}\n{PAY_GAP}"
    found = refusals(policy, saved(data))
    assert codes(found) == [("possible_marker", "pay"), ("possible_marker", "sex"), ("two_words", "hired")]
    by_column = {own.data["column"]: own for own in found}
    assert (pasted(by_column["pay"], "missing"), pasted(by_column["sex"], "missing")) == (
        "missing -999",
        'missing "NA"',
    )
    settled = policy.replace('hired == "Yes"', pasted(by_column["hired"], "hired in"))
    ratio, gap = check(f'data missing -999, "NA"\n{settled}', saved(data))["requirements"]
    assert (exact(ratio)['sex == "F"'], gap["results"][0]["value"]) == (0.5, pytest.approx(2600 / 3000))
    vouched = "\n".join(pasted(own, "assume") for own in found)
    ratio, _ = check(f"{vouched}\n{policy}", saved(data))["requirements"]
    assert exact(ratio) == {'sex == "F"': 1, 'sex == "M"': 1, 'sex == "NA"': 0}


def test_a_table_of_counts_needs_copies(saved):
    data = rows(
        "sex hired N", ("F", "Yes", 100, 1), ("F", "No", 900, 1), ("M", "Yes", 500, 1), ("M", "No", 500, 1)
    )
    (doubt,) = refusals(HIRED, saved(data))
    assert exact(requirement(f"data {pasted(doubt, 'copies')}\n{HIRED}", saved(data)))['sex == "F"'] * 5 == 1
    assert requirement(f"{pasted(doubt, 'assume')}\n{HIRED}", saved(data))["verdict"] == "pass"


def test_people_with_a_count_of_something_are_people():
    data = rows("sex hired", ("F", "Yes", 2), ("F", "No", 2), ("M", "Yes", 2), ("M", "No", 2))
    data["count"] = [3, 9, 4, 4, 0, 7, 2, 12]
    assert requirement(HIRED, data)["verdict"] == "pass"
    assert requirement(HIRED, data.reset_index(names="id"))["verdict"] == "pass"


def test_a_word_among_a_controls_numbers_is_named(saved):
    rng = np.random.default_rng(1)
    is_black = rng.random(60) < 0.4
    ltv = np.round(rng.normal(75, 10, 60) + 10 * is_black, 2)
    apr = 3 + 0.02 * ltv + 0.1 * is_black + rng.normal(0, 0.3, 60)
    data = pd.DataFrame(
        {"black": is_black, "ltv": ["Exempt"] * 5 + list(map(str, ltv[5:])), "apr": apr.round(6)}
    )
    gap = "adjusted_gap(apr, black, !black, {ltv})"
    (doubt,) = refusals(f"report {gap}", saved(data))
    expected = np.linalg.lstsq(np.c_[is_black, ltv, np.ones(60)][5:], data.apr[5:], rcond=None)[0][0]
    assert value(gap, saved(data), f"data {pasted(doubt, 'missing')}") == pytest.approx(expected)


@pytest.mark.long
def test_parts_of_a_column_with_many_values_agree_with_the_whole(files):
    data = pd.DataFrame(
        {"job": [f"job {row}" for row in range(9000)], "pay": [f"${row + 2000}" for row in range(9000)]}
    )
    data.loc[[4400, 8700, 8800], "job"] = ["JOB 7", "Job  7", "N/A"]
    data.loc[8900, "pay"] = "NA"
    files({"d": data.to_csv(index=False)})
    policy = 'report count(job == "Job 7"), count(missing(job)), count(pay > 0)'
    assert outcome_in_parts(policy, "d", 60_000) == outcome(policy, "d")
    assert [count for _, count in outcome(policy, "d")[0]] == [3, 1, 8999]
    for name, cell, code in [
        ("pay", "999999", "possible_marker"),
        ("pay", "€5", "stray_text"),
        ("job", "job 7.", "two_words"),
    ]:
        files({"d": data.assign(**{name: data[name].mask(data.index == 8950, cell)}).to_csv(index=False)})
        with small_parts(60_000):
            assert codes(refusals(policy, "d")) == [(code, name)]


@pytest.mark.parametrize(
    ("measure", "before", "expected"),
    [
        ('count(x in {"YES", "maybe"})', "", 4),
        ('count(x != "yes ")', "", 2),
        ('count(default(x, "NO") == "NO")', "", 2),
        ('count(case(x == "maybe", "YES", x) == "YES")', "", 4),
        ("count(x == y)", "", 3),
        ('count(x == "YES")', 'assume x in {"YES", "NO", "MAYBE"}', 3),
        ('count(x == "yes")', 'let other = y == "Yes"', 3),
        ('count(x == "yes")', 'let other = x == "Yes"', 1),
        ('count(is(x, "yes"))', 'let is(a, b) = a == b\nlet other = is(x, "Yes")', 1),
        ('count(x == "n/a")', "", 1),
        ("count(missing(x))", 'let other = y == "N/A"', 1),
        ('count(x mentions "n/a")', "", 1),
        ('count(x == "Yes")', 'let other = x mentions "no"', 3),
    ],
)
def test_a_literal_matches_any_spelling_unless_the_policy_names_both(measure, before, expected):
    x = ["Yes", "Yes", "yes", "No", "maybe", "N/A"]
    data = pd.DataFrame({"x": x, "y": ["YES", "NO", "YES", "NO", "N/A", "NO"]})
    assert value(measure, data, before) == expected


def test_a_rule_models_literals_match_and_keep_their_markers(files):
    files({"rules.fl": '1: job == "Engineer" -> score\n1: job == "?" -> score\n0.1: !score'})
    data = pd.DataFrame({"job": ["engineer", "ENGINEER", "?", "clerk"]})
    assert value("rate(decision)", data, 'model "rules.fl"') == 0.75
    assert value('rate(decision given job == "engineer")', data, 'model "rules.fl"') == 1


def test_two_spellings_that_are_named_apart_must_both_be_there():
    data = pd.DataFrame({"x": ["Yes", "No"]})
    assert value('count(x in {"Yes", "yes", "Y"})', data) == 1
    for before in ('let other = x == "yes"', 'assume x in {"yes", "No"}'):
        mistakes = refusals(f'{before}\nreport count(x == "Yes")', data)
        assert 'did you mean "Yes"?' in [own.hint for own in mistakes]


def test_a_declared_marker_matches_in_any_case():
    data = pd.DataFrame({"x": ["Exempt", "EXEMPT ", "1", "3"]})
    assert value("mean(x)", data, 'data missing "exempt"') == 2


def test_only_what_a_verdict_reads_can_refuse():
    data = rows(
        "sex hired pay",
        *[("M", "Yes", 3000, 9), ("M", "No", -999, 1), ("F", "Yes", 2600, 9), ("F", "N", 2600, 1)],
    )
    result = check(f"{HIRED}\nreport mean(pay)", data)
    assert result["verdict"] == "pass"
    assert [(own["code"], own["data"]["column"]) for own in result["warnings"]] == [("unjudged_cells", "pay")]
    assert codes(refusals(f"data where pay > 100\n{HIRED}", data)) == [("possible_marker", "pay")]
    assert codes(refusals("report mean(pay)", data)) == [("possible_marker", "pay")]
    for where in ("pay >= 0", "pay != -999", 'hired == "Yes"'):
        assert value('mean(pay given sex == "M")', data, f"data where {where}") == 3000
    by_model = check(FOUR_FIFTHS, data, model=lambda frame: frame.pay > 0)
    assert exact(by_model["requirements"][0])['sex == "M"'] * 10 == 9


def test_a_recoding_settles_two_words_for_a_group():
    data = rows(
        "sex hired", ("Male", "Yes", 5), ("M", "No", 5), ("Female", "Yes", 2), ("F", "No", 6), (None, "No", 1)
    )
    (doubt,) = refusals(HIRED, data)
    assert exact(requirement(f"{pasted(doubt, 'let')}\n{HIRED}", data)) == {
        'sex == "Female"': 0.5,
        'sex == "Male"': 1,
    }


def test_a_second_word_for_the_favourable_outcome_is_a_doubt():
    policy = HIRED.replace('"Yes"', '"Hired"')
    data = rows("sex hired", ("F", "Hired", 9), ("M", "Hired", 9), ("M", "Selected", 9), ("F", "No", 9))
    assert codes(refusals(policy, data)) == [("two_words", "hired")]


def test_a_typo_in_a_sensitive_attribute_makes_no_group_of_its_own():
    data = rows("sex hired", ("Male", "Yes", 5), ("Female", "Yes", 5), ("Femal", "No", 5))
    (doubt,) = refusals(f"sensitive sex\n{HIRED}", data)
    assert exact(requirement(f"{pasted(doubt, 'let')}\n{HIRED}", data))['sex == "Female"'] == 0.5


def test_a_basic_pay_of_nothing_is_a_doubt_and_a_bonus_is_not():
    data = pd.DataFrame({"hourly_pay": [0, *range(12, 40)], "bonus_pay": [0, *range(12, 40)]})
    assert codes(refusals("report mean(hourly_pay), mean(bonus_pay)", data)) == [
        ("possible_marker", "hourly_pay")
    ]


def test_a_literal_that_the_data_words_otherwise_is_refused():
    assert codes(refusals(HIRED, rows("sex hired", ("F", "Y", 2), ("M", "Y", 2)))) == [("two_words", "hired")]


def test_rows_outside_assume_refuse_only_where_they_are_counted():
    data = rows(
        "sex hired pay", ("M", "Yes", 3000, 9), ("M", "No", 5, 1), ("F", "Yes", 2600, 9), ("F", "No", 2600, 1)
    )
    assert check(f"assume pay >= 100\n{HIRED}", data)["verdict"] == "pass"
    (doubt,) = refusals(f"assume pay >= 100\n{PAY_GAP}", data)
    assert check(f"data {pasted(doubt, 'where')}\nassume pay >= 100\n{PAY_GAP}", data)["verdict"] == "fail"


@pytest.mark.parametrize(
    ("others", "lone"),
    [
        (range(18, 70), [-1]),
        (range(18, 70), [-9, -8, 999]),
        (range(300, 851), [999]),
        (range(11), [99]),
        (range(0, 9000, 7), [-1]),
        ([2600, 3000], [-999, 9999]),
        (range(30_000, 90_000, 500), [999, 999_999]),
        (range(-50, 50), [-999]),
        ([0.1, 0.25, 0.9], [-1]),
        ([0, 114, 7688, 15024, 27828, 41310, 99999], []),
        ([*range(1, 85), 90, 99], []),
        ([250, 999, 1200, 18424], []),
        ([40, 60, 99], []),
        ([-1, 1], []),
        ([-1, 0, 1], []),
        (range(-3, 13), []),
        (range(-40, 40), []),
    ],
)
def test_a_sentinel_stands_alone(others, lone):
    assert sentinels(pl.Series([*others, *lone], dtype=pl.Float64)) == lone


@pytest.mark.parametrize("marker", [-1, 0, 999])
def test_an_age_is_doubted_even_if_most_rows_have_the_marker(marker):
    data = pd.DataFrame({"age": [*range(20, 41), *[marker] * 50]})
    (doubt,) = refusals("report mean(age)", data)
    fix = f"data {pasted(doubt, 'missing')}" if marker else pasted(doubt, "let")
    assert value("mean(age)", data, fix) == 30
    assert value("mean(age)", data, pasted(doubt, "assume")) == pytest.approx(data.age.mean())


def test_honest_data_raises_no_doubt():
    frame = pd.read_csv(ADULT)
    numbers = frame.select_dtypes("number")
    assert numbers.capital_gain.max() == 99999 and numbers.hours_per_week.max() == 99
    lines = [
        f"report mean({name})" if name in numbers else f"report count(g) for g in {name}" for name in frame
    ]
    for size in (500, len(frame)):
        assert check("\n".join(lines), frame.head(size))["warnings"] == []


@pytest.mark.parametrize(
    ("values", "same"),
    [
        ("Yes|1|True|No|N|Pending", ["Yes|1|True", "No|N"]),
        ("Female|F|Male|Other", ["Female|F"]),
        ("Hired|Hired.|Not hired|not_hired", ["Hired|Hired.", "Not hired|not_hired"]),
        ("Hired|Yes|Rejected", ["Hired|Yes"]),
        ("W|White|Black|African-American", ["W|White", "Black|African-American"]),
        ("A|A+|A-|B|C|D|F|0", []),
        ("C|C++|C#|Java|R", []),
        ("<=50K|>50K|1.5|15|1-5", []),
        ("Approved|Accepted|Denied|Declined", []),
    ],
)
def test_two_words_for_one_thing(values, same):
    assert ["|".join(own) for own in synonyms(values.split("|"))] == same


def test_none_is_an_answer_except_to_yes_or_no():
    assert possible_markers(["Catholic", "None", "NA"]) == ["NA"]
    assert possible_markers(["Yes", "No", "None", "-"]) == ["None", "-"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,234", "-$34", "$ -"], 400),
        (["1.234,50 €", "(34,50 €)", "EUR 0"], 400),
        (["(1,000.50)", "1,300.50"], 150),
        (["\uff15\uff0e\uff15%", "4.5%"], 0.05),
        (["12,5 %", "37,5 %"], 0.25),
        (["3.125%", "0"], 0.015625),
    ],
)
def test_amounts_and_percentages(cells, expected):
    assert value("mean(x)", pd.DataFrame({"x": cells})) == expected


@pytest.mark.parametrize(
    ("cells", "measure", "words"),
    [
        (["£5", "$7"], "mean(x)", "mixes the currencies $, £"),
        (["12%", "0.4"], "mean(x)", 'holds "12%"'),
        (["€1.234", "€12.500"], "mean(x)", 'write decimal ","'),
        (["12%", "60%"], "rate(x > 50)", "write 50%"),
        (["31", "1985-03-21"], "mean(x)", 'holds "1985-03-21"'),
        (["03/30/15", "07/05/11"], 'rate(x >= "2015-01-01")', "four digits"),
        (["1.234", "12.500"], "mean(x)", 'decimal ","'),
    ],
)
def test_what_could_be_read_in_two_ways_is_refused(cells, measure, words, files):
    files({"d.csv": "x;y\n" + "".join(f"{cell};a\n" for cell in cells)})
    (doubt,) = refusals(f"report {measure}", "d.csv")
    assert words in doubt.hint
