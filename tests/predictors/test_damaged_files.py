"""A damaged model file exits 2. It never ends the process, and is never audited as another model."""

import json
import re
import subprocess
import sys

import lightgbm
import numpy as np
import pytest
import xgboost
from applicants import applicants, scored
from helpers import refusal

import fairlogic

ROWS, LABEL = applicants()
ROWS = ROWS.astype({"sex": "category"})
LIGHTGBM = lightgbm.LGBMClassifier(n_estimators=5, min_data_per_group=5, verbose=-1, n_jobs=1).fit(
    ROWS, LABEL
)
XGBOOST = xgboost.XGBClassifier(n_estimators=5, enable_categorical=True).fit(ROWS, LABEL)
SAVED = {
    "m.txt": LIGHTGBM.booster_.model_to_string().encode(),
    "m.json": bytes(XGBOOST.get_booster().save_raw("json")),
    "m.ubj": bytes(XGBOOST.get_booster().save_raw("ubj")),
}


def test_a_cut_lightgbm_file_exits_2(files):
    text = SAVED["m.txt"]
    files(
        {
            "m.txt": text[: len(text) // 3],
            "d.csv": ROWS.to_csv(index=False),
            "p.fl": 'data "d.csv"\nmodel "m.txt"',
        }
    )
    run = subprocess.run([sys.executable, "-m", "fairlogic", "check", "p.fl"], capture_output=True, text=True)
    assert (run.returncode, "damaged" in run.stderr, "Traceback" in run.stderr) == (2, True, False)


@pytest.mark.parametrize("name", SAVED)
def test_a_file_that_is_cut_anywhere_is_refused(name, files):
    content = SAVED[name].rstrip()
    for length in [
        *np.linspace(0, len(content) - 1, 60, dtype=int),
        *range(len(content) - 60, len(content), 3),
    ]:
        if re.search(b"end of parameters\n+$", content[:length]):
            # That is a whole file, as LightGBM's own program writes it.
            continue
        files({name: content[:length]})
        with pytest.raises(fairlogic.InputError):
            scored(ROWS, name)


@pytest.mark.parametrize("key", ["left_child", "right_child", "split_feature"])
def test_a_lightgbm_tree_that_points_outside_itself(key, files):
    files({"m.txt": re.sub(rf"\n{key}=-?\d+", f"\n{key}=99999", SAVED["m.txt"].decode(), count=1)})
    assert "damaged" in refusal(lambda: scored(ROWS, "m.txt"))


@pytest.mark.parametrize("key", ["left_children", "right_children", "split_indices"])
def test_an_xgboost_tree_that_points_outside_itself(key, files):
    saved = json.loads(SAVED["m.json"])
    saved["learner"]["gradient_booster"]["model"]["trees"][0][key][0] = 99999
    files({"m.json": json.dumps(saved)})
    assert "damaged" in refusal(lambda: scored(ROWS, "m.json"))


def test_a_lightgbm_file_with_windows_line_ends_is_the_same_model(files):
    files({"m.txt": SAVED["m.txt"].replace(b"\n", b"\r\n")})
    assert scored(ROWS, "m.txt").score.to_numpy() == pytest.approx(LIGHTGBM.predict_proba(ROWS)[:, 1])
