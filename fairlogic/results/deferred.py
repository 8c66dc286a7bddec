"""A value that is costly to make, and seldom asked for."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Deferred(Generic[T]):
    """Makes its value on first use. It pickles as that value, without whatever made it."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make

    @cached_property
    def value(self) -> T:
        return self._make()

    def __reduce__(self) -> tuple[Any, ...]:
        return ready, (self.value,)


def ready(value: T) -> Deferred[T]:
    """A value that is there already."""
    return Deferred(partial(_itself, value))


def _itself(value: T) -> T:
    return value
