"""scikit-learn, whose record also asks and retrains any other model that follows its conventions."""

from __future__ import annotations

from fairlogic.predictors.libraries.scikit_learn import (
    files,
    linear,
    networks,
    pipelines,
    retraining,
    trees,
    wrappers,
)
from fairlogic.predictors.libraries.scikit_learn.predictor import EstimatorPredictor
from fairlogic.predictors.library import Library
from fairlogic.predictors.reading.parts import Readers
from fairlogic.predictors.retraining import Retraining

_LOGISTIC = ("LogisticRegression", "LogisticRegressionCV", "LinearDiscriminantAnalysis")
_WITH_MARGINS = ("LinearSVC", "RidgeClassifier", "RidgeClassifierCV", "SGDClassifier", "Perceptron")
_LINEAR_REGRESSORS = (
    *("LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV"),
    *("HuberRegressor", "SGDRegressor", "LinearSVR", "BayesianRidge"),
)
_GENERALISED = ("PoissonRegressor", "GammaRegressor", "TweedieRegressor")


LIBRARY = Library(
    name="scikit-learn",
    packages={"sklearn": "scikit-learn"},
    accepts=lambda model: hasattr(model, "predict"),
    adapt=EstimatorPredictor,
    files=files.FILES,
    readers=Readers(
        classifiers={
            **dict.fromkeys(trees.FORESTS, trees.read_forest),
            "GradientBoostingClassifier": trees.read_gradient_boosting,
            "HistGradientBoostingClassifier": trees.read_histogram_boosting,
            "AdaBoostClassifier": trees.read_adaboost,
            **dict.fromkeys(_LOGISTIC, linear.read_logistic),
            **dict.fromkeys(_WITH_MARGINS, linear.read_margin),
            **dict.fromkeys(["SVC", "NuSVC"], linear.read_support_vectors),
            "MLPClassifier": networks.read_perceptron_classifier,
        },
        regressors={
            **dict.fromkeys(trees.REGRESSION_FORESTS, trees.read_regression_forest),
            "GradientBoostingRegressor": trees.read_boosted_regression,
            "HistGradientBoostingRegressor": trees.read_histogram_regression,
            **dict.fromkeys(_LINEAR_REGRESSORS, linear.read_regression),
            **dict.fromkeys(_GENERALISED, linear.read_generalised),
            "MLPRegressor": networks.read_perceptron_regressor,
        },
        wrappers=wrappers.WRAPPERS,
        steps=pipelines.STEPS,
    ),
    retraining=Retraining(
        retraining.train_estimator,
        can_train=lambda predictor: hasattr(predictor.model, "get_params"),
        lost_settings=retraining.lost_settings,
        loss=retraining.estimator_loss,
    ),
    savers=files.SAVERS,
)
