"""The round robin. Each phase does only what is not stored yet, so resuming and adding a player work alike."""

import hashlib
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Protocol

from envrig.core.args import arg
from envrig.core.episode import Episode
from envrig.core.errors import EpisodeError, InputError
from envrig.core.rates import seed_of
from envrig.core.threads import run_in_thread
from envrig.duels.author import Author, audited, stored_finding
from envrig.duels.contest import Paired, contest
from envrig.duels.episode_checks import episode_findings
from envrig.duels.prompting import Brief
from envrig.duels.record import POOL, Entry, Play, Record, play_key
from envrig.duels.tally import tally
from envrig.envs.authored import Program
from envrig.envs.authored.engines import require
from envrig.runtime.recorded_model import RecordedModel
from envrig.runtime.runner import NamedAgent, Runner, all_of

_TRACES = 4


class Phase(Protocol):
    """Runs the jobs of one phase side by side, and shows how far they are."""

    async def __call__(self, what: str, jobs: Sequence[Awaitable[None]]) -> None: ...


@dataclass(frozen=True, slots=True)
class Rules:
    briefs: Sequence[Brief]
    rounds: int
    seeds: int = 0
    countermoves: int = 0
    judgements: int = 0


@dataclass(frozen=True, slots=True)
class Tournament:
    """`authors` and `solvers` are those of this command. The stored run may have more."""

    rules: Rules
    authors: Sequence[Author]
    solvers: Sequence[NamedAgent]
    runner: Runner
    record: Record
    phase: Phase
    on_entry: Callable[[Entry], object] = lambda _: None
    """Is told of each environment as soon as its writing is over."""
    outages: list[str] = field(default_factory=list)
    """An author's calls that failed, and that resuming will repeat."""

    async def run(self) -> None:
        for entry in self._valid():
            require(entry.standing.engine, f"This tournament's {entry.id} was audited on CPython")
        await self.write()
        before = self._valid()
        await self.phase("countermoves", [self._catching_outage(self._counter, author) for author in self.authors])
        await self.phase("revisions played", [self._play(e) for e in self._valid() if e.revision and e not in before])
        await self.phase("judgements", list(self._judgements()))
        for entry in self._valid():
            await self._check_episodes(entry)

    async def enter_pool(self, pool: Mapping[str, str], reviewer: RecordedModel | None) -> None:
        """Audit the user's files that are new. `pool` has each one's text by its name."""
        known = {name: entry for name in pool if (entry := self.record.entry(POOL, name))}
        if edited := [name for name, entry in known.items() if entry.standing.source != pool[name]]:
            raise InputError(
                f"{arg('pool')}: {edited[0]} has changed since it entered this tournament. Give the new version "
                f"another name, or choose another {arg('out')}."
            )
        for name in [name for name in pool if name not in known]:
            try:
                self.record.put_entry(Entry(POOL, name, (await audited(pool[name], name, reviewer),)))
            except EpisodeError as error:
                self.outages.append(str(error))

    async def write(self) -> None:
        """Any solvers play each environment as soon as it is valid, so that none waits for the slowest author."""

        async def write(author: Author, brief: Brief) -> None:
            self.record.put_entry(entry := await author.write(brief, self.rules.rounds))
            self.on_entry(entry)
            if entry.valid:
                await self._play(entry)

        owed = [(a, b) for a, b in product(self.authors, self.rules.briefs) if not self.record.entry(a.name, b.name)]
        await self.phase(
            "environments", [*(self._catching_outage(write, *job) for job in owed), *map(self._play, self._valid())]
        )

    async def _play(self, entry: Entry) -> None:
        await all_of(self._episode(entry, solver, *turn) for solver in self.solvers for turn in self._turns())

    async def _episode(self, entry: Entry, solver: NamedAgent, seed: int, hinted: bool) -> None:
        if (known := self._known(entry, solver.name, seed, hinted)) and known.settled:
            return
        agent = Paired(solver.agent, seed_of(self.runner.seed, entry.id, seed))
        variant = hashlib.blake2b(solver.name.encode(), digest_size=8).hexdigest()
        harness = contest(entry.stem, entry.standing, seed, hinted)
        played = await self.runner.play(harness, replace(solver, agent=agent, variant=variant), "duel", [0])
        ((episode_id, episode),) = played.items()
        place = (entry.id, entry.revision is not None, solver.name, seed, hinted)
        won = episode.won if episode.verdict else None
        self.record.put_play(Play(*place, episode_id, won, len(episode.steps), episode.error, episode.harness_broke))

    async def _counter(self, author: Author) -> None:
        """Revise the author's easiest environments. It waits until rivals have played them all."""
        own = self._valid(author)
        written = all(self.record.entry(author.name, brief.name) for brief in self.rules.briefs)
        if not written or not self._has_countermove_left(own):
            return
        rivals = sorted(name for name in self.record.names("solvers") if name != author.name) or [author.name]
        plays = {entry.name: self._plays(entry, rivals) for entry in own}
        present = {solver.name for solver in self.solvers}
        if not all(seen and all(p.settled or p.solver not in present for p in seen) for seen in plays.values()):
            return

        def score(entry: Entry) -> float:
            counted = tally(plays[entry.name])
            return (counted.difficulty or 0) + (counted.hint_lift or 0)

        async def revised(entry: Entry) -> Entry:
            brief, seen = next(b for b in self.rules.briefs if b.name == entry.name), plays[entry.name]
            shown = [(play, self._stored(play)) for play in _varied(seen)]
            return replace(entry, countermove=await author.counter(brief, entry.standing, tally(seen), shown))

        moved = await all_of(map(revised, sorted(own, key=score)[: self.rules.countermoves]))
        with self.record.store.together():
            for entry in moved:
                self.record.put_entry(entry)

    async def _check_episodes(self, entry: Entry) -> None:
        plays = [play for play in self._plays(entry, self.record.names("solvers")) if play.won is not None]
        draft, episodes = entry.standing, [(play, self._stored(play)) for play in plays]
        try:
            program = await run_in_thread(False, Program.of, draft.source, entry.name, draft.engine)
            found = await run_in_thread(False, episode_findings, program, episodes)
        except EpisodeError as error:
            self.outages.append(f"The episodes of {entry.id} were not checked: {error}")
        else:
            self.record.put_entry(replace(entry, episode_warnings=tuple(map(stored_finding, found))))

    def _judgements(self) -> Iterator[Awaitable[None]]:
        """The first episodes of each solver on each final version, whatever their outcome."""

        async def judge(author: Author, entry: Entry, play: Play) -> None:
            self.record.put_play(replace(play, judgement=await author.judge(entry.standing, self._stored(play))))

        for author in self.authors:
            if self._has_countermove_left(own := self._valid(author)):
                continue
            for entry, solver in product(own, self.record.names("solvers")):
                for seed, hinted in self._turns()[: self.rules.judgements]:
                    play = self._known(entry, solver, seed, hinted)
                    if play and play.won is not None and not play.judgement:
                        yield self._catching_outage(judge, author, entry, play)

    async def _catching_outage(self, job: Callable[..., Awaitable[None]], author: Author, *more: object) -> None:
        """One author's outage leaves the others' work alone."""
        try:
            await job(author, *more)
        except EpisodeError as error:
            self.outages.append(str(error))

    def _valid(self, author: Author | None = None) -> list[Entry]:
        return [e for e in self.record.entries() if e.valid and (author is None or e.author == author.name)]

    def _has_countermove_left(self, own: Sequence[Entry]) -> bool:
        return bool(self.rules.countermoves and own) and not any(entry.countermove for entry in own)

    def _turns(self) -> list[tuple[int, bool]]:
        return list(product(range(self.rules.seeds), (False, True)))

    def _known(self, entry: Entry, solver: str, seed: int, hinted: bool) -> Play | None:
        return self.record.play(play_key(entry.id, entry.revision is not None, solver, seed, hinted))

    def _plays(self, entry: Entry, solvers: Sequence[str]) -> list[Play]:
        return [play for turn in self._turns() for solver in solvers if (play := self._known(entry, solver, *turn))]

    def _stored(self, play: Play) -> Episode:
        episode = self.record.store.episode(play.episode)
        assert episode
        return episode


def _varied(plays: Iterable[Play]) -> list[Play]:
    """A few episodes, with one of each outcome without and with the hint before a second of any."""
    alike: dict[tuple[bool, bool], list[Play]] = {}
    for play in plays:
        if play.won is not None:
            alike.setdefault((play.hinted, not play.won), []).append(play)
    ranked = [(rank, kind, play) for kind, group in alike.items() for rank, play in enumerate(group)]
    return [play for *_, play in sorted(ranked, key=lambda row: row[:2])[:_TRACES]]
