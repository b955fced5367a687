"""`envrig duel run`."""

from argparse import ArgumentParser
from collections.abc import Mapping, Sequence
from typing import Any

from envrig.api.duel import DuelSettings, duel
from envrig.cli.costs import show_spending
from envrig.cli.flags import add_settings
from envrig.cli.output import Output, share, shown_even_if_stopped
from envrig.core.errors import InputError
from envrig.duels.ratings import Rating
from envrig.duels.result import AuthorResult, Cell, DuelResult
from envrig.duels.tables import csv_tables
from envrig.duels.tally import Tally
from envrig.runtime.error_ranges import describe_ranges


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("named", nargs="*", metavar="MODEL", help="as --model")
    add_settings(parser, DuelSettings)
    parser.add_argument("--csv", action="store_true", help="print the matrix as CSV; the run's folder gets every table")


def run(given: dict[str, Any], output: Output) -> int:
    if (as_csv := given.pop("csv", False)) and output.as_json:
        raise InputError("Give one of --csv and --json. The run's folder gets both.")
    given["model"] = [*given.pop("named", ()), *given.get("model", ())]

    def show(result: DuelResult) -> None:
        if as_csv:
            for line in csv_tables(result)["matrix.csv"].splitlines():
                output.line(line)
        elif output.as_json:
            output.json(result)
        else:
            _show(result, output)

    result = shown_even_if_stopped(lambda: duel(**given, runs="runs", progress=True), show)
    if result.errors:
        output.complain(
            f"{result.errors} episodes or calls ended in an error. They are in no rate, and the same command repeats "
            "them.\n" + "\n".join(result.error_messages[:3])
        )
    return 1 if result.errors else 0


def _show(result: DuelResult, output: Output) -> None:
    headers = ["author", "solver", "episodes ", "solve rate [95%] ", "difficulty ", "with hint ", "hint lift "]
    idle = {author.name for author in result.authors if not author.valid_after_repair}
    output.table(headers, [_cell(cell) for cell in result.matrix if cell.author not in idle])
    output.line()
    headers = ["author", "written ", "valid at first ", "after repair ", "faults at first", "left", "countermove"]
    output.table(headers, map(_validity, result.authors))
    output.line()
    rows = [
        [a.name, _rating(result.ratings.authors, a.name), share(a.earned_difficulty), _lift(a.rivals), _misjudged(a)]
        for a in result.authors
    ]
    output.table(["author", "rating [95%] ", "earned difficulty ", "hint lift ", "misjudged "], rows)
    output.line()
    ranked = dict.fromkeys([*(rating.name for rating in result.ratings.solvers), *result.solvers])
    rows = [
        [name, _rating(result.ratings.solvers, name), share(own.solve_rate, own.interval), _lift(own)]
        for name, own in ((name, result.solvers[name]) for name in ranked)
    ]
    output.table(["solver", "rating [95%] ", "solve rate [95%] ", "hint lift "], rows)
    show_spending(output, result.spending)
    output.line()
    output.line("Hint lift is (rescued - harmed) / pairs. Ratings are logits above the average solver.")
    output.line("Self-play counts only in its own cell.")
    if not any(author.valid_after_repair for author in result.authors):
        output.line("No environment is valid, so nothing was played. Add --pool sound to rate the solvers.", "yellow")
    if result.crashes:
        output.line(f"In {result.crashes:,} episodes the environment's code crashed. They are in no rate.", "yellow")
    for line in describe_ranges(result.error_ranges):
        output.line(line, "yellow")
    for warning in result.warnings:
        output.line(f"warning: {warning}", "yellow")
    output.line(f"Run: {result.run}")


def _cell(cell: Cell) -> list[object]:
    rates = share(cell.solve_rate, cell.interval), share(cell.difficulty), share(cell.hinted_solve_rate)
    return [cell.author, cell.solver + " (self)" * cell.self_play, cell.episodes, *rates, _lift(cell)]


def _validity(author: AuthorResult) -> list[object]:
    def listed(counts: Mapping[str, int]) -> str:
        return ", ".join(f"{count} {kind}" for kind, count in counts.items()) or "-"

    kinds = map(listed, (author.first_try_faults, author.faults_after_repair, author.countermoves))
    return [author.name, author.environments, author.valid_first_try, author.valid_after_repair, *kinds]


def _lift(own: Tally) -> str:
    return "-" if own.hint_lift is None else f"{own.hint_lift:+.2f} = ({own.rescued} - {own.harmed}) / {own.pairs}"


def _misjudged(author: AuthorResult) -> str:
    judging = author.judging
    parts = [f"{judging.misjudged} of {judging.judged}"] * bool(judging.judged)
    return ", ".join(parts + [f"{judging.unreadable} unreadable"] * bool(judging.unreadable)) or "-"


def _rating(ratings: Sequence[Rating], name: str) -> str:
    found = next((rating for rating in ratings if rating.name == name), None)
    return "{:+.2f} [{:+.2f}, {:+.2f}]".format(found.rating, *found.interval) if found else "-"
