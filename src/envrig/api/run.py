"""Opens, resumes and closes a run, for every command that has one."""

import hashlib
import json
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from envrig.api.agents import AgentFactory, is_free
from envrig.api.environments import env_settings, needs_choices, open_envs
from envrig.api.progress import Reporter
from envrig.api.settings import RunSettings, listed
from envrig.api.skill_source import SkillSource
from envrig.api.workers import open_workers
from envrig.core.args import arg
from envrig.core.episode import Episode
from envrig.core.errors import InputError, RunStopped
from envrig.core.types import Tokens
from envrig.harness.spec import Harness
from envrig.runtime.codec import Ending
from envrig.runtime.ledger import Ledger
from envrig.runtime.pool import EnvPool
from envrig.runtime.project_files import own_code
from envrig.runtime.runner import Runner
from envrig.runtime.storable import env_addresses
from envrig.runtime.store import FILE_NAME, Store
from envrig.runtime.workers.pool import WorkerPool
from envrig.system.machine import allow_open_files, no_collection

_CODE_SETTINGS = ("env", "agent", "model", "solver", "designer", "prover", "inducer", "trainer", "detectors")
"""The settings that may be the user's own code."""
_CONCURRENCY = 16
_FREE_CONCURRENCY = 2  # free agents never wait on I/O, so more at once would only use more environments


@dataclass(frozen=True, slots=True)
class RunContext:
    """A command's environments, agents and workers, from which it opens its run."""

    settings: RunSettings
    envs: EnvPool
    agents: AgentFactory
    skill_source: SkillSource
    reporter: Reporter
    tokens: list[Tokens]
    """Tokens that environments used before the run was opened."""
    workers: WorkerPool | None = None

    @contextmanager
    def run(self, command: str, extra: Mapping[str, Any], free: bool) -> Iterator[tuple[Runner, Path | None]]:
        """Start or resume the run, and give its runner and folder. `extra` is stored and compared with its settings."""
        settings = self.settings
        stored = {
            "command": command,
            **env_settings(self.envs),
            "seed": settings.seed,
            **self.agents.stored(),
            **self.skill_source.stored(),
            **settings.stored(),
            **extra,
        }
        kept = settings.out is not None or settings.runs is not None
        code = own_code(each for name in _CODE_SETTINGS if kept for each in listed(getattr(settings, name, None)))
        folder = None if settings.out is None else Path(settings.out)
        if folder is None and settings.runs is not None:
            # Another server may hold other weights under the same name. Only --out says that it is the same run.
            named = json.dumps(stored, sort_keys=True) + " ".join(env_addresses(self.envs) + self.agents.addresses())
            folder = _default_folder(Path(settings.runs), command, named, code)
        if folder is None or not (folder / FILE_NAME).exists():  # a resumed duel repeats its earlier models' options
            self.agents.check_options()
        with self._closed_with_report(Store.begin(folder, stored, code), folder) as store:
            if done := store.count():
                self.reporter.say(f"Resuming {folder}, which holds {done:,} finished episodes.")
            ledger = Ledger(store, settings.max_tokens, settings.max_cost, settings.prices)
            ledger.add("environment", self.tokens)
            self._note_declarations(store)
            runner = Runner(self.envs, store, ledger, settings.seed, self._concurrency(free), self.workers)
            allow_open_files(runner.concurrency)
            runner.on_episode = partial(self._on_episode, ledger)
            try:
                yield runner, folder
            finally:
                for role, tokens in self.workers.close() if self.workers else ():
                    ledger.add(role, tokens)

    @contextmanager
    def _closed_with_report(self, store: Store, folder: Path | None) -> Iterator[Store]:
        """Close the store afterwards, and write the report if the run finished or had to stop."""
        from envrig.api.report import leave_report

        @no_collection()
        def report() -> None:
            if folder:
                leave_report(folder, self.reporter.say)

        try:
            with closing(store):
                yield store
        except RunStopped:
            report()
            raise
        report()

    def _concurrency(self, free: bool) -> int:
        with suppress(InputError, TypeError), self.envs.lease() as acquire:
            if acquire(self.envs.main.name)._one_episode_at_a_time:  # more would only wait, and time out
                return 1
        if free and is_free(self.settings.agent):
            return self.settings.concurrency or _FREE_CONCURRENCY * (self.workers.size if self.workers else 1)
        return self.settings.concurrency or _CONCURRENCY

    def _note_declarations(self, store: Store) -> None:
        """Store the environment's declarations, so that `export`, `diagnose` and `report` need not open it."""
        name, tools = self.envs.main.name, None
        with suppress(InputError, TypeError), self.envs.lease() as acquire:
            env = acquire(name)
            with suppress(Exception):  # they may depend on the task, and none is loaded yet
                tools = [[t.name, t.description, dict(t.parameters)] for t in (() if env.tools_by_task else env.tools)]
            declared = {"tools": tools or [], "secret_solution": env.secret_solution, "reply_tool": env.reply_tool}
            with suppress(Exception):
                declared["roles"] = {tool.name: tool.role for tool in env.tools if tool.role}
            declared["judges_reads"] = env.judges_reads
            declared["policy_rules"] = [dict(rule) for rule in env.policy_rules]
            store.put_note("run", f"env {name.lower()}", declared)

    def _on_episode(self, ledger: Ledger, episode: Episode | Ending) -> None:
        self.reporter.on_episode(episode)
        paid = ledger.limited and not episode.error and not is_free(self.settings.agent)
        if paid and episode.steps and not any(row.role == "agent" for row in ledger.rows):
            self.reporter.warn(
                f"The agent has reported no tokens, so {arg('max_tokens')} and {arg('max_cost')} do not limit it. Call "
                "session.report_tokens() after each of its model calls."
            )


def _default_folder(runs: Path, command: str, named: str, code: Mapping[str, Mapping[str, str]]) -> Path:
    """The folder that is named for the settings, or for the user's files too if its run began with other ones."""
    plain, with_files = (
        runs / f"{command}-{hashlib.blake2b(text.encode(), digest_size=4).hexdigest()}"
        for text in (named, named + " ".join(digest for files in code.values() for digest in files))
    )
    if code and (plain / FILE_NAME).is_file():
        with suppress(InputError), closing(Store.read(plain)) as store:  # `Store.begin` reports a damaged one
            if store.edited(code):
                return with_files
    return plain


@asynccontextmanager
async def prepare(settings: RunSettings, harnesses: Sequence[Harness] = ()) -> AsyncIterator[RunContext]:
    """Open what the settings name, and close it afterwards. The first of `harnesses` picks the main environment."""
    with open_envs(settings, harnesses, choices=needs_choices(settings)) as envs, ExitStack() as stack:
        tokens: list[Tokens] = []
        envs.on_tokens = tokens.extend
        agents, skill_source = AgentFactory(settings, envs), SkillSource(settings)
        reporter = Reporter(settings.progress)
        try:
            workers = stack.enter_context(open_workers(settings, envs, reporter.say_once))
            yield RunContext(settings, envs, agents, skill_source, reporter, tokens, workers)
        finally:
            await agents.close()
            await skill_source.close()
