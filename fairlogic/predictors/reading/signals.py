"""Builds the layers of a dense network from its operations, whichever library they are from."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fairlogic.forms.base import Unreadable
from fairlogic.forms.networks import Layer
from fairlogic.language.statements import Gives
from fairlogic.predictors.reading.feeds import REALS, TEXT, WHOLE_NUMBERS, Feed, Source
from fairlogic.predictors.reading.parts import Layers
from fairlogic.runtime.arrays import Floats

# What is made of a logit: probabilities, their logarithms, or the class with the highest.
Ending = Literal["chances", "log chances", "class"]
_GIVES: dict[Ending, Gives] = {"chances": "probabilities", "log chances": "logits", "class": "classes"}
# A reciprocal square root is an estimate that is refined, to within about so many roundings.
_RSQRT_ROUNDINGS = 16
# A runtime may take any number below the first for 0. A rounding of the second is far more than that.
_LEAST_NORMAL = 2.0**-126
_FLUSHED = 1e-20


@dataclass(frozen=True, eq=False)
class Signal:
    """One of a network's tensors, as a function of one row. Each method is an operation, and may refuse.

    The features of `sources` pass through `hidden`, with a rectifier after each, and then through `affine`.
    With an `ending`, that gives one logit, and the tensor has a number for each of `classes`.
    """

    sources: tuple[Source, ...]
    # Less the first dimension, which is that of the rows.
    shape: tuple[int, ...]
    is_single: bool
    # For features of size at most 1: the most that each unit comes to, and that any number so far has.
    reach: Floats
    peak: float = 1.0
    hidden: tuple[Layer, ...] = ()
    affine: Layer | None = None
    ending: Ending | None = None
    classes: tuple[int, ...] = ()

    @staticmethod
    def of(columns: Sequence[int | str], dtype: str, shape: Sequence[int] | None = None) -> Signal:
        """An input that has these columns."""
        if dtype not in (*REALS, *WHOLE_NUMBERS, TEXT):
            raise Unreadable(f"a network with an input of the type {dtype}")
        signal = _raw([Source(column, dtype) for column in columns], is_single=dtype == "float32")
        return signal if shape is None else signal.reshaped(shape)

    @property
    def width(self) -> int:
        """How many numbers it has for a row."""
        return math.prod(self.shape)

    @property
    def is_raw(self) -> bool:
        """Whether it is the features themselves."""
        return not self.hidden and self.affine is None and self.ending is None

    def reshaped(self, shape: Sequence[int]) -> Signal:
        """The same numbers in the same order."""
        if None in shape or math.prod(shape) != self.width:
            raise Unreadable("a network that reshapes across its rows")
        return replace(self, shape=tuple(shape))

    def cast(self, dtype: str) -> Signal:
        """In another type. Once it has had 32 bits, all later arithmetic is taken to have no more."""
        if dtype not in REALS:
            raise Unreadable(f"a network that computes in {dtype}")
        if self.is_single or dtype == "float64":
            return self
        # Every map allows for the cast of its input, but this one's output may be the network's.
        single = replace(self, is_single=True)
        return single if self.affine is None or self.ending else single.times(1.0)

    def dense(self, weights: ArrayLike, biases: ArrayLike = 0.0) -> Signal:
        """x·weights + biases, over the last dimension."""
        matrix = np.asarray(weights, np.float64)
        self.check_last_axis(-1, "a matrix product")
        if matrix.ndim != 2 or len(matrix) != self.width:
            raise Unreadable(f"a product with weights of shape {matrix.shape}")
        shaped = replace(self, shape=(*self.shape[:-1], matrix.shape[1]))
        return shaped._then(matrix, shaped._by_unit(biases))

    def plus(self, amounts: ArrayLike) -> Signal:
        """x + amounts."""
        return self._then(np.eye(self.width), self._by_unit(amounts))

    def times(self, factors: ArrayLike, roundings: int = 3) -> Signal:
        """x·factors, where the factors themselves may be off by so many `roundings`."""
        return self._then(np.diag(self._by_unit(factors)), np.zeros(self.width), 1 + roundings)

    def over(self, divisors: ArrayLike, roundings: int = 3) -> Signal:
        """x / divisors."""
        with np.errstate(all="ignore"):
            return self.times(1 / np.asarray(divisors, np.float64), roundings)

    def subtracted_from(self, amounts: ArrayLike) -> Signal:
        """amounts - x. From 1, that makes a probability the other class's."""
        if self.ending == "chances" and (self._by_unit(amounts) == 1).all():
            return replace(self, classes=tuple(1 - own for own in self.classes))
        return self.times(-1.0).plus(amounts)

    def batch_normalised(self, mean: Any, variance: Any, epsilon: float, scale: Any, offset: Any) -> Signal:
        """(x - mean) / √(variance + epsilon) · scale + offset. The last two may be None."""
        if len(self.shape) != 1 or np.min(variance) < 0:
            raise Unreadable("batch normalisation of more than a row of units, or with a negative variance")
        deviations = np.sqrt(np.asarray(variance, np.float64) + epsilon)
        standard = self.plus(-np.asarray(mean)).over(deviations, _RSQRT_ROUNDINGS)
        return standard.times(1.0 if scale is None else scale).plus(0.0 if offset is None else offset)

    def relu(self) -> Signal:
        """max(0, x)."""
        closed = self._closed()
        assert closed.affine is not None
        return replace(closed, hidden=(*self.hidden, closed.affine), affine=None)

    def sigmoid(self) -> Signal:
        """The second class's probability, from its logit."""
        if self.width != 1:
            raise Unreadable(f"a sigmoid of {self.width} units")
        return replace(self._closed(), ending="chances", classes=(1,))

    def softmax(self, axis: int = -1, ending: Ending = "chances") -> Signal:
        """The probabilities of two classes, or their logarithms. The logit is z₁ - z₀."""
        self.check_last_axis(axis, "a softmax")
        if self.width != 2:
            raise Unreadable(f"a softmax of {self.width} units")
        logit = self._then(np.array([[-1.0], [1.0]]), np.zeros(1), further=4)
        return replace(logit, ending=ending, classes=(0, 1))

    def log_softmax(self, axis: int = -1) -> Signal:
        """The logarithms of the probabilities of two classes."""
        return self.softmax(axis, "log chances")

    def exp(self) -> Signal:
        """Probabilities, from their logarithms."""
        if self.ending != "log chances":
            raise Unreadable("an exponential of anything but a log-softmax")
        return replace(self, ending="chances")

    def picked(self, positions: ArrayLike, axis: int = -1) -> Signal:
        """The units at these positions. A single position leaves no dimension."""
        self.check_last_axis(axis, "a selection")
        chosen = np.arange(self.width)[np.asarray(positions, np.int64)]
        shape = (*self.shape[:-1], *chosen.shape)
        chosen = chosen.ravel()
        if self.ending:
            return replace(self, shape=shape, classes=tuple(self.classes[own] for own in chosen))
        if self.is_raw and len(self.sources) == self.width:
            return _raw([self.sources[own] for own in chosen], self.is_single).reshaped(shape)
        return replace(self._then(np.eye(self.width)[:, chosen], np.zeros(len(chosen)), 1), shape=shape)

    def filled(self, fills: ArrayLike) -> Signal:
        """With these numbers in the place of missing ones."""
        if not self.is_raw or any(own.encode or not np.isnan(own.fill) for own in self.sources):
            raise Unreadable("an imputer of anything but a network's inputs")
        pairs = zip(self.sources, self._by_unit(fills).tolist(), strict=True)
        return replace(self, sources=tuple(replace(source, fill=fill) for source, fill in pairs))

    def encoded(
        self, encode: Callable[[NDArray[Any]], Any], shape: Sequence[int], categories: Sequence[Any]
    ) -> Signal:
        """One column after an encoder that knows these categories, and that is later asked for each value."""
        if not self.is_raw or self.width != 1 or not np.isnan(self.sources[0].fill):
            raise Unreadable("an encoder of anything but one of a network's inputs")
        (source,) = self.sources
        earlier = source.encode or np.asarray
        encoded = replace(
            source,
            encode=lambda cells: encode(earlier(cells).reshape(-1, *self.shape)),
            width=math.prod(shape),
            categories=source.categories if source.encode else categories,
        )
        return _raw([encoded], is_single=True).reshaped(shape)

    def check_last_axis(self, axis: int, operation: str) -> None:
        """Refuse an operation over any dimension but the one that has all of a row's units."""
        if axis not in (-1, len(self.shape)) or self.shape[-1:] != (self.width,):
            raise Unreadable(f"{operation} over another dimension than that of the units")

    def as_output(self) -> Layers:
        """The network that ends here."""
        if self.ending is None and self.width > 2:
            raise Unreadable(f"a network with {self.width} outputs")
        if self.ending is None and self.width == 2:
            return self.log_softmax().as_output()
        if self.ending and self.classes != (0, 1) and (self.ending, self.classes) != ("chances", (1,)):
            raise Unreadable("a network whose outputs are not those of its two classes, in order")
        last = self.affine or self._closed().affine
        assert last is not None
        return Layers(
            layers=(*self.hidden, last),
            link="logistic" if self.ending else "identity",
            gives=_GIVES[self.ending] if self.ending else "values",
            peak=self.peak,
            is_single_precision=self.is_single,
            own_steps=[Feed(self.sources)],
        )

    def _by_unit(self, numbers: ArrayLike) -> Floats:
        """A constant as it is broadcast to the units. It must be the same for every row."""
        try:
            return np.broadcast_to(np.asarray(numbers, np.float64), (1, *self.shape)).ravel()
        except ValueError:
            raise Unreadable(f"a constant of shape {np.shape(numbers)} beside {self.width} units") from None

    def _closed(self) -> Signal:
        """With an `affine` map, if only the identity."""
        return self.times(1.0, 0) if self.affine is None or self.ending else self

    def _then(self, weights: Floats, biases: Floats, further: int = 2) -> Signal:
        if self.ending:
            raise Unreadable("a network that computes further with its sigmoid or softmax")
        if not (np.isfinite(weights).all() and np.isfinite(biases).all()):
            raise Unreadable("a network with a weight that is not finite")
        layer = Layer.of(weights, biases, 2.0**-24 if self.is_single else 2.0**-53, further)
        # A weight that may be taken for 0 counts in both signs, so that its product is within the rounding.
        doubt = np.where(layer.sizes < _LEAST_NORMAL, layer.sizes, 0) / layer.rounding * self.is_single
        layer = replace(
            layer,
            positive=layer.positive + doubt,
            negative=layer.negative + doubt,
            bias_sizes=layer.bias_sizes + _FLUSHED * (1 + layer.sizes.sum(axis=0)),
        )
        reach = self.reach @ layer.sizes + layer.bias_sizes
        affine = self.affine.then(layer) if self.affine else layer
        return replace(self, affine=affine, reach=reach, peak=max(self.peak, float(reach.max(initial=0))))


def joined(signals: Sequence[Signal], axis: int = -1) -> Signal:
    """Tensors side by side: of the inputs, before any rectifier, or of the classes of one logit."""
    from scipy.linalg import block_diag

    first = signals[0]
    for signal in signals:
        signal.check_last_axis(axis, "a concatenation")
    shape = (*first.shape[:-1], sum(signal.width for signal in signals))
    if first.ending and all((own.ending, own.affine) == (first.ending, first.affine) for own in signals):
        return replace(first, shape=shape, classes=sum((signal.classes for signal in signals), ()))
    if len(signals) == 1:
        return first
    if any(signal.hidden or signal.ending for signal in signals):
        raise Unreadable("a skip connection, or branches that are joined after an activation")
    sources = [source for signal in signals for source in signal.sources]
    raw = _raw(sources, any(signal.is_single for signal in signals))
    if all(signal.is_raw for signal in signals):
        return raw.reshaped(shape)
    layers = [layer for signal in signals if (layer := signal._closed().affine)]
    affine = Layer(
        positive=block_diag(*(layer.positive for layer in layers)),
        negative=block_diag(*(layer.negative for layer in layers)),
        biases=np.concatenate([layer.biases for layer in layers]),
        bias_sizes=np.concatenate([layer.bias_sizes for layer in layers]),
        rounding=max(layer.rounding for layer in layers),
    )
    reach = np.concatenate([signal.reach for signal in signals])
    return replace(raw, shape=shape, affine=affine, reach=reach, peak=max(own.peak for own in signals))


def _raw(sources: Sequence[Source], is_single: bool) -> Signal:
    width = sum(source.width for source in sources)
    return Signal(tuple(sources), (width,), is_single, np.ones(width))
