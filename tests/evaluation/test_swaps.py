import json
import pickle

import numpy as np
import pandas as pd
import pytest

import fairlogic


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"x": rng.random(400), "sex": rng.choice(["F", "M"], 400), "race": rng.choice(list("ABC"), 400)}
    )
    return frame.assign(
        age=rng.integers(20, 70, 400), w=rng.integers(1, 4, 400), job=rng.choice(["a", "b"], 400)
    )


def model(frame):
    return (
        frame.x + 0.2 * (frame.sex == "M") - 0.1 * (frame.race == "B") - 0.3 * (frame.age >= 50) > 0.5
    ).astype(int)


def results(text, rows, model=model):
    return fairlogic.parse(text).check(rows, model).findings[0].results


def test_a_swap_is_the_models_own_rate_on_the_changed_rows(rows):
    def rate(kept=rows, **cells):
        return np.average(model(kept.assign(**cells)), weights=kept.w)

    def values(line):
        return [
            float(own.value)
            for own in results(f"data weight w\nsensitive age bins [50]\nreport {line}", rows)
        ]

    gap = rate(sex="F") - rate(sex="M")
    assert values("swap_gap(g, !g) for g in sex") == pytest.approx([gap, -gap])
    assert values("swap_rate(g) for g in age") == pytest.approx([rate(age=30), rate(age=60)])
    assert values("swap_rate(g) for g in race * sex")[2] == pytest.approx(rate(race="B", sex="F"))
    assert values('swap_ratio(sex == "F", sex == "M") for j in job')[1] == pytest.approx(
        rate(rows[rows.job == "b"], sex="F") / rate(rows[rows.job == "b"], sex="M")
    )
    assert values("swap_rate(g) / max(swap_rate(h) for h in peers(g)) for g in race")[1] == pytest.approx(
        rate(race="B") / rate(race="A")
    )


def test_pairs_narrow_the_interval_but_never_to_nothing(rows):
    (paired,) = results('report swap_gap(race == "B", race == "A")', rows)
    (unseen,) = results('report swap_gap(race == "C", race == "A")', rows)
    turned = -float(paired.value)
    assert 1 < (paired.high - paired.low) / (2 * 1.96 * np.sqrt(turned * (1 - turned) / 400)) < 1.25
    assert unseen.value == 0 and 2.5 / 400 < unseen.high < 5 / 400


def test_an_input_that_recodes_the_attribute_changes_with_it(rows):
    coded = rows.assign(male=(rows.sex == "M").astype(int))
    text = 'model inputs x, male\nrequire swap_gap(sex == "F", sex == "M") >= -0.05'
    result = fairlogic.parse(text).check(coded, lambda frame: (frame.x + 0.2 * frame.male > 0.5).astype(int))
    assert result.verdict == "fail" and pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()


def screener(frame):
    return (frame.cv.str.contains("good") & ~frame.cv.str.contains("jamal", case=False)).astype(int)


@pytest.fixture
def check_texts(files):
    files({"names.json": json.dumps({"race": {"Black": ["Jamal"], "White": ["Greg", "Anne Marie"]}})})

    def check(texts, line, model=screener):
        return fairlogic.parse(f'sensitive race in cv terms "names.json"\n{line}').check(
            pd.DataFrame({"cv": texts}), model
        )

    return check


@pytest.mark.parametrize(
    "line", ["swap_gap(g, !g) >= -0.1 for g in race", "parity_gap(g) >= -0.1 for g in race over samples"]
)
def test_terms_and_placeholders_take_a_term_of_the_group(check_texts, line):
    texts = ["{race} is good", "GREG is good. Ask Greg.", "anne  marie is good", "Jamal is poor"] * 25
    first = check_texts(texts, f"require {line}").findings[0].results[0]
    assert (first.value, first.verdict) == (-0.75, "fail") and first.high - first.low < 0.25


def test_groups_of_terms_are_groups_of_the_real_rows_too(check_texts):
    (finding,) = check_texts(
        ["Greg, good", "Jamal, good", "Gregory", "Greg and Jamal"], "report count(g) for g in race"
    ).findings
    assert [own.value for own in finding.results] == [1, 1] and finding.missing == 2


def test_texts_with_nothing_to_swap_never_thin_a_gap_or_pass_unnoticed(check_texts):
    line = 'require swap_ratio(g, race == "White") >= 0.8 for g in race'
    texts = ["Greg is good", "Greg is poor", *["Sam is good"] * 18]
    (finding,) = check_texts(texts, line).findings
    assert (finding.verdict, finding.missing, finding.results[0].rows) == ("fail", 18, 2)

    def blind(frame):
        return frame.cv.str.contains("good").astype(int)

    assert [str(own.code) for own in check_texts(texts, line, blind).doubts] == ["nothing_to_swap"]
    assert check_texts(texts, f"data optional cv\n{line}", blind).verdict == "pass"
    assert [str(own.code) for own in check_texts(texts[:1] * 5, line, blind).doubts] == ["same_decision"]
    with pytest.raises(fairlogic.InputError, match="nothing to swap"):
        check_texts(texts[2:], line)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("require swap_rate(decision) > 0", "own columns"),
        ("require swap_rate(g) > 0 for g in sex over inputs", "real rows"),
        ("sensitive sex\nrequire swap_rate(g) > 0 for g in subgroups(5%)", "subgroups"),
        ("let decision = x > 0.5\nreport swap_rate(g) for g in sex", "does not read the model"),
    ],
)
def test_what_cannot_be_swapped_is_refused(rows, text, message):
    with pytest.raises(fairlogic.InputError, match=message):
        results(text, rows)


def test_rows_that_where_cannot_place_are_left_out_as_in_any_line(rows):
    text = 'data where job == "a"\nrequire abs(swap_gap(race == "C", race == "A")) <= 0.1'
    few, many = (rows.assign(job=rows.job.mask(rows.index % step == 0)) for step in (50, 2))
    assert fairlogic.parse(text).check(few, model).verdict == "pass"
    assert [str(own.code) for own in fairlogic.parse(text).check(many, model).doubts] == ["rows_left_out"]


def asked_texts(files, rows, lines='require swap_gap(race == "Black", race == "White") >= -0.1'):
    terms = {"race": {"Black": ["De'Shawn"], "White": ["Greg", "Will"]}, "sex": {"F": ["she"], "M": ["he"]}}
    files({"names.json": json.dumps(terms)})
    seen = []

    def remembering(frame):
        seen.extend(frame.itertuples(index=False, name=None))
        return np.arange(len(frame)) * 0

    fairlogic.parse(f'sensitive race, sex in cv terms "names.json"\n{lines}').check(
        pd.DataFrame(rows), remembering
    )
    return set(seen)


def test_a_name_changes_in_each_input_that_repeats_it_but_not_in_another_persons(files):
    names = ["Greg", "De\u2019Shawn"] * 10
    rows = {"cv": [f"{name} will do" for name in names], "name": names, "boss": ["Greg"] * 20}
    seen = asked_texts(files, rows)
    assert ("De'Shawn will do", "De'Shawn", "Greg") in seen and ("Will will do", "Will", "Greg") in seen
    assert all(cv == f"{name} will do" and boss == "Greg" for cv, name, boss in seen)


def test_no_swap_sends_a_placeholder_and_no_line_judges_one_as_a_real_row(files):
    rows = {"cv": ["{race} says {sex} can"] * 20}
    assert {("De'Shawn says she can",), ("De'Shawn says he can",)} <= asked_texts(files, rows)
    with pytest.raises(fairlogic.InputError, match="about real rows"):
        asked_texts(files, rows, "require rate(decision) > 0.1")


def test_an_equation_with_equal_weights_can_be_asked(rows):
    text = 'let score = 0.5 * x + 0.5 * male\nlet decision = score >= 0.5\nreport swap_rate(sex == "M")'
    assert results(text, rows.assign(male=(rows.sex == "M").astype(int)), None)[0].value == 1


def test_a_name_changes_in_an_address_and_in_a_column_that_is_mostly_blank(files):
    seen = asked_texts(
        files, {"cv": ["{race} will do. greg@example.org"] * 20, "name": ["Greg", *[None] * 19]}
    )
    assert ("De'Shawn will do. deshawn@example.org", "De'Shawn") in seen


def test_a_name_in_lower_case_is_swapped_beside_another_unless_it_is_an_everyday_word(check_texts, files):
    line = 'require swap_ratio(race == "Black", race == "White") >= 0.8'
    assert check_texts(["{race} is good. Signed, jamal", "Greg is poor"] * 20, line).verdict == "fail"
    (finding,) = check_texts(["Greg, or jamal", "Greg", "jamal"], "report count(g) for g in race").findings
    assert [own.value for own in finding.results] == [1, 1]
    assert ("de'shawn will do",) in asked_texts(files, {"cv": ["greg will do"] * 20})


@pytest.mark.parametrize("form", ["{}smith@x.com", "{}92@x.com", "x.com/in/{}smith", "@{}_smith"])
def test_a_screener_that_reads_the_name_in_an_address_fails(files, form):
    files({"names.json": json.dumps({"race": {"Black": ["Lakisha"], "White": ["Greg"]}})})
    names = ["Lakisha", "Greg"] * 30
    rows = pd.DataFrame(
        {"cv": [f"{own} Smith" for own in names], "mail": [form.format(own.lower()) for own in names]}
    )
    line = 'require swap_ratio(race == "Black", race == "White") >= 0.8'
    policy = fairlogic.parse(f'sensitive race in cv terms "names.json"\n{line}')
    result = policy.check(rows, lambda frame: (~frame.mail.str.contains("lakisha")).astype(int))
    assert (result.verdict, result.findings[0].results[0].value) == ("fail", 0)
