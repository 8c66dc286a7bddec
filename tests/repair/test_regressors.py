"""`repair` on regressors for prices, judged on new rows by the new model's own `predict`."""

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, metrics
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fairlogic

INPUTS = ["male", "power", "age", "miles"]
HEAD = "model gives values\nsensitive male\nlet label = claims\n"
RATIO = "require mean(prediction given male == 0) / mean(prediction given male == 1) >= 0.9\n"


def drivers(size, seed, scale=1.0):
    """Men drive stronger cars, and claim more even in the same car."""
    rng = np.random.default_rng(seed)
    male = rng.integers(2, size=size)
    power, age, miles = rng.normal(size=(3, size)) + np.outer([1.2, 0, 0.2], male)
    mean = np.exp(5 + 0.2 * power - 0.3 * age + 0.2 * miles + 0.15 * male)
    claims = scale * rng.gamma(3, mean / 3)
    return pd.DataFrame({"male": male, "power": power, "age": age, "miles": miles, "claims": claims})


def deviance(power):
    return lambda labels, values: metrics.mean_tweedie_deviance(labels, values, power=power)


def regressor(name):
    import catboost
    import lightgbm
    import xgboost

    trees = {"n_estimators": 40, "max_depth": 2, "learning_rate": 0.2}
    return {
        "Poisson deviance": lambda: make_pipeline(StandardScaler(), linear_model.PoissonRegressor()),
        "gamma deviance": lambda: linear_model.GammaRegressor(alpha=0),
        "squared error": linear_model.LinearRegression,
        "squared error of logarithms": lambda: TransformedTargetRegressor(
            linear_model.Ridge(), func=np.log, inverse_func=np.exp
        ),
        "Tweedie deviance of power 1.3": lambda: xgboost.XGBRegressor(
            objective="reg:tweedie", tweedie_variance_power=1.3, n_jobs=1, **trees
        ),
        "absolute error": lambda: lightgbm.LGBMRegressor(objective="l1", verbose=-1, n_jobs=1, **trees),
        "Tweedie deviance of power 1.7": lambda: catboost.CatBoostRegressor(
            loss_function="Tweedie:variance_power=1.7", silent=True, allow_writing_files=False, **trees
        ),
    }[name]()


def means(model, rows):
    return pd.Series(model.predict(rows[INPUTS])).groupby(rows.male).mean()


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("Poisson deviance", deviance(1)),
        ("gamma deviance", deviance(2)),
        ("squared error", deviance(0)),
        ("squared error of logarithms", deviance(0)),
        ("Tweedie deviance of power 1.3", deviance(1.3)),
        ("absolute error", metrics.mean_absolute_error),
        ("Tweedie deviance of power 1.7", deviance(1.7)),
    ],
)
def test_a_ratio_of_prices_is_closed_and_its_cost_is_in_the_models_own_measure(name, error):
    rows, new = drivers(5000, 0), drivers(40_000, 1)
    model = regressor(name).fit(rows[INPUTS], rows.claims)
    result = fairlogic.parse(HEAD + RATIO).repair(rows, model, max_loss=0.3)
    assert (result.verdict, result.methods) == ("pass", ["reweigh"])
    before, after = means(model, new), means(result.model, new)
    assert before[0] / before[1] < 0.75
    assert 0.9 <= after[0] / after[1] < 0.99
    assert after.mean() == pytest.approx(before.mean(), rel=0.08)
    swapped = new.assign(male=1 - new.male)
    assert result.model.predict(swapped[INPUTS]) == pytest.approx(result.model.predict(new[INPUTS]))
    fit = result.to_dict()["after"]["fit"]
    assert fit["measure"] == f"mean {name.removesuffix(' of logarithms')}"
    assert fit["error"] == pytest.approx(error(new.claims, result.model.predict(new[INPUTS])), rel=0.25)
    assert fit["error"] > result.to_dict()["before"]["fit"]["error"]


@pytest.mark.long
@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_a_gap_is_closed_in_any_unit_and_nearly_as_cheaply_as_can_be(scale):
    import cvxpy

    rows, new = drivers(5000, 0, scale), drivers(40_000, 1, scale)
    rows["claims"] -= 200 * scale
    new["claims"] -= 200 * scale
    model = linear_model.LinearRegression().fit(rows[INPUTS], rows.claims)
    gap = (
        f"require abs(mean(prediction given male == 0) - mean(prediction given male == 1)) <= {20 * scale}\n"
    )
    result = fairlogic.parse(HEAD + gap).repair(rows, model, max_loss=0.3)
    reached = np.diff(means(result.model, new))[0] / scale
    assert result.verdict == "pass"
    assert 0 < reached <= 20
    blind = new[INPUTS[1:]].assign(one=1)
    weights = cvxpy.Variable(4)
    error = cvxpy.sum_squares(blind.to_numpy() @ weights - new.claims.to_numpy() / scale) / len(new)
    apart = np.diff(blind.groupby(new.male).mean(), axis=0)[0]
    least = cvxpy.Problem(cvxpy.Minimize(error), [apart @ weights <= reached]).solve()
    assert deviance(0)(new.claims, result.model.predict(new[INPUTS])) / scale**2 < 1.01 * least


@pytest.mark.parametrize("suffix", [".json", ".txt"])
def test_a_boosters_file_keeps_its_objective(tmp_path, suffix):
    import lightgbm
    import xgboost

    rows = drivers(4000, 0)
    settings = {"tweedie_variance_power": 1.2, "max_depth": 2, "learning_rate": 0.3}
    if suffix == ".json":
        given = xgboost.DMatrix(rows[INPUTS], rows.claims)
        booster = xgboost.train({"objective": "reg:tweedie", **settings}, given, 20)
    else:
        given = lightgbm.Dataset(rows[INPUTS], rows.claims)
        booster = lightgbm.train({"objective": "tweedie", "verbose": -1, **settings}, given, 20)
    booster.save_model(tmp_path / f"given{suffix}")
    policy = fairlogic.parse(HEAD + RATIO)
    out = tmp_path / f"new{suffix}"
    policy.repair(rows, tmp_path / f"given{suffix}", max_loss=0.3, out=out)
    again = policy.repair(drivers(8000, 1), out)
    assert again.before.verdict == "pass"
    assert again.before.fit.measure == "mean Tweedie deviance of power 1.2"


def test_the_cost_is_named_where_it_is_too_high():
    rows = drivers(4000, 0)
    model = linear_model.GammaRegressor(alpha=0).fit(rows[INPUTS], rows.claims)
    result = fairlogic.parse(HEAD + RATIO).repair(rows, model)
    assert result.verdict == "fail"
    assert any("of D²; --max-loss" in note for note in result.notes)
    assert "mean gamma deviance" in str(result)


@pytest.mark.parametrize(
    ("label", "method", "message"),
    [
        ("claims > 100", None, "`label` is no number"),
        ("claims - 100", None, "has no mean gamma deviance"),
        ("claims", "testsgd", "needs a classifier"),
    ],
)
def test_what_a_regressor_cannot_learn_is_refused(label, method, message):
    rows = drivers(200, 0)
    model = linear_model.GammaRegressor().fit(rows[INPUTS], rows.claims)
    with pytest.raises(fairlogic.InputError, match=message):
        fairlogic.parse(HEAD.replace("claims", label) + RATIO).repair(rows, model, method=method)


@pytest.mark.parametrize(("has_exposure", "message"), [(True, "`exposure`"), (False, "different scales")])
def test_a_model_on_another_scale_than_its_label_is_refused(has_exposure, message):
    import statsmodels.api as sm

    rows = drivers(500, 0)
    model = sm.formula.ols("np.log(claims) ~ male + power", rows).fit()
    if has_exposure:
        years = np.linspace(0.8, 1, 500)
        model = sm.formula.glm(
            "claims ~ male + power", rows, family=sm.families.Poisson(), exposure=years
        ).fit()
    with pytest.raises(fairlogic.InputError, match=message):
        fairlogic.parse(HEAD + RATIO).repair(rows, model)
