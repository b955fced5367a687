"""The result of `evaluate`, and how it is computed from the episodes' endings."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import fsum

from envrig.core.episode import Episode
from envrig.core.rates import clustered, wilson
from envrig.harness.spec import Harness
from envrig.runtime.codec import Ending
from envrig.runtime.error_ranges import ErrorRange, error_range
from envrig.runtime.keys import EpisodeKey
from envrig.runtime.ledger import Spending
from envrig.runtime.runner import harness_id
from envrig.runtime.stops import count_stops
from envrig.runtime.store import Store
from envrig.runtime.template_result import TemplateResult, template_results


@dataclass(frozen=True, slots=True)
class TaskResult:
    """How an agent did on one task or harness. Rates are None where every episode ended in an error."""

    task: str
    harness: str | None
    episodes: int
    errors: int
    success_rate: float | None
    interval: tuple[float, float] | None
    mean_score: float | None
    mean_steps: float | None


@dataclass(frozen=True, slots=True)
class EvalResult:
    """What `evaluate` measured. `episodes` counts those with a verdict; the `errors` are left out of every rate."""

    episodes: int
    errors: int
    success_rate: float | None
    interval: tuple[float, float] | None
    mean_score: float | None
    score_interval: tuple[float, float] | None
    mean_steps: float | None
    stops: dict[str, int]
    tasks: tuple[TaskResult, ...]
    error_messages: tuple[str, ...]
    warnings: tuple[str, ...]
    spending: tuple[Spending, ...]
    run: str | None
    played: tuple[Episode, ...] = field(default=(), repr=False)
    """With `keep_episodes`, the episodes with a verdict, in the order of `tasks`."""
    cut_offs: int = 0
    """Replies that were cut off at the token limit."""
    replayed_errors: int = 0
    """Errors of earlier tries, whose episodes have been played again."""
    error_ranges: tuple[ErrorRange, ...] = ()
    """If any try had errors, the range of the success rate."""
    pass_k: float | None = None
    """With `pass_k=K`, the chance of winning a task K times out of K."""
    pass_k_interval: tuple[float, float] | None = None
    templates: tuple[TemplateResult, ...] = ()
    """Each template against the bare tasks, worst first. The figures above are over bare and harnessed episodes."""


def summarize(
    chosen: Sequence[tuple[str | None, Harness]],
    endings: Sequence[Counter[Ending]],
    warnings: tuple[str, ...],
    spending: tuple[Spending, ...],
    run: str | None,
    store: Store,
) -> EvalResult:
    """`chosen` holds each harness with its file, and `endings` how the episodes of each ended."""
    everything: Counter[Ending] = Counter()
    wins: list[tuple[float, int]] = []
    scores: list[tuple[float, int]] = []
    by_task: defaultdict[tuple[str, str], Counter[Ending]] = defaultdict(Counter)
    for (_, harness), group in zip(chosen, endings, strict=True):
        by_task[harness.env, harness.task].update(group)  # harnesses of one task are no independent evidence
    for group in by_task.values():
        everything.update(group)
        verdicts = [p.verdict for p in group.elements() if p.verdict]
        wins.append((sum(v.success for v in verdicts), len(verdicts)))
        scores.append((fsum(v.reward("score") for v in verdicts), len(verdicts)))
    whole = _task_result("", None, everything)
    stops, cut_offs = count_stops(everything.elements())
    errors = store.errors().total()
    return EvalResult(
        episodes=whole.episodes,
        errors=whole.errors,
        success_rate=whole.success_rate,
        interval=whole.interval and clustered(wins),
        mean_score=whole.mean_score,
        score_interval=whole.interval and clustered(scores),
        mean_steps=whole.mean_steps,
        stops=stops,
        cut_offs=cut_offs,
        replayed_errors=errors - store.count(errors=True),
        error_ranges=tuple(error_range("success", sum(won for won, _ in wins), whole.episodes, errors)),
        tasks=tuple(_task_result(h.task, file, group) for (file, h), group in zip(chosen, endings, strict=True)),
        error_messages=tuple(sorted({p.error for p in everything if p.error}))[:10],
        warnings=warnings,
        spending=spending,
        run=run,
        templates=template_results(store),
    )


def stored_episodes(store: Store, harnesses: Sequence[Harness], variant: str, rollouts: int) -> Iterator[Episode]:
    """The finished episodes of `Runner.measure`, in order."""
    for digest in map(harness_id, harnesses):
        for number in range(rollouts):
            if episode := store.episode(EpisodeKey(digest, "eval", number, variant).id):
                yield episode


def _task_result(task: str, file: str | None, endings: Counter[Ending]) -> TaskResult:
    verdicts = [p.verdict for p in endings.elements() if p.verdict]
    if not verdicts:
        return TaskResult(task, file, 0, endings.total(), None, None, None, None)
    wins, count = sum(verdict.success for verdict in verdicts), len(verdicts)
    score = fsum(verdict.score for verdict in verdicts) / count
    steps = sum(p.steps * times for p, times in endings.items() if p.verdict) / count
    return TaskResult(task, file, count, endings.total() - count, wins / count, wilson(wins, count), score, steps)
