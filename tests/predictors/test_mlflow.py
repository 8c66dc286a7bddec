"""Folders and addresses that MLflow itself wrote, against the model that went in."""

import warnings

import pytest
from lenders import INPUTS, NUMBERS, Fitted, fitted, loans, transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from test_lenders_models import assert_audited_as_it_answers, assert_nothing_proved_flips

import fairlogic


@pytest.fixture
def mlflow(monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    with warnings.catch_warnings(action="ignore"):
        import mlflow

        yield mlflow


def save(mlflow, flavour, model, folder, example=None, **options):
    signature = mlflow.models.infer_signature(loans()[INPUTS] if example is None else example)
    getattr(mlflow, flavour).save_model(model, folder, signature=signature, pip_requirements=[], **options)
    return str(folder)


def pipeline():
    rows = loans(untidy=["blanks"])
    model = make_pipeline(transformer(rows), LogisticRegression()).fit(rows[INPUTS], rows.good)
    return Fitted(model, lambda rows: model.predict_proba(rows)[:, 1])


def rate(rows, model, **options):
    policy = fairlogic.parse("model favourable 1\nreport rate(decision)\n")
    return policy.check(rows, model, **options).to_dict()["reports"][0]["results"][0]["value"]


def test_a_folder_is_audited_and_proved_as_its_flavour(mlflow, tmp_path):
    own = fitted("catboost")
    folder = save(mlflow, "catboost", own.model, tmp_path / "model")
    assert_audited_as_it_answers(own, folder)
    assert_nothing_proved_flips(own, folder)


@pytest.mark.parametrize("flavour", ["sklearn", "statsmodels"])
def test_a_pickle_inside_needs_trust(mlflow, tmp_path, flavour):
    own = pipeline() if flavour == "sklearn" else fitted("logit")
    options = {"serialization_format": "cloudpickle"} if flavour == "sklearn" else {}
    folder = save(mlflow, flavour, own.model, tmp_path / "model", **options)
    with pytest.raises(fairlogic.InputError, match="can run any code"):
        rate(loans(), folder)
    assert_audited_as_it_answers(own, folder, trust=True)


@pytest.mark.parametrize("flavour", ["xgboost", "lightgbm", "sklearn", "pytorch"])
def test_the_signature_orders_the_columns_of_a_model_trained_on_arrays(mlflow, tmp_path, flavour):
    import lightgbm
    import torch
    import xgboost

    rows = loans()
    matrix = rows[["late", "income"]].to_numpy()
    options = {}
    if flavour == "pytorch":
        model = torch.nn.Sequential(torch.nn.Linear(2, 1), torch.nn.Sigmoid())
        model[0].load_state_dict({"weight": torch.tensor([[-1, 0.1]]), "bias": torch.tensor([-3.05])})
        expected = model(torch.tensor(matrix).float()).detach().numpy() > 0.5
        options = {"serialization_format": "pickle"}
    else:
        model = {
            "xgboost": xgboost.XGBClassifier(n_estimators=5),
            "lightgbm": lightgbm.LGBMClassifier(n_estimators=5, verbose=-1),
            "sklearn": LogisticRegression(),
        }[flavour].fit(matrix, rows.good)
        expected = model.predict(matrix)
    folder = save(mlflow, flavour, model, tmp_path / "model", rows[["late", "income"]], **options)
    assert rate(rows, folder, trust=flavour != "xgboost") == pytest.approx(expected.mean())


def test_a_signature_that_would_swap_columns_is_refused(mlflow, tmp_path):
    import lightgbm

    rows = loans()
    model = lightgbm.train(
        {"objective": "binary", "verbose": -1}, lightgbm.Dataset(rows[NUMBERS], rows.good), 3
    )
    folder = save(mlflow, "lightgbm", model, tmp_path / "model", rows[NUMBERS[::-1]])
    with pytest.raises(fairlogic.InputError, match="another order"):
        rate(rows, folder)


def test_a_python_model_needs_trust_and_gets_its_signatures_types(mlflow, tmp_path):
    class Rule(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return ((model_input.income > 40) & (model_input.branch == "007")).astype(int).to_numpy()

    rows = loans().assign(branch=["007", "12", "7"] * 200)
    signature = mlflow.models.infer_signature(rows[["income", "branch"]].astype({"income": "float32"}))
    folder = str(tmp_path / "model")
    mlflow.pyfunc.save_model(folder, python_model=Rule(), signature=signature, pip_requirements=[])
    rows.to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(fairlogic.InputError, match="its own Python code"):
        rate(rows, folder)
    expected = ((rows.income > 40) & (rows.branch == "007")).mean()
    assert rate(tmp_path / "rows.csv", folder, trust=True) == pytest.approx(expected)


def test_an_address_is_fetched_from_the_registry(mlflow, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "store").as_uri())
    own = fitted("catboost")
    folder = save(mlflow, "catboost", own.model, tmp_path / "model")
    client = mlflow.MlflowClient()
    client.create_registered_model("loans")
    client.create_model_version("loans", folder)
    assert_audited_as_it_answers(own, "models:/loans/1")
    with pytest.raises(fairlogic.InputError, match="cannot load the model models:/loans/2"):
        rate(loans(), "models:/loans/2")


def test_a_file_outside_the_folder_is_not_loaded(mlflow, tmp_path):
    folder = tmp_path / "model"
    save(mlflow, "catboost", fitted("catboost").model, folder)
    (folder / "model.cb").rename(tmp_path / "model.cb")
    description = folder / "MLmodel"
    description.write_text(description.read_text().replace("model.cb", "../model.cb"))
    with pytest.raises(fairlogic.InputError, match="outside its folder"):
        rate(loans(), str(folder))
