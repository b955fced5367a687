"""`envrig skills`."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from envrig.api.skills import SkillsSettings, induce_skills
from envrig.cli.costs import show_spending
from envrig.cli.flags import add_settings
from envrig.cli.output import Output, shown_even_if_stopped
from envrig.train.skills.from_episodes import SkillsResult


def add_options(parser: ArgumentParser) -> None:
    add_settings(parser, SkillsSettings)


def run(given: dict[str, Any], output: Output) -> int:
    result = shown_even_if_stopped(lambda: induce_skills(**given, progress=True), lambda r: _show(r, output))
    if result.unanswered:
        output.complain(
            f"{len(result.unanswered):,} of the tasks, such as {result.unanswered[0]!r}, did not fit the model's "
            "context or twice got no usable answer. Try another --model, with another --out."
        )
    return 1 if result.unanswered else 0


def _show(result: SkillsResult, output: Output) -> None:
    if output.as_json:
        output.json(result)
        return
    rows = ([Path(skill.file).parent.name, skill.description, len(skill.tasks)] for skill in result.skills)
    output.table(["skill", "applies", "tasks "], rows)
    output.line()
    output.line(
        f"{len(result.skills):,} skills from {result.tasks:,} tasks, of which {result.contrasted:,} had a better and "
        f"a worse episode; {result.merged:,} near duplicates merged.",
        "bold",
    )
    show_spending(output, result.spending)
    output.line(f"Use them with --skills {result.bank}")
