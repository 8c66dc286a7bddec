"""The pages quote no cell, and a hidden cell cannot be worked out from them."""

import json
import re
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import fairlogic

PLANTED = [
    "Dossier 4711",
    "Clinic Seven",
    "Quokka",
    "Zebrafish",
    "1987654",
    "187350",
    "1931-02-13",
    "13/02/1931",
    "Person 7",
]
HEAD = 'data "d.csv"\nsensitive sex, race\nlet label = good == 1\n'
LINES = """require impact_ratio(g) >= 0.8 for g in sex, race, employer if count(g) > 1
require abs(parity_gap(g)) < 0.1 for g in subgroups(5%)
report mean(income given g), median(income given g) for g in race, sex * race
report quantile(income, 1), max(mean(income given h) for h in employer), selection_rate(born < "1975-01-01")
report count(g), selection_rate(g) for g in name
"""
ON_INPUTS = "require rate(depends_on(sex)) <= 1% over inputs\nrequire !depends_on(sex) over inputs\n"
RULES = (
    "1: !score ^2\n3: hours > 40 -> score ^2\n2: "
    'sex == "M" & income > 50000 & employer != "Acme" -> score ^2\n'
)
INPUTS = ["sex", "employer", "hours", "income"]


def planted_rows():
    rng = np.random.default_rng(0)
    count = 400
    rows = pd.DataFrame(
        {
            "name": [f"Person {number}" for number in range(count)],
            "sex": rng.choice(["F", "M"], count),
            "race": rng.choice(["White", "Black"], count),
            "employer": rng.choice(["Acme", "Bolt"], count),
            "born": [f"{13 + day % 15}/01/19{60 + day % 30}" for day in range(count)],
            "hours": rng.integers(10, 80, count),
            "income": rng.integers(200, 900, count) * 100.0,
        }
    )
    rows.loc[0, ["employer", "income", "born"]] = ["Clinic Seven", 1987654, "13/02/1931"]
    rows.loc[[1, 2], "race"] = "Quokka"
    rows.loc[3, ["sex", "income"]] = ["Zebrafish", 187350.5]
    return rows.assign(good=((rows.hours + 20 * (rows.sex == "M") > 55) | (rows.income > 1e5)).astype(int))


def fitted(last, rows):
    steps = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), INPUTS[:2]), remainder="passthrough"
    )
    scaling = [StandardScaler()] if isinstance(last, LogisticRegression) else []
    return make_pipeline(steps, *scaling, last).fit(rows[INPUTS], rows.good)


KINDS = {
    "recorded": lambda rows: (f"{HEAD}let decision = good == 1\n{LINES}", {}),
    "tree": lambda rows: (
        HEAD + LINES + ON_INPUTS,
        {"model": fitted(DecisionTreeClassifier(max_depth=5), rows)},
    ),
    "booster": lambda rows: (
        HEAD + ON_INPUTS,
        {"model": fitted(xgboost.XGBClassifier(n_estimators=5, min_child_weight=0, n_jobs=1), rows)},
    ),
    "linear": lambda rows: (
        HEAD + ON_INPUTS + LINES.partition("\n")[0],
        {
            "model": fitted(LogisticRegression(), rows),
            "alternatives": {"other": fitted(DecisionTreeClassifier(), rows)},
        },
    ),
    "rules": lambda rows: (HEAD + RULES + LINES + ON_INPUTS, {}),
    "joint": lambda rows: (
        f"{HEAD}{RULES}require abs(risk_difference(g)) <= 0.3 for g in race",
        {"joint": True},
    ),
    "pay": lambda rows: (
        'data "d.csv" optional sex\nlet women = sex == "F"\nlet men = sex == "M"\nlet pay = income\n'
        'let variable_pay = hours\nlet category = employer\nuse "eu-pay-gap"',
        {},
    ),
}


def quoted_in(folder):
    pages = [Path(folder, f"certificate.{ending}").read_text() for ending in ("html", "md", "fl")]
    text = re.sub(r"(?<=\d),(?=\d{3})", "", "".join(pages))
    return [value for value in PLANTED if value in text]


@pytest.mark.parametrize("kind", KINDS)
def test_no_page_quotes_a_planted_value(kind, files):
    rows = planted_rows()
    files({"d.csv": "Dossier 4711 of the staff,,\n" + rows.to_csv(index=False)})
    policy, options = KINDS[kind](rows)
    fairlogic.parse(policy).certify(out="c", seconds=2, **options)
    assert quoted_in("c") == []
    assert fairlogic.recheck("c", model=options.get("model"), redraw="again").verdict == "pass"
    assert quoted_in("again") == []


def test_the_planted_values_do_show_without_the_protection(files):
    rows = planted_rows()
    files({"d.csv": rows.to_csv(index=False)})
    fairlogic.parse(KINDS["recorded"](rows)[0]).certify(out="c", min_cell=0)
    assert {"Clinic Seven", "Quokka", "Zebrafish", "1987654", "Person 7"} <= set(quoted_in("c"))


def test_a_summary_under_local_law_144_quotes_none(files, cli):
    files({"d.csv": "Dossier 4711 of the staff,,\n" + planted_rows().to_csv(index=False)})
    flags = ["--selected", "good=1", "--unknown", "Quokka", "--unknown", "Zebrafish", "--out", "c"]
    for more in ([], ["--job", "employer", "--min-cell", 5]):
        assert cli("ll144", "d.csv", *flags, *more).status == 0
        assert quoted_in("c") == []


# Each layout has the people of each cell, and how many of them were selected. The last cell is small.
ONE_OTHER = {("F", "a"): (100, 55), ("M", "a"): (100, 60), ("X", "a"): (1, 0)}
NEARLY_ALL = {("F", "a"): (40, 34), ("M", "a"): (40, 36), ("X", "a"): (1, 0)}
CROSSED = {("F", "a"): (12, 5), ("M", "a"): (14, 9), ("M", "b"): (11, 4), ("F", "b"): (2, 0)}
POLICIES = {
    "ratio": "sensitive sex\nrequire impact_ratio(g) >= 0.8 for g in sex",
    "gap": "sensitive sex\nrequire parity_gap(g) >= -0.3 for g in sex\nreport selection_rate(true)",
    "crossed": "sensitive sex, race\nreport selection_rate(g), count(g & decision) for g in sex * race, race",
    "crossed ratio": "sensitive sex, race\nrequire impact_ratio(g) >= 0.55 for g in sex * race",
}


def figures_on(page):
    """Each number in a row about a group: the group's tests, the heading, the number and its rounding."""
    headings = []
    for line in page.splitlines():
        label, *cells = [cell.strip() for cell in line.strip("|").split("|")]
        if label == "Group":
            headings = cells
        elif line.startswith("|") and (label == "Everyone" or re.match("(sex|race): ", label)):
            tests = dict(re.findall(r"(sex|race): ((?:not )?\w+(?: or \w+)*)", label))
            for heading, cell in zip(headings, cells, strict=True):
                if number := re.match(r"([-+]?[\d.]+)(%?)( \(|$)", cell):
                    places = len(number[1].partition(".")[2])
                    scale = 100 if number[2] or "points" in heading else 1
                    yield tests, heading, float(number[1]) / scale, 0.5 * 10**-places / scale + 1e-9


def possible_outcomes(page, layout, policy, verdict, skipped=None):
    """The numbers selected in the small cell that agree with the page, to a reader who knows every size."""
    sizes = np.array([size for size, _ in layout.values()])
    hits = np.array(list(product(*(range(size + 1) for size in sizes))))
    for tests, heading, value, rounding in figures_on(page):
        inside = np.array(
            [
                all(
                    (own in wanted.removeprefix("not ").split(" or ")) != wanted.startswith("not ")
                    for name, own in zip(("sex", "race"), cell, strict=True)
                    if (wanted := tests.get(name))
                )
                for cell in layout
            ]
        )
        if tests == skipped:
            continue
        rate = hits @ inside / (sizes @ inside)
        gap = rate - hits @ ~inside / max(1, sizes @ ~inside)
        large = sizes >= (5 if "large enough to show" in page else 0)
        with np.errstate(invalid="ignore", divide="ignore"):
            ratio = rate / (hits / sizes)[:, large].max(axis=1)
        own = {"Favourable decisions": rate, "Selected": hits @ inside, "Impact ratio": ratio}
        own |= {"Parity gap": gap, "Gap, in points": gap, "Selection rate": rate}
        if heading.startswith("selection"):
            heading = "Selection rate"
        if heading != "Rows":
            hits = hits[np.abs(own[heading] - value) <= rounding]
    rates = hits / sizes
    if bound := re.search(r"impact_ratio\(g\) >= ([\d.]+)", policy):
        hits = hits[(rates.min(axis=1) >= float(bound[1]) * rates.max(axis=1)) == (verdict == "pass")]
    return set(hits[:, -1])


@pytest.mark.parametrize(
    ("layout", "name"),
    [
        (ONE_OTHER, "ratio"),
        (NEARLY_ALL, "ratio"),
        (ONE_OTHER, "gap"),
        (CROSSED, "crossed"),
        (CROSSED, "crossed ratio"),
    ],
)
def test_a_hidden_cell_cannot_be_solved_for(layout, name, tmp_path):
    rows = pd.DataFrame(
        [(*cell, int(person < hits)) for cell, (size, hits) in layout.items() for person in range(size)],
        columns=["sex", "race", "decision"],
    )
    *_, ((sex, race), (_, truth)) = layout.items()
    own_cell = {"sex": sex, "race": race} if layout is CROSSED else {"sex": sex}
    possible = {}
    for min_cell in (0, 5):
        verdict = fairlogic.parse(POLICIES[name]).certify(rows, out=tmp_path, min_cell=min_cell).verdict
        page = (tmp_path / "certificate.md").read_text()
        assert any(heading != "Rows" for _, heading, *_ in figures_on(page))
        possible[min_cell] = possible_outcomes(page, layout, POLICIES[name], verdict, own_cell)
    # Hiding the cell alone would not do.
    assert possible[0] == {truth}
    assert possible[5] > {truth}


def test_a_hidden_groups_failure_fails_the_policy_without_saying_whose(tmp_path):
    rows = pd.DataFrame(
        {"team": ["a"] * 60 + ["b"] * 40 + ["c"] * 20 + ["tiny"] * 2, "decision": [1, 0] * 60 + [0, 0]}
    )
    policy = fairlogic.parse("sensitive team\nrequire selection_rate(g) >= 0.4 for g in team")
    assert policy.certify(rows, out=tmp_path).verdict == "fail"
    page = (tmp_path / "certificate.md").read_text()
    assert ": Failed" in page and "tiny" not in page
    assert "| team: a | 60 | 50.0% |" in page and "| team: c | 20 | hidden |" in page


def test_nothing_is_hidden_where_no_cell_is_small(tmp_path):
    rows = planted_rows()[4:].assign(decision=lambda own: own.good)
    lines = 'use "four-fifths"\nuse "equalized-odds"\nreport selection_rate(g) for g in sex * race'
    fairlogic.parse(f"sensitive sex, race\nlet label = hours > 30\n{lines}").certify(rows, out=tmp_path)
    assert "hidden" not in (tmp_path / "certificate.md").read_text().lower()


def test_the_overall_pay_gap_stays_beside_a_small_category(tmp_path):
    rows = planted_rows()[4:].assign(category=lambda own: own.employer.mask(own.index < 10, "board"))
    policy = (
        'let women = sex == "F"\nlet men = sex == "M"\nlet pay = income\n'
        'let variable_pay = hours\nuse "eu-pay-gap"'
    )
    fairlogic.parse(policy).certify(rows, out=tmp_path)
    means = rows.groupby("sex").income.mean()
    assert f"mean pay is {abs(1 - means.F / means.M):.1%}" in (tmp_path / "certificate.md").read_text()
    results = json.loads((tmp_path / "certificate.json").read_text())["requirements"][0]["results"]
    assert sum(result["hidden"] for result in results) == 2


def page_of(policy, rows, folder):
    fairlogic.parse(policy).certify(rows, out=folder)
    return (folder / "certificate.md").read_text()


def test_a_mean_over_groups_of_which_one_is_small_is_hidden_but_calibration_is_not(tmp_path):
    rows = planted_rows().assign(
        score=lambda own: (own.hours / 80).mask(own.index < 2, 0.01), label=lambda own: own.good
    )
    page = page_of(
        "report mean(mean(income given h) for h in employer), min(mean(income given h) for h in employer), "
        "calibration_error(true)",
        rows,
        tmp_path,
    )
    assert re.search(r"\| Everyone \| hidden \| hidden \| 0\.\d+", page)


def test_the_edges_of_bins_do_not_lead_to_the_top_income(tmp_path):
    rows = planted_rows().assign(income=np.linspace(20_317, 163_482, 400), decision=lambda own: own.good)
    page = page_of("sensitive income bins 4\nreport selection_rate(g) for g in income", rows, tmp_path)
    assert "at least about 128000" in page and "1276" not in page


def test_the_group_that_is_worst_off_is_not_the_one_to_be_hidden(tmp_path):
    races = {"White": (150, 0.6), "Black": (100, 0.59), "Asian": (50, 0.2), "Quokka": (2, 0.5)}
    people = [
        (race, n % 2, int(n < size * rate)) for race, (size, rate) in races.items() for n in range(size)
    ]
    rows = pd.DataFrame(people, columns=["race", "male", "decision"])
    page = page_of("sensitive male, race\nrequire impact_ratio(g) >= 0.8 for g in male", rows, tmp_path)
    assert "a gap of 40.0 points. The rate is hidden where race is Black" in page


def test_the_size_of_a_sample_does_not_give_a_hidden_count_away(tmp_path):
    people = [
        (sex, int(n < hits), n % 2) for (sex, _), (size, hits) in ONE_OTHER.items() for n in range(size)
    ]
    rows = pd.DataFrame(people, columns=["sex", "decision", "label"])
    policy = "require rate(decision) > 0\nrequire precision(g) > 0 for g in sex if count(g) > 5"
    page = page_of(policy, rows, tmp_path)
    assert "57.2%" in page and ("| sex: F | 55 |" in page) != ("| sex: M | 60 |" in page)


def test_a_round_top_income_is_not_the_end_of_a_range(tmp_path):
    rows = pd.DataFrame({"income": [*range(20_001, 20_100), 5_000_000]})
    assert "from 20000 to 5100000" in page_of("require rate(income > 5) > 0 over inputs", rows, tmp_path)
