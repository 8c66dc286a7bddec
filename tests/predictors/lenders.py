"""A lender's table, and the models that lenders and insurers fit to it, each with its own answers."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

NUMBERS = ["income", "late"]
TEXTS = ["sex", "home"]
INPUTS = [*NUMBERS, *TEXTS]


def loans(size=600, seed=0, untidy=()):
    """Women need a higher income to count as good. `untidy` may name "blanks" and "unseen"."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "income": rng.lognormal(3.7, 0.5, size).round(1),
            "late": rng.poisson(1.2, size),
            "sex": rng.choice(["F", "M"], size),
            "home": rng.choice(["own", "rent", "other"], size),
        }
    )
    merit = 2.5 * np.log(rows.income / 40) - 0.7 * rows.late + 1.3 * (rows.sex == "M") + (rows.home == "own")
    rows["good"] = (merit + rng.logistic(size=size) / 2 > 0).astype(int)
    rows["claims"] = rng.gamma(8, 50 * np.exp(0.2 * rows.late + 0.3 * (rows.sex == "M"))).round(2)
    if "blanks" in untidy:
        rows["income"] = rows.income.mask(rng.random(size) < 0.08)
    if "unseen" in untidy:
        rows.loc[rng.random(size) < 0.01, "home"] = "boat"
    return rows


@dataclass(frozen=True)
class Fitted:
    """`score` is the model's own output for some rows, which is favourable above `cut`."""

    model: object
    score: Callable
    untidy: tuple = ("blanks", "unseen")
    cut: float = 0.5
    policy: str = "model favourable 1\n"

    def accepts(self, rows):
        return np.asarray(self.score(rows[INPUTS])) > self.cut


def _by_chance(model, **options):
    return Fitted(model, lambda rows: model.predict_proba(rows)[:, 1], **options)


def catboost_model(**settings):
    from catboost import CatBoostClassifier

    rows = loans(untidy=["blanks"])
    settings = {"one_hot_max_size": 4, **settings}
    model = CatBoostClassifier(
        15, depth=3, silent=True, allow_writing_files=False, thread_count=1, **settings
    )
    return _by_chance(model.fit(rows[INPUTS], rows.good, cat_features=TEXTS))


def formula_model(kind, formula="good ~ np.log1p(income) + late + C(sex) + home"):
    import statsmodels.api as sm
    import statsmodels.formula.api as smf

    options = {"family": sm.families.Binomial()} if kind == "glm" else {}
    model = getattr(smf, kind)(formula, loans(), **options).fit(disp=0)
    return Fitted(model, model.predict, untidy=())


def scorecard(in_points=True, **settings):
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    rows = loans(untidy=["blanks"])
    process = BinningProcess(INPUTS, categorical_variables=TEXTS, max_n_prebins=8)
    scaling = {"pdo": 20, "odds": 1, "scorecard_points": 600}
    model = Scorecard(process, LogisticRegression(), "pdo_odds", scaling, **settings)
    model.fit(rows[INPUTS], 1 - rows.good, metric_missing="empirical")
    if in_points:
        return Fitted(model, model.score, cut=600, policy="let decision = score > 600\n")
    return Fitted(model, lambda rows: model.predict_proba(rows)[:, 0], policy="model favourable 0\n")


def explainable_machine():
    from interpret.glassbox import ExplainableBoostingClassifier

    rows = loans(untidy=["blanks"])
    settings = {"max_bins": 12, "max_interaction_bins": 6, "outer_bags": 1, "max_rounds": 60, "n_jobs": 1}
    model = ExplainableBoostingClassifier(interactions=[(0, 2), (0, 1)], learning_rate=0.2, **settings)
    return _by_chance(model.fit(rows[INPUTS], rows.good))


def transformer(rows):
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    texts = OneHotEncoder(handle_unknown="ignore")
    return make_column_transformer((numbers, NUMBERS), (texts, TEXTS)).fit(rows[INPUTS])


def network_after_transformer(library):
    import torch

    rows = loans(untidy=["blanks"])
    first = transformer(rows)
    features = first.transform(rows[INPUTS]).astype(np.float32)
    if library == "keras":
        import keras

        keras.utils.set_random_seed(0)
        layers = [keras.Input((7,)), keras.layers.Dense(6, "relu"), keras.layers.Dense(1, "sigmoid")]
        network = keras.Sequential(layers)
        network.compile(keras.optimizers.Adam(0.05), "binary_crossentropy")
        network.fit(features, rows.good, batch_size=600, epochs=40, verbose=0)
        return Fitted([first, network], lambda rows: network.predict(first.transform(rows), 4096, 0)[:, 0])
    torch.manual_seed(0)
    network = torch.nn.Sequential(
        torch.nn.Linear(7, 6), torch.nn.ReLU(), torch.nn.Linear(6, 1), torch.nn.Sigmoid()
    )
    optimiser = torch.optim.Adam(network.parameters(), 0.05)
    for _ in range(60):
        optimiser.zero_grad()
        chances = network(torch.tensor(features))[:, 0]
        torch.nn.functional.binary_cross_entropy(chances, torch.tensor(rows.good).float()).backward()
        optimiser.step()

    def score(rows):
        return network(torch.tensor(first.transform(rows)).float()).detach().numpy()[:, 0]

    return Fitted([first, network], score)


BUILDERS = {
    "catboost": catboost_model,
    "catboost by leaves": lambda: catboost_model(grow_policy="Lossguide"),
    "logit": lambda: formula_model("logit"),
    "probit": lambda: formula_model("probit"),
    "glm": lambda: formula_model("glm", "good ~ I(income / 10) + (late > 2) + sex + home - 1"),
    "points": scorecard,
    "whole points": lambda: scorecard(rounding=True),
    "scorecard": lambda: scorecard(in_points=False),
    "ebm": explainable_machine,
    "torch": lambda: network_after_transformer("torch"),
    "keras": lambda: network_after_transformer("keras"),
}


@cache
def fitted(name):
    with warnings.catch_warnings(action="ignore"):
        return BUILDERS[name]()
