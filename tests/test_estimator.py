import numpy as np
import polars as pl
import pytest
import sklearn
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from test_learn import applicants

import fairlogic
from fairlogic import FairRuleClassifier

PARITY = "sensitive sex\nrequire abs(parity_gap(g)) <= 0.06 for g in sex"


@pytest.mark.long
@parametrize_with_checks([FairRuleClassifier(evaluations=10)])
def test_scikit_learns_checks(estimator, check):
    if sklearn.__version__.startswith("1.6.") and "sample_weight_equivalence" in str(check):
        pytest.skip("for two classes, that release's check gives its two fits different labels")
    check(estimator)


def test_a_frame_with_text_a_policy_and_named_classes():
    data = applicants(6000)
    X, y = data.drop(columns="hired"), np.where(data.hired, "hire", "reject")
    model = FairRuleClassifier(PARITY, favourable="hire", evaluations=100).fit(X, y)
    decisions = model.predict(pl.from_pandas(X))
    assert (decisions == y).mean() > 0.8
    assert np.ptp((X.assign(d=decisions == "hire")).groupby("sex").d.mean()) <= 0.06
    assert fairlogic.parse('model "" favourable "hire"\n' + PARITY).check(X, model).verdict == "pass"


def test_pipelines_and_grid_search():
    data = applicants(400)
    pipeline = make_pipeline(StandardScaler(), FairRuleClassifier(evaluations=10))
    search = GridSearchCV(pipeline, {"fairruleclassifier__max_rules": [1, 4]}, cv=2)
    assert search.fit(data[["skill", "hours"]], data.hired).best_params_ == {
        "fairruleclassifier__max_rules": 4
    }


def test_a_policy_that_is_not_met_warns():
    data = applicants(200)
    with pytest.warns(UserWarning, match="do not pass"):
        FairRuleClassifier("require rate(decision) > 1", evaluations=5).fit(data[["skill"]], data.hired)
