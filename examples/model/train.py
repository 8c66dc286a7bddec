"""Fits a forest on Adult's training rows, and saves it as forest.skops."""

import pandas as pd
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

categories, numbers = ["marital_status", "sex"], ["age", "education_num", "capital_gain", "hours_per_week"]
rows = pd.read_csv("../demo/adult.csv.gz").query("split == 'train'")
model = make_pipeline(
    make_column_transformer((OneHotEncoder(), categories), remainder="passthrough"),
    RandomForestClassifier(n_estimators=13, max_depth=6, random_state=0),
)
skops.io.dump(model.fit(rows[categories + numbers], rows["income"]), "forest.skops")
