"""The messages that authors and the reviewing model get. An author's begin alike, to use the prompt cache."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any, TypeAlias

from envrig.core.episode import Episode
from envrig.core.rates import seed_of
from envrig.duels.pool import EASY, sound_sources
from envrig.duels.record import Draft, Play
from envrig.duels.tally import Tally
from envrig.envs.authored import Program, author_guide
from envrig.envs.authored.engines import default_engine
from envrig.envs.authored.world import Call

if TYPE_CHECKING:
    from jinja2 import Environment

Messages: TypeAlias = list[dict[str, Any]]

KINDS = {
    "sql": "the solver works on a SQLite database",
    "cli": "the solver types commands into a simulated command line",
    "service": "the solver calls the endpoints of small services",
}
_TOPICS = (
    *("a public library", "a hotel's bookings", "a bike-share fleet", "a school's timetable", "a pharmacy's stock"),
    *("a greenhouse", "a cinema's tickets", "a harbour's berths", "a bakery's orders", "a museum's loans"),
    *("a payroll", "a vet's appointments", "a radio station's schedule"),
)
_LONGEST_TEXT = 2000
_LONGEST_EXCERPT = 300
_LONGEST_SOURCE = 50_000


@dataclass(frozen=True, slots=True)
class Brief:
    """What to write. Every author gets the same briefs."""

    number: int
    kind: str
    topic: str
    kind_binds: bool
    """Whether the user asked for the kind, so that another is a fault."""

    @classmethod
    def of(cls, number: int, kinds: Sequence[str], topic: str | None, seed: int) -> "Brief":
        kind = (kinds or list(KINDS))[(number - 1) % len(kinds or KINDS)]
        return cls(number, kind, topic or _TOPICS[(seed_of(seed) + number) % len(_TOPICS)], bool(kinds))

    @property
    def name(self) -> str:
        return f"env-{self.number}"

    @property
    def example(self) -> str:
        """The near miss is kept apart, since a bundled file that changed would stop the runs on it from resuming."""
        near_miss = files("envrig.duels").joinpath(f"prompts/near_miss_{self.kind}.txt").read_text(encoding="utf-8")
        return f"{self.bundled_example}\n\n\n{near_miss.strip()}"

    @property
    def bundled_example(self) -> str:
        sound = sound_sources()
        return next(sound[name] for name in EASY if f'KIND = "{self.kind}"' in sound[name]).strip()


def first_try(brief: Brief) -> Messages:
    system = _render("author", guide=author_guide(default_engine()).strip(), example=brief.example)
    return [{"role": "system", "content": system}, {"role": "user", "content": _render("brief", brief=brief)}]


def repair(brief: Brief, draft: Draft, number: int) -> Messages:
    return _after(brief, draft, _render("repair", draft=draft, round=number))


def rewrite(brief: Brief, draft: Draft) -> Messages:
    return _after(brief, draft, _render("rewrite", draft=draft))


def countermove(brief: Brief, draft: Draft, tally: Tally, shown: Sequence[tuple[Play, Episode]]) -> Messages:
    return _after(brief, draft, _render("countermove", tally=tally, shown=shown))


def judgement(source: str, episode: Episode) -> Messages:
    """The verdict is left out."""
    return [{"role": "user", "content": _render("judge", source=source.strip(), episode=episode)}]


def proposals(program: Program, solution: Sequence[Call], state: Mapping[str, str]) -> Messages:
    """Asks for episodes on which the tests and the goal might disagree."""
    return [{"role": "user", "content": _render("propose", program=program, calls=_pairs(solution), state=state)}]


def goal_check(
    program: Program,
    hinted: bool,
    facts: Sequence[Call],
    calls: Sequence[Call],
    changes: Sequence[tuple[str, str, str]],
) -> Messages:
    """Asks whether an episode meets the goal. It shows neither the code nor the tests' verdict."""
    values = {"facts": _pairs(facts), "calls": _pairs(calls), "changes": changes}
    return [{"role": "user", "content": _render("goal_check", program=program, hinted=hinted, **values)}]


def _pairs(calls: Sequence[Call]) -> list[tuple[str, str]]:
    return [(str(call.action), call.text) for call in calls]


def _after(brief: Brief, draft: Draft, request: str) -> Messages:
    written = f"```python\n{draft.source[:_LONGEST_SOURCE].strip()}\n```"
    return [*first_try(brief), {"role": "assistant", "content": written}, {"role": "user", "content": request}]


def _turns(episode: Episode) -> list[tuple[str, str]]:
    return [(str(step.action or "(no call)"), step.shown.text) for step in episode.steps]


def _lines(turns: Sequence[tuple[str, str]], most: int | None = None) -> list[str]:
    """One line a call, so that no text passes for a part of the prompt. With `most`, an excerpt of both ends."""
    room = _LONGEST_EXCERPT if most else _LONGEST_TEXT

    def cut(text: str) -> str:
        return text if len(text) <= room else f"{text[:room]}…"

    lines = [
        f"{' '.join(cut(call).splitlines())} -> {json.dumps(cut(text), ensure_ascii=False)}" for call, text in turns
    ]
    if most and len(lines) > most:
        lines[most // 2 : -most // 2] = [f"({len(lines) - most} more calls)"]
    return lines


def _render(name: str, **values: object) -> str:
    return _templates().get_template(f"{name}.jinja").render(values, kinds=KINDS, lines=_lines, turns=_turns).strip()


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    return Environment(loader=PackageLoader(__package__, "prompts"), undefined=StrictUndefined, trim_blocks=True)
