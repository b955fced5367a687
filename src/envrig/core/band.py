"""The range of rates that a task should land in."""

from dataclasses import dataclass

from envrig.core.args import arg
from envrig.core.errors import InputError


@dataclass(frozen=True, slots=True)
class Band:
    low: float
    high: float

    def __post_init__(self) -> None:
        if not 0 <= self.low < self.high <= 1:
            raise InputError(f"{arg('band', (self.low, self.high))}: give two rates with 0 <= low < high <= 1.")

    @property
    def centre(self) -> float:
        return (self.low + self.high) / 2

    def holds(self, rate: float) -> bool:
        return self.low - 1e-9 <= rate <= self.high + 1e-9

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}"
