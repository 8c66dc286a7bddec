"""A regressor's own measure of error."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from fairlogic.runtime.arrays import Floats

_DEVIANCES = {0.0: "squared error", 1.0: "Poisson deviance", 2.0: "gamma deviance"}


@dataclass(frozen=True)
class Loss:
    """The Tweedie deviance of this `power`, or the pinball loss of a `quantile`."""

    power: float = 0.0
    quantile: float | None = None

    @staticmethod
    def called(objective: object, power: object = None, quantile: object = None) -> Loss:
        """The loss that a library calls `objective`. Any that we do not know stands as the squared error."""
        name = objective.lower() if isinstance(objective, str) else ""
        if "tweedie" in name:
            return Loss(1.5 if power is None else float(str(power)))
        if "quantile" in name:
            return Loss(quantile=0.5 if quantile is None else float(str(quantile).strip("[]()")))
        if re.search("absolute|mae|l1", name):
            return Loss(quantile=0.5)
        return Loss(1.0 if "poisson" in name else 2.0 if "gamma" in name else 0.0)

    @property
    def name(self) -> str:
        """What the field calls its mean."""
        if self.quantile is not None:
            return (
                "mean absolute error" if self.quantile == 0.5 else f"mean pinball loss at {self.quantile:g}"
            )
        return f"mean {_DEVIANCES.get(self.power, f'Tweedie deviance of power {self.power:g}')}"

    def allows(self, labels: Floats) -> bool:
        """Whether it is defined for each of these."""
        return bool(self.power < 1 or labels.min() > 0 or (self.power < 2 and labels.min() == 0))

    def error(self, labels: Floats, predictions: Floats, weights: Floats) -> float:
        """Its mean over some rows."""
        from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance

        if self.quantile is not None:
            pinball = mean_pinball_loss(labels, predictions, sample_weight=weights, alpha=self.quantile)
            return float(pinball * (2 if self.quantile == 0.5 else 1))
        # A forest may predict exactly 0, where no deviance is defined.
        predictions = predictions.clip(min=1e-12) if self.power else predictions
        return float(mean_tweedie_deviance(labels, predictions, sample_weight=weights, power=self.power))

    def explained(self, labels: Floats, predictions: Floats, weights: Floats) -> float:
        """D², which is the share of the best constant's error that the predictions remove."""
        constant = np.average(labels, weights=weights)
        if self.quantile is not None:
            constant = np.quantile(labels, self.quantile, weights=weights, method="inverted_cdf")
        null = self.error(labels, np.full(len(labels), constant), weights)
        return 1 - self.error(labels, predictions, weights) / null if null else 0.0
