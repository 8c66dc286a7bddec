"""A table whose label depends on sex, and what plain pandas says of a model that is fitted to it."""

import numpy as np
import pandas as pd
import pytest
from helpers import check, value

import fairlogic

FAVOUR_1 = "model favourable 1\n"
FOUR_FIFTHS = "sensitive sex\nrequire impact_ratio(g) >= 0.8 for g in sex\n"


def applicants(size=400, seed=0, sexes=("Female", "Male")):
    """The inputs, and a label that asks 60 hours of women and 30 of men."""
    rng = np.random.default_rng(seed)
    is_male = rng.integers(2, size=size)
    rows = pd.DataFrame(
        {
            "age": rng.integers(18, 70, size),
            "hours": rng.integers(10, 80, size),
            "sex": np.array(sexes)[is_male],
        }
    )
    return rows, (rows.hours > np.where(is_male, 30, 60)).astype(int)


def true_ratio(decisions, sex):
    rates = pd.Series(np.asarray(decisions, float)).groupby(np.asarray(sex)).mean()
    return rates.min() / rates.max()


def audited_ratio(data, model=None, before=FAVOUR_1, **options):
    result = check(f"{before}\n{FOUR_FIFTHS}", data, model=model, **options)
    return min(group["value"] for group in result["requirements"][0]["results"])


def true_flips(predict, rows):
    """For each row, whether another sex changes the answer."""
    answers = [predict(rows.assign(sex=rows.sex.iloc[[first] * len(rows)].array)) for first in _firsts(rows)]
    return (np.array(answers) != np.asarray(predict(rows))).any(axis=0)


def _firsts(rows):
    return np.flatnonzero(~rows.sex.duplicated() & rows.sex.notna())


def audited_flips(data, model=None, before="", **options):
    return value("count(depends_on(sex))", data, before, model=model, **options)


def scored(data, model=None, policy=FAVOUR_1, **options):
    return fairlogic.parse(policy).predict(data, model, **options).frame


def warnings_of(text, data, **options):
    return "\n".join(found["message"] for found in check(FAVOUR_1 + text, data, **options)["warnings"])


def refused(action):
    """The diagnostics of a refusal, by their codes."""
    with pytest.raises(fairlogic.InputError) as caught:
        action()
    return {str(found.code): found for found in caught.value.diagnostics}


def pasted(diagnostic):
    """The line that a hint ends with."""
    return diagnostic.hint.rpartition("   ")[2]
