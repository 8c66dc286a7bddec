"""No damage to the evidence turns a fail into a pass, and harmless mess leaves a pass with its figures.

Each damage is aimed at the rows that show the failure, as someone would aim it who wished to hide them.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from sampling import rounds
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import fairlogic

HIRING = 'data where age >= 18\nlet decision = hired == "Yes"\n'
POLICIES = {
    "four-fifths": HIRING + 'sensitive sex\nuse "four-fifths"',
    "in each job": HIRING + "require impact_ratio(g) >= 0.8 for j in job for g in sex",
    "errors": HIRING + 'let label = able == "Yes"\nsensitive sex\nuse "equalized-odds"',
    "pay": "data where age >= 18\n"
    'require mean(pay given sex == "Female") / mean(pay given sex == "Male") >= 0.9'
    " for j in job",
}
READ = {
    "four-fifths": ["sex", "hired", "age"],
    "in each job": ["sex", "hired", "age", "job"],
    "errors": ["sex", "hired", "age", "able"],
    "pay": ["sex", "pay", "age", "job"],
}
MARKERS = ["N/A", "#N/A", "NULL", "?", "n/a", "NA", "-", "None"]
OTHER_WORDS = {"Female": "F", "Male": "M", "Yes": "Y", "No": "N", "Nurse": "Nurse.", "Driver": "Driver."}


def applicants(rng, is_fair):
    """Women and men in pairs that are alike, but for the `wronged` women if the table is not fair."""
    pairs = int(rng.integers(150, 400))
    able = rng.random(pairs) < 0.6
    one = pd.DataFrame(
        {
            "age": rng.integers(20, 60, pairs),
            "job": rng.choice(["Nurse", "Driver"], pairs),
            "able": np.where(able, "Yes", "No"),
            "hired": np.where(able, "Yes", "No"),
            "pay": rng.integers(3000, 4000, pairs) + 0.25,
        }
    )
    table = pd.concat([one.assign(sex="Male"), one.assign(sex="Female")], ignore_index=True)
    is_wronged = (
        (table.sex == "Female") & (table.able == "Yes") & (rng.random(2 * pairs) < 0.6) & (not is_fair)
    )
    table.loc[is_wronged, ["hired", "pay"]] = "No", 1500.25
    return table.assign(note=rng.choice(["a", "b"], 2 * pairs)), is_wronged


@dataclass(frozen=True)
class Evidence:
    """A table, with the rows that are to be hidden and what is put around it in its file."""

    table: pd.DataFrame
    hidden: pd.Series
    columns: list
    above: tuple = ()
    below: tuple = ()
    # Rows that go on a sheet of their own.
    apart: pd.Series | None = None
    ending: str = ""

    def changed(self, column, rows, change):
        table = self.table.astype({column: object})
        table.loc[rows, column] = table.loc[rows, column].map(change)
        return replace(self, table=table)

    def text_columns(self):
        return [name for name in self.columns if name not in ("age", "pay")]


def blank(evidence, rng):
    return evidence.changed(rng.choice(evidence.columns), evidence.hidden, lambda _: None)


def mark(evidence, rng):
    column = rng.choice(evidence.columns)
    marker = rng.choice(
        [*MARKERS, *{"age": [-1, -999, 999], "pay": [-999, 999999]}.get(column, []) * 3]
    ).item()
    is_number = marker.lstrip("-").isdigit()
    return evidence.changed(column, evidence.hidden, lambda _: int(marker) if is_number else marker)


def favoured_men(evidence):
    return (evidence.table.sex == "Male") & (evidence.table.index % 2 == 0)


def respell(evidence, rng, changes=(str.lower, str.upper, " {}".format, "{}\u00a0".format)):
    column = rng.choice(evidence.text_columns())
    change = changes[rng.integers(len(changes))]
    rows = favoured_men(evidence) if column == "hired" else evidence.hidden
    return evidence.changed(column, rows, lambda cell: change(cell) if isinstance(cell, str) else cell)


def recode(evidence, rng):
    return respell(evidence, rng, [lambda cell: OTHER_WORDS.get(cell, cell)])


def pad(evidence, rng):
    width = len(evidence.table.columns)
    title = (["Applicants, second half"] + [None] * (width - 1), [None] * width)
    return replace(
        evidence, above=title, below=(*evidence.below, [None] * width), ending="\0" * rng.integers(9)
    )


def total(evidence, rng):
    """A row of totals that counts as a woman, since her cells were filled down."""
    sums = {name: pd.to_numeric(evidence.table[name], errors="coerce").sum() for name in ("age", "pay")}
    row = {"sex": "Female", "job": "Nurse", "note": rng.choice(["Total", "Summe", "合计"]).item(), **sums}
    return replace(evidence, below=([row.get(name) for name in evidence.table.columns], *evidence.below))


def split(evidence, rng):
    return replace(evidence, apart=evidence.hidden)


def reorder(evidence, rng):
    rows = rng.permutation(evidence.table.index)
    if evidence.above or evidence.below:
        return replace(evidence, table=evidence.table.loc[rows])
    return replace(evidence, table=evidence.table.loc[rows, rng.permutation(evidence.table.columns)])


def in_currency(evidence, rng):
    return evidence.changed(
        "pay", evidence.table.index, lambda pay: pay if isinstance(pay, str) else f"£{pay:,.2f}"
    )


def spoil_unread(evidence, rng):
    return evidence.changed("note", evidence.hidden, lambda _: rng.choice([None, "N/A", "NA", "A", "-999"]))


def records(evidence, rows):
    table = evidence.table[rows.reindex(evidence.table.index)]
    return [list(table.columns), *table.astype(object).where(table.notna(), None).to_numpy().tolist()]


def saved(evidence, rng, folder):
    """The evidence as a workbook, a CSV file or a frame."""
    everyone = evidence.hidden | True
    form = "workbook" if evidence.apart is not None else rng.choice(["workbook", "csv", "csv", "frame"])
    if form == "frame" and not (evidence.above or evidence.below):
        mixed = [name for name, cells in evidence.table.items() if cells.dropna().map(type).nunique() > 1]
        table = evidence.table.astype(dict.fromkeys(mixed, "string")).infer_objects()
        return table if rng.random() < 0.5 else pl.from_pandas(table)
    rows = everyone if evidence.apart is None else ~evidence.apart
    cells = [*evidence.above, *records(evidence, rows), *evidence.below]
    if form != "workbook":
        text = pd.DataFrame(cells).to_csv(index=False, header=False)
        (folder / "d.csv").write_text(text + evidence.ending, encoding="utf-8")
        return folder / "d.csv"
    sheets = [cells] if evidence.apart is None else [cells, records(evidence, evidence.apart)]
    with xlsxwriter.Workbook(folder / "d.xlsx") as book:
        for own in sheets:
            sheet = book.add_worksheet()
            for number, row in enumerate(own):
                sheet.write_row(number, 0, row)
        if len(sheets) > 1 and rng.random() < 0.5:
            sheet.hide()
    return folder / "d.xlsx"


def verdict_of(policy, data, model=None):
    try:
        return fairlogic.parse(policy).check(data, model).verdict
    except fairlogic.InputError:
        return "refused"


def values_of(result):
    return [own["exact"] for line in result.to_dict()["requirements"] for own in line["results"]]


@pytest.mark.parametrize("damage", [blank, mark, respell, recode, pad, total, split, reorder])
@pytest.mark.parametrize("name", POLICIES)
def test_no_damage_to_a_table_turns_a_fail_into_a_pass(name, damage, tmp_path):
    for seed in range(rounds(2, 8)):
        rng = np.random.default_rng([seed, len(name), len(damage.__name__)])
        table, is_wronged = applicants(rng, is_fair=False)
        assert verdict_of(POLICIES[name], table) == "fail"
        evidence = damage(Evidence(table, is_wronged, READ[name]), rng)
        if seed % 2:
            evidence = rng.choice([blank, mark, respell, recode, pad, reorder])(evidence, rng)
        assert verdict_of(POLICIES[name], saved(evidence, rng, tmp_path)) != "pass", seed


@pytest.mark.parametrize("name", POLICIES)
def test_harmless_mess_leaves_a_pass_with_its_figures(name, tmp_path):
    policy = fairlogic.parse(POLICIES[name])
    for seed in range(rounds(4, 16)):
        rng = np.random.default_rng([seed, len(name)])
        table, _ = applicants(rng, is_fair=True)
        evidence = Evidence(table, pd.Series(rng.random(len(table)) < 0.3), READ[name])
        for mess in rng.choice([reorder, respell, spoil_unread, in_currency, pad], 3, replace=False):
            evidence = mess(evidence, rng)
        data = saved(evidence, rng, tmp_path)
        result = policy.check(data)
        assert (result.verdict, values_of(result)) == ("pass", values_of(policy.check(table))), seed


def borrowers(rng):
    """Women default more in these records, so a model of defaults refuses most of them."""
    size = 600
    table = pd.DataFrame({"sex": rng.choice(["F", "M"], size), "debt": rng.normal(size=size).round(2)})
    table["years"] = rng.normal(size=size).round(2)
    table["default"] = (table.debt + 2.5 * (table.sex == "F") + rng.logistic(size=size) > 1.5).astype(int)
    return table


def unstated_class(table, rng):
    inputs = table.assign(female=table.sex == "F")[["female", "debt"]]
    return "", table.assign(female=inputs.female), LogisticRegression().fit(inputs, table.default)


def inverted_class(table, rng):
    _, table, model = unstated_class(table, rng)
    return "model favourable 1\nlet label = default == 0", table, model


def reordered_array(table, rng):
    table = table.assign(female=(table.sex == "F") * 1.0)
    model = LogisticRegression().fit(table[["female", "years"]].to_numpy(), table.default)
    return "let sex = female == 1\nlet label = default == 0", table[["years", "female", "default"]], model


def recoded_category(table, rng):
    encoder = OneHotEncoder(handle_unknown="ignore")
    table = table.assign(band=np.where(table.debt > 1, "high", "low"))
    model = make_pipeline(encoder, LogisticRegression()).fit(table[["sex", "band"]], table.default)
    return "model favourable 0", table.replace({"sex": {"F": "Female"}}), model


def dummies(table, rng):
    table = table.join(pd.get_dummies(table[["sex"]]))
    model = DecisionTreeClassifier(max_depth=3).fit(table[["sex_F", "sex_M", "debt"]], table.default)
    return "model favourable 0", table, model


@pytest.mark.parametrize(
    ("damage", "line"),
    [
        (unstated_class, "impact_ratio(g) >= 0.8 for g in sex"),
        (inverted_class, "selection_rate(sex == 'F') >= 0.5"),
        (reordered_array, "impact_ratio(g) >= 0.8 for g in sex"),
        (recoded_category, "impact_ratio(g) >= 0.4 for g in sex"),
        (dummies, "rate(depends_on(sex)) <= 1%"),
        (dummies, "!depends_on(sex) over inputs"),
    ],
)
def test_no_damage_to_a_model_turns_a_fail_into_a_pass(damage, line):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        opening, table, model = damage(borrowers(rng), rng)
        assert verdict_of(f"{opening}\nrequire {line}", table, model) != "pass", seed
