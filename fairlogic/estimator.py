"""The rule learner as a scikit-learn classifier."""

from __future__ import annotations

import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, validate_data

from fairlogic.data.opening import open_source
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import diagnose
from fairlogic.language.printer import show_all
from fairlogic.learning.settings import FEWEST_TO_SPLIT
from fairlogic.policy import Policy, load, parse
from fairlogic.released_pickles import register_old_modules
from fairlogic.results.learn import StoredLearnResult
from fairlogic.runtime.arrays import Floats

register_old_modules()


class FairRuleClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Learns a few weighted rules that meet a policy by themselves.

    `policy` is rule-file text, the path of a .fl file, or a `Policy`; its `data` and `label` are
    replaced by what `fit` is given. The columns of an array are called x0, x1, …. `favourable` is
    the favourable class, by default the greater one. The other parameters are those of `learn`.

    After `fit`, `program_` is the learned rule file and `result_` what `learn` returned.
    """

    def __init__(
        self,
        policy: str | os.PathLike[str] | Policy = "",
        *,
        favourable: object = None,
        max_rules: int = 10,
        max_literals: int | None = None,
        method: str | None = None,
        evaluations: int | None = None,
        seconds: float | None = None,
        group_aware: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.policy = policy
        self.favourable = favourable
        self.max_rules = max_rules
        self.max_literals = max_literals
        self.method = method
        self.evaluations = evaluations
        self.seconds = seconds
        self.group_aware = group_aware
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn rules that predict `y` from `X` under the policy."""
        _warn_of_other_indexes(X, y=y, sample_weight=sample_weight)
        y = validate_data(self, y=y)
        frame = self._frame(X, reset=True)
        check_consistent_length(np.empty(frame.height), y)
        check_classification_targets(y)
        if type_of_target(y, input_name="y") != "binary":
            raise ValueError("Only binary classification is supported, but y has more than two classes.")
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, so there is nothing to learn.")
        if self.favourable is not None and self.favourable not in self.classes_.tolist():
            raise ValueError(
                f"favourable={self.favourable!r} is not one of the classes {self.classes_.tolist()}."
            )
        self._favoured = 1 if self.favourable is None else self.classes_.tolist().index(self.favourable)

        label = _free_name("label", frame)
        weight = _free_name("sample_weight", frame)
        weights = _weights(sample_weight, len(y)).alias(weight)
        frame = frame.with_columns(pl.Series(label, y == self.classes_[self._favoured]), weights)
        frame = frame.filter(weights != 0)
        if frame.height < FEWEST_TO_SPLIT:
            # Where no rows are held out, a weight of k and k copies can give the very same model.
            columns = [name for name in frame.columns if name != weight]
            frame = frame.group_by(columns).sum().sort(columns)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        options: dict[str, Any] = {
            "max_rules": self.max_rules,
            "max_literals": self.max_literals,
            "method": self.method,
            "evaluations": self.evaluations,
            "group_aware": self.group_aware,
        }
        self.result_ = self._task(label, weight, _coded_columns(X)).learn(
            frame, seed=seed, seconds=self.seconds, **options
        )
        self.program_ = str(self.result_)
        if self.result_.verdict not in (None, "pass"):
            warnings.warn(f"The learned rules do not pass the policy: {self.result_.summary}", stacklevel=2)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """The rules' score for each row, as the chances of `classes_`."""
        scores = self._predicted(X, "score")
        return np.column_stack([1 - scores, scores] if self._favoured else [scores, 1 - scores])

    def predict(self, X: Any) -> NDArray[Any]:
        """The favourable class where the policy's `decision` holds, and otherwise the other."""
        is_favoured = self._predicted(X, "decision") == 1
        return self.classes_[np.where(is_favoured, self._favoured, 1 - self._favoured)]

    def _predicted(self, X: Any, output: str) -> Floats:
        check_is_fitted(self)
        frame = parse(self.program_).predict(self._frame(X, reset=False), reasons=False).frame
        return np.asarray(frame[output].to_numpy())

    def _frame(self, X: Any, reset: bool) -> pl.DataFrame:
        is_frame = nw.dependencies.is_into_dataframe(X) and all(
            isinstance(name, str) for name in nw.from_native(X).columns
        )
        values = validate_data(self, X, reset=reset, skip_check_array=is_frame, ensure_all_finite="allow-nan")
        names = list(getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)]))
        if not is_frame:
            return pl.DataFrame(np.asarray(values, np.float64), schema=names, orient="row")
        source = open_source(X)
        return pl.DataFrame(
            {name: source.original(own) for name, own in zip(names, source.names, strict=True)}
        )

    def _task(self, label: str, weight: str, coded: list[str]) -> Policy:
        policy = self.policy
        if not isinstance(policy, Policy):
            is_path = not isinstance(policy, str) or (policy.endswith(".fl") and "\n" not in policy)
            policy = load(Path(policy)) if is_path else parse(str(policy))
        own = [s for s in policy._program.statements if not isinstance(s, st.Data | st.Version)]
        own = [s for s in own if not (isinstance(s, st.Let) and s.name == "label")]
        declared = data.cells.categories if (data := policy._program.one(st.Data)) else ()
        cells = st.Cells(categories=tuple(dict.fromkeys([*declared, *coded])))
        given = [
            st.Data(sx.Text("training rows"), sx.Name(weight), cells=cells),
            st.Let("label", (), sx.Column(label)),
        ]
        return parse(show_all([*given, *own]))

    def __getstate__(self) -> dict[str, Any]:
        """Only text and plain values, so that a pickle names none of this package's other classes."""
        state = dict(super().__getstate__())
        if isinstance(self.policy, Policy):
            state["policy"] = {"text": show_all(self.policy._program.statements)}
        elif isinstance(self.policy, os.PathLike):
            state["policy"] = {"path": os.fspath(self.policy)}
        if "result_" in state:
            state["result_"] = self.result_.as_plain_values()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Release 0.1.0 pickled the objects themselves, and those are taken as they are."""
        state = {"group_aware": False, "max_literals": None, **state}
        match state.get("policy"):
            case {"text": text}:
                state["policy"] = parse(text)
            case {"path": path}:
                state["policy"] = Path(path)
        if isinstance(state.get("result_"), dict):
            state["result_"] = StoredLearnResult.of(state["result_"])
        elif "result_" in state:
            stored = state["result_"].warnings
            notes = [diagnose(Code.STORED_WARNING, old.message, old.at, old.hint) for old in stored]
            state["result_"] = replace(state["result_"], warnings=notes)
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        return tags


def _coded_columns(X: Any) -> list[str]:
    """The columns of a pandas frame whose numbers are categories."""
    if not nw.dependencies.is_pandas_dataframe(X):
        return []
    return [
        name
        for name, dtype in X.dtypes.items()
        if isinstance(name, str) and dtype == "category" and dtype.categories.dtype.kind in "iuf"
    ]


def _free_name(name: str, frame: pl.DataFrame) -> str:
    """A name that none of the features has."""
    while name in frame.columns:
        name += "_"
    return name


def _warn_of_other_indexes(X: Any, **columns: Any) -> None:
    """scikit-learn pairs rows by their position, which is seldom meant where pandas' indexes differ."""
    for name, column in columns.items():
        is_indexed = nw.dependencies.is_pandas_dataframe(X) and nw.dependencies.is_pandas_series(column)
        if is_indexed and not X.index.equals(column.index):
            message = f"X and {name} have different indexes; their rows are paired by position."
            warnings.warn(message, stacklevel=3)


def _weights(given: Any, rows: int) -> pl.Series:
    weights = np.ones(rows) if given is None else check_array(given, ensure_2d=False, dtype=np.float64)
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight must have shape ({rows},), not {weights.shape}.")
    if not weights.any():
        raise ValueError("Every sample weight is zero; at least one must be positive.")
    return pl.Series(weights)
