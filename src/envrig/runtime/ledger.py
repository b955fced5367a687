"""What a run has spent on models, and the limits that stop it."""

import math
import threading
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace

from envrig.core.args import arg
from envrig.core.errors import RunStopped
from envrig.core.types import Tokens
from envrig.models.prices import Prices, cost, highest_cost
from envrig.runtime.reservations import Reservations
from envrig.runtime.store import Store

_UNCOUNTED_CALLS = 3
"""A model is taken to report no tokens once this many calls in a row, from its first, came without."""


class LimitReached(RunStopped):
    """The run has spent its `max_tokens` or its `max_cost`."""


@dataclass(frozen=True, slots=True)
class Spending:
    """The calls that one role made to one model. Tokens leave out the `uncounted_calls`, whose server gave none."""

    role: str
    model: str
    calls: int = 0
    uncounted_calls: int = 0
    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    """US dollars for the counted calls; None where no price is known."""

    @property
    def tokens(self) -> int:
        return (self.input_tokens or 0) + (self.output_tokens or 0)


class Ledger:
    """A run's spending by role and model. It is stored, so that a limit holds across resumes."""

    def __init__(
        self, store: Store, max_tokens: int | None = None, max_cost: float | None = None, prices: Prices | None = None
    ) -> None:
        self._store = store
        self._max_tokens = max_tokens
        self._max_cost = max_cost
        self.prices = prices or {}
        """The user's own prices."""
        self._rows = {key: _priced(Spending(**row), self.prices) for key, row in store.notes("spending").items()}
        self._lock = threading.Lock()
        self.reservations = Reservations(self)

    @property
    def limited(self) -> bool:
        return self._max_tokens is not None or self._max_cost is not None

    @property
    def rows(self) -> tuple[Spending, ...]:
        with self._lock:
            return tuple(self._rows[key] for key in sorted(self._rows))

    def add(self, role: str, calls: Iterable[Tokens]) -> None:
        changed = set()
        with self._lock:
            for call in map(_with_cache, calls):
                changed.add(key := f"{role} {call.model}")
                self._rows[key] = _plus(self._rows.get(key) or Spending(role, call.model), call, self.prices)
        for key in changed:
            self._store.put_note("spending", key, asdict(self._rows[key]))

    def used(self) -> float:
        """The share of the tighter limit that is spent. An uncounted call is taken to be an average one."""
        tokens = dollars = 0.0
        for row in self.rows if self.limited else ():
            scale = row.calls / max(row.calls - row.uncounted_calls, 1)
            tokens += scale * row.tokens
            dollars += scale * (row.cost or 0)
        return self._share(tokens, dollars)

    def share(self, call: Tokens, highest: bool = False) -> float:
        """The share of the tighter limit that a call took, or the `highest` that one of its size can take."""
        call = _with_cache(call)
        tokens_in, tokens_out, dollars = call.input or 0, call.output or 0, None
        if self._max_cost is not None and highest:
            dollars = highest_cost(call.model, tokens_in, tokens_out, self.prices)
            dollars = math.inf if dollars is None else dollars
        elif self._max_cost is not None:
            dollars = cost(call, self.prices)
        return self._share(tokens_in + tokens_out, dollars or 0)

    def check(self, up_to: float = 1) -> None:
        """Raise RunStopped if this share of a limit is spent, or if a limit cannot be kept."""
        for row in self.rows if self.limited else ():
            if row.calls == row.uncounted_calls >= _UNCOUNTED_CALLS:
                raise RunStopped(f"{row.model} reports no token counts, so no limit can be kept. Resume without one.")
            if row.cost is None and row.calls > row.uncounted_calls and self._max_cost is not None:
                raise RunStopped(
                    f"No price is known for {row.model}. Resume with {arg('price', 'IN,OUT', key=row.model)}, or with "
                    f"{arg('max_tokens')} in place of {arg('max_cost')}."
                )
        if self.used() >= up_to:
            tokens = sum(row.tokens for row in self.rows)
            limits = {"max_tokens": self._max_tokens, "max_cost": self._max_cost}
            named = " or ".join(arg(name, limit) for name, limit in limits.items() if limit)
            raise LimitReached(f"Reached {named} after {tokens:,} tokens. Raise the limit to resume.")

    def _share(self, tokens: float, dollars: float) -> float:
        limits = ((tokens, self._max_tokens), (dollars, self._max_cost))
        return max((spent / limit for spent, limit in limits if limit), default=0.0)


def _with_cache(call: Tokens) -> Tokens:
    """Add the cache's tokens to an input that is too small to hold them, as in Anthropic's own usage fields.

    Such a call would otherwise have no price, and so be free.
    """
    cache = call.cached + call.cache_written
    return replace(call, input=call.input + cache) if call.input is not None and call.input < cache else call


def _priced(row: Spending, prices: Prices) -> Spending:
    """The row with a cost, if a resumed run has been given the price that it lacked."""
    if row.cost is not None or not prices:
        return row
    return replace(
        row, cost=cost(Tokens(row.model, row.input_tokens, row.output_tokens, row.cached_tokens or 0), prices)
    )


def _plus(row: Spending, call: Tokens, prices: Prices) -> Spending:
    if call.input is None or call.output is None:
        return replace(row, calls=row.calls + 1, uncounted_calls=row.uncounted_calls + 1)
    price = cost(call, prices)
    return replace(
        row,
        calls=row.calls + 1,
        input_tokens=(row.input_tokens or 0) + call.input,
        cached_tokens=(row.cached_tokens or 0) + call.cached,
        output_tokens=(row.output_tokens or 0) + call.output,
        cost=row.cost if price is None else (row.cost or 0) + price,
    )
