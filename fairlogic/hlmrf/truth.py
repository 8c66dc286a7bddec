"""The known answers that weights are learned from, and the loss of predictions against them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairlogic.runtime.arrays import Floats, Indices

_POWERS = (1, 1.5, 2.5, 4, 7, 12, 20, 35)
_SMOOTHING, _WORTH_SHARPENING = 0.01, 0.97
# The share of the loss that is the plain squared error, which keeps scores on the scale of chances.
_PLAIN = 0.1


@dataclass(frozen=True, eq=False)
class Truth:
    """`entity` numbers, from 1, the sets of variables of which just one is true; else it is 0."""

    variables: Indices
    values: Floats
    importance: Floats
    entity: Indices

    @cached_property
    def is_binary(self) -> bool:
        return bool(np.isin(self.values, (0, 1)).all())

    def only(self, kept: Indices) -> Truth:
        return Truth(self.variables[kept], self.values[kept], self.importance[kept], self.entity[kept])

    def error(self, values: Floats) -> float:
        return self._mean_square(values[self.variables] - self.values)

    def loss(self, values: Floats) -> tuple[float, Floats]:
        """The loss, and its gradient at the known variables, scaled to the size of the errors.

        MAP values are not chances: the right category may lead at 0.3. So 0/1 truth is compared with
        z^k / Σ z^k, over an entity's categories or over z and 1 - z, at the power k that fits best.
        """
        own = values[self.variables]
        errors = own - self.values
        if not self.is_binary:
            return self._mean_square(errors), errors
        power = min(_POWERS, key=lambda power: self._mean_square(self._chances(own, power) - self.values))
        if self._mean_square(self._chances(own, power) - self.values) > _WORTH_SHARPENING * self._mean_square(
            errors
        ):
            return self._mean_square(errors), errors
        chances = self._chances(own, power)
        misses, up, down = chances - self.values, own + _SMOOTHING, 1 - own + _SMOOTHING
        shared = np.bincount(self.entity, misses * chances)[self.entity]
        slopes = (
            power
            * chances
            * np.where(self.entity > 0, (misses - shared) / up, misses * (1 - chances) * (1 / up + 1 / down))
        )
        slopes = (1 - _PLAIN) * slopes + _PLAIN * errors
        loss = (1 - _PLAIN) * self._mean_square(misses) + _PLAIN * self._mean_square(errors)
        return loss, slopes * np.sqrt(loss / (self._mean_square(slopes) or 1))

    def _chances(self, own: Floats, power: float) -> Floats:
        up, down = (own + _SMOOTHING) ** power, (1 - own + _SMOOTHING) ** power
        return up / np.where(self.entity > 0, np.bincount(self.entity, up)[self.entity], up + down)

    def _mean_square(self, values: Floats) -> float:
        return float((self.importance * values * values).sum() / self.importance.sum())
