"""Writes the made-up tables of this folder, and a regression model of pay."""

import numpy as np
import pandas as pd
import skops.io
from sklearn.linear_model import LinearRegression

rng = np.random.default_rng(0)


def applications(size: int = 20_000) -> pd.DataFrame:
    """Loans over a year. From October the lender's cut-off is higher for women."""
    probabilities = rng.dirichlet([0.6, 0.25, 0.25], size)
    drawn = (rng.random((size, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    race = np.array(["White", "Black", "Hispanic"])[drawn]
    score = 1 / (1 + np.exp(-rng.normal(1.2 - 0.9 * (race == "Black"), 1)))
    applied = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 366, size), "D")
    sex = rng.choice(["F", "M"], size)
    cut = np.where((sex == "F") & (applied.month >= 10), 0.78, 0.65)
    return pd.DataFrame(
        {
            "applied": applied,
            "sex": sex,
            "stated_race": race,
            **dict(zip(["p_white", "p_black", "p_hispanic"], probabilities.T.round(4), strict=True)),
            "score": score.round(4),
            "approved": (score >= cut).astype(int),
            "repaid": (rng.random(size) < score).astype(int),
        }
    )


def staff(size: int = 1_500) -> pd.DataFrame:
    """Employees, of whom the women among the engineers are paid less."""
    sex = rng.choice(["F", "M"], size)
    grade = rng.integers(0, 3, size)
    years = rng.integers(0, 30, size)
    logarithm = 10.4 + 0.2 * grade + 0.01 * years - 0.09 * ((sex == "F") & (grade == 2))
    pay = np.exp(rng.normal(logarithm, 0.08)).round()
    return pd.DataFrame(
        {
            "sex": sex,
            "job": np.array(["clerk", "analyst", "engineer"])[grade],
            "grade": grade,
            "years": years,
            "pay": pay,
            "bonus": (pay * 0.1 * rng.random(size) * (rng.random(size) < 0.7)).round(),
        }
    )


def search_results(searches: int = 200, length: int = 10) -> pd.DataFrame:
    """The candidates that a recruiter's searches list, in order."""
    sex = rng.choice(["F", "M"], searches * length)
    results = pd.DataFrame({"search": np.repeat(np.arange(searches), length), "sex": sex})
    merit = pd.Series(rng.normal(1.0 * (sex == "M")))
    return results.assign(place=merit.groupby(results.search).rank(ascending=False).astype(int))


applications().to_csv("applications.csv", index=False)
search_results().to_csv("results.csv", index=False)
employees = staff()
employees.to_csv("staff.csv", index=False)
skops.io.dump(LinearRegression().fit(employees[["grade", "years"]], employees.pay), "pay.skops")
