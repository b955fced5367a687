"""Drafts for environments that offer no choices, from their tools' names and the agent's episodes."""

from collections.abc import Iterator, Sequence

from envrig.core.episode import Episode
from envrig.core.types import Action
from envrig.design.brief import Aim, Brief, Draft
from envrig.design.components import kit
from envrig.diagnosis.actions import NormalizedAction, Role, any_kind, normalize
from envrig.diagnosis.words import words_of
from envrig.harness.spec import Tied

_OF_THE_WORK = {"assert", "diff", "lint", "preview", "pytest", "review", "test", "tests", "unittest", "validate"}
"""Checks that judge work already done. The others, such as `verify_identity`, more often come before it."""
_MOST_TOOLS = 30
_MOST_CHECKS = 2


def free_form_drafts(brief: Brief) -> list[Draft]:
    """The likeliest first. A weakness that the bare task never shows can only be found by trying these."""
    if brief.aim is Aim.SHORTER:
        return []
    probes = _Probes(brief)
    return [*probes.checks(), *(probes.flaky_work() if brief.aim is Aim.HARDER else ())]


class _Probes:
    def __init__(self, brief: Brief) -> None:
        self._brief = brief
        offered = [tool for tool in brief.tools if tool.name not in (brief.reply_tool, "do")]
        self._required = {tool.name: tool.parameters.get("required", ()) for tool in offered}
        tools = [normalize(Action(tool.name), Role(tool.role) if tool.role else None) for tool in offered]
        harder = brief.aim is Aim.HARDER
        self._share = Tied(easy=0, hard=1) if harder else Tied(easy=1, hard=0)
        self._played = [_kinds(episode) for episode in brief.episodes.values()]
        self._to_turn = [_kinds(episode) for episode in brief.episodes.values() if episode.won == harder]
        """The episodes that would have to end otherwise."""
        self._finish = [tool for tool in tools if tool.kind in brief.finishing_tools]
        self._work = [tool for tool in tools if tool.changes and tool not in self._finish]
        if len(self._work) > _MOST_TOOLS:
            self._work = [tool for tool in self._work if any(tool.kind in kinds for kinds in self._played)]
        self._checks = [tool for tool in tools if tool.role is Role.CHECK]

    def checks(self) -> Iterator[Draft]:
        """Guards that ask for a check which the tools offer and the agent mostly leaves out."""
        asked = set(words_of(self._brief.focus or ""))
        asked |= {word for e in self._brief.episodes.values() for word in words_of(e.goal[:2000])}
        drafts = []
        for check in sorted(self._checks, key=lambda check: -len(asked & set(words_of(check.kind)))):
            closing = self._is_closing(check)
            guarded = self._finish if closing else self._work
            skips = sum(_skips(kinds, check.kind, {tool.kind for tool in guarded}) for kinds in self._to_turn)
            if 2 * skips > len(self._to_turn) and not self._can_be_spared(guarded):
                guard = kit("require_before", action=any_kind(guarded), first=check.kind_pattern, share=self._share)
                weakness = "unchecked_finish" if closing else "skipped_prerequisite"
                drafts.append(Draft((guard,), weakness, self._win_with(check, guarded)))
        yield from drafts[:_MOST_CHECKS]

    def flaky_work(self) -> Iterator[Draft]:
        """Only the calls that the verdict depends on, where those are known: a failed look-up may cost nothing."""
        flaky = [*self._work, *self._finish]
        used = any(tool.kind in kinds for tool in flaky for kinds in self._to_turn)
        pattern = any_kind(flaky) if used and not self._brief.judges_reads else None
        yield Draft((kit("fail_first_try", pattern=pattern, share=self._share),), "no_retry")

    def _win_with(self, check: NormalizedAction, guarded: Sequence[NormalizedAction]) -> tuple[Action, ...]:
        """The reference with the check put in, its arguments taken from calls that have some of the same name."""
        win = self._brief.reference or ()
        values = {name: value for action in win for name, value in action.args.items()}
        places = [place for place, action in enumerate(win) if any(action.tool == tool.kind for tool in guarded)]
        if not places or any(a.tool == check.kind for a in win) or set(self._required[check.kind]) - values.keys():
            return win
        call = Action(check.kind, {name: values[name] for name in self._required[check.kind]})
        return (*win[: places[0]], call, *win[places[0] :])

    def _can_be_spared(self, guarded: Sequence[NormalizedAction]) -> bool:
        """Whether a task is won without these, so that blocking them cannot make it harder."""
        reference = self._brief.reference if self._brief.aim is Aim.HARDER else None
        return reference is not None and {action.tool for action in reference}.isdisjoint(t.kind for t in guarded)

    def _is_closing(self, check: NormalizedAction) -> bool:
        """Whether the check belongs after the work: where the agent puts it, or else where its name suggests."""
        if not self._finish:
            return False
        work = {tool.kind for tool in self._work}
        made = [kinds for kinds in self._played if check.kind in kinds]
        if made:
            return all(_skips(kinds, check.kind, work) for kinds in made)
        return bool(_OF_THE_WORK & set(words_of(check.kind)))


def _kinds(episode: Episode) -> list[str]:
    return [step.action.tool for step in episode.steps if step.action and step.worked]


def _skips(kinds: Sequence[str], check: str, guarded: set[str]) -> bool:
    return next((kind for kind in kinds if kind == check or kind in guarded), check) != check
