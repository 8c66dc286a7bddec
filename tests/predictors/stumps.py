"""A small model library that fairlogic has never heard of: boosted stumps on a pandas frame."""

import json

import numpy as np

__version__ = "0.3"


class Stumps:
    """A stump is a feature, a threshold, and what it adds to the logit up to that threshold and above."""

    def __init__(self, columns, categories, stumps=()):
        self.columns = columns
        self.categories = categories
        self.stumps = list(stumps)

    def features(self, frame):
        """A category becomes its position, so the rows must list the categories that the model does."""
        assert list(frame.columns) == self.columns
        for name, known in self.categories.items():
            assert list(frame[name].cat.categories) == known
        return frame.assign(**{name: frame[name].cat.codes for name in self.categories}).to_numpy(float)

    def chances(self, frame):
        features = self.features(frame)
        logits = np.zeros(len(frame))
        for feature, threshold, low, high in self.stumps:
            logits += np.where(features[:, feature] > threshold, high, low)
        return 1 / (1 + np.exp(-logits))

    def grow(self, frame, label, rounds, weights=None):
        """Each round takes Newton's step on the split that gains most."""
        weights = np.ones(len(frame)) if weights is None else weights
        features = self.features(frame)
        splits = [(at, cut) for at, values in enumerate(features.T) for cut in np.unique(values)[:-1]]
        is_high = np.array([features[:, at] > cut for at, cut in splits])
        sides = np.array([~is_high, is_high], float)
        for _ in range(rounds):
            chances = self.chances(frame)
            gradients = sides @ (weights * (np.asarray(label) - chances))
            steps = gradients / (1 + sides @ (weights * chances * (1 - chances)))
            best = (gradients * steps).sum(axis=0).argmax()
            self.stumps.append((splits[best][0], float(splits[best][1]), *steps[:, best].tolist()))
        return self

    def save(self, path):
        path.write_text(
            json.dumps({"stumps": self.stumps, "columns": self.columns, "categories": self.categories})
        )


def load(path):
    return Stumps(**json.loads(path.read_text()))
