"""What `eval` and `rig` share: a run that is opened, resumed and closed."""

import hashlib
import json
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from envrig.api.cast import Cast, is_free
from envrig.api.environments import env_addresses, env_settings, open_envs
from envrig.api.options import Setup
from envrig.api.progress import Reporter
from envrig.api.shelf import Shelf
from envrig.core.envs import Envs
from envrig.core.episode import Episode
from envrig.core.nouns import Tokens
from envrig.harness.spec import Harness
from envrig.rollout.ledger import Ledger
from envrig.rollout.runner import Runner
from envrig.rollout.store import Store

_CONCURRENCY = 16
_FREE_CONCURRENCY = 2  # such agents wait for nothing, so more at once would only hold more environments
_UNLIMITED = (
    "The agent has reported no tokens, so --max-tokens and --max-cost do not limit it. Call session.report_tokens() "
    "after each of its model calls."
)


@dataclass(frozen=True, slots=True)
class Preparation:
    """All that a run needs before its settings are known."""

    setup: Setup
    envs: Envs
    cast: Cast
    shelf: Shelf
    reporter: Reporter
    tokens: list[Tokens]
    """What environments spent before there was a ledger."""

    @contextmanager
    def run(self, command: str, settings: Mapping[str, Any], free: bool) -> Iterator[tuple[Runner, Path | None]]:
        """Open the run that has these settings, and give its runner and folder."""
        setup = self.setup
        settings = {
            "command": command,
            **env_settings(self.envs),
            "seed": setup.seed,
            **self.cast.settings(),
            **self.shelf.settings(),
            **settings,
        }
        folder = None if setup.out is None else Path(setup.out)
        if folder is None and setup.runs is not None:
            # Another server may hold other weights under the same name. Only --out says that it is the same run.
            named = json.dumps(settings, sort_keys=True) + " ".join(env_addresses(self.envs) + self.cast.addresses())
            digest = hashlib.blake2b(named.encode(), digest_size=4).hexdigest()
            folder = Path(setup.runs, f"{command}-{digest}")
        with closing(Store.begin(folder, settings)) as store:
            if done := store.count():
                self.reporter.say(f"Resuming {folder}, which holds {done:,} finished episodes.")
            ledger = Ledger(store, setup.max_tokens, setup.max_cost)
            ledger.add("environment", self.tokens)
            concurrency = setup.concurrency or (_FREE_CONCURRENCY if free and is_free(setup.agent) else _CONCURRENCY)
            runner = Runner(self.envs, store, ledger, setup.seed, concurrency)
            runner.on_episode = partial(self._on_episode, ledger)
            yield runner, folder

    def _on_episode(self, ledger: Ledger, episode: Episode) -> None:
        self.reporter.on_episode(episode)
        paid = ledger.limited and not episode.error and not is_free(self.setup.agent)
        if paid and episode.steps and not any(row.role == "agent" for row in ledger.rows):
            self.reporter.warn(_UNLIMITED)


@asynccontextmanager
async def prepare(setup: Setup, harnesses: Sequence[Harness] = ()) -> AsyncIterator[Preparation]:
    with open_envs(setup, harnesses) as envs:
        tokens: list[Tokens] = []
        envs.on_tokens = tokens.extend
        cast, shelf = Cast(setup, envs), Shelf(setup)
        try:
            yield Preparation(setup, envs, cast, shelf, Reporter(setup.progress), tokens)
        finally:
            await cast.close()
            await shelf.close()
