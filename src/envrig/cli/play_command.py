"""`envrig play`."""

import json
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from typing import Any

from envrig.api.check import PlaySettings, playing
from envrig.cli.flags import add_settings
from envrig.cli.keyboard import FORMS, parse_action
from envrig.cli.output import Output
from envrig.core.episode import Episode
from envrig.core.errors import EnvrigError, EpisodeError
from envrig.core.playthrough import Playthrough, describe
from envrig.core.types import DO, Action, Choice, Observation, as_data
from envrig.harness.file import load_actions


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--actions", metavar="FILE", help="a JSON list of actions (default: read from the keyboard)")
    add_settings(parser, PlaySettings)


def run(given: dict[str, Any], output: Output) -> int:
    actions = load_actions(given.pop("actions")) if "actions" in given else None
    # With --json, the transcript that a person at the keyboard needs goes to stderr.
    screen = Output(sys.stderr, False) if output.as_json else output
    narrate = actions is None or not output.as_json
    try:
        with playing(PlaySettings.of({**given, "actions": ()})) as play:
            if narrate:
                _show(play, screen, choices=actions is None)

            def tell(action: Choice) -> None:
                screen.line("" if actions is None else f"\n> {action}", "bold")
                _show(play, screen, choices=actions is None)

            play.step_through(_typed(play, screen) if actions is None else actions, tell if narrate else None)
            episode = play.finish()
    except (EnvrigError, BrokenPipeError):
        raise
    except Exception as error:
        raise EpisodeError(f"the environment failed:\n{describe(error)}") from None
    if output.as_json:
        output.json(_data(episode))
    elif episode.verdict:
        result = f"{'Won' if episode.won else 'Lost'} with score {episode.verdict.score:g}"
        output.line(f"\n{result} after {len(episode.steps)} steps ({episode.stop}).", "bold")
    return 0


def _typed(play: Playthrough, screen: Output) -> Iterator[Action]:
    while not play.stop:
        print("> ", end="", flush=True)
        if not (line := sys.stdin.readline()):
            return
        try:
            if line.strip():
                yield parse_action(line.strip(), play.observation.choices or (), play.env.tools)
        except ValueError:
            screen.line(f"That could not be read, and took no step. {FORMS}")


def _show(play: Playthrough, screen: Output, choices: bool) -> None:
    seen = play.observation
    screen.line(seen.text)
    if seen.goal and seen.goal not in seen.text:
        screen.line(f"Goal: {seen.goal}", "bold")
    if choices and seen.choices and not seen.done:
        screen.line("  ".join(f"[{number}] {choice}" for number, choice in enumerate(seen.choices, 1)), "dim")
    elif choices and seen.goal is not None:
        for tool in play.env.tools:
            screen.line(f"{tool.name} {json.dumps(tool.parameters.get('properties', {}))}  {tool.description}", "dim")
        if [tool.name for tool in play.env.tools] != [DO.name]:
            screen.line(FORMS, "dim")


def _data(episode: Episode) -> dict[str, object]:
    def seen(observation: Observation) -> dict[str, object]:
        choices = None if observation.choices is None else [as_data(choice) for choice in observation.choices]
        return {"text": observation.text, "choices": choices}

    steps = [
        {"action": step.action, **seen(step.shown), "blocked": step.blocked, "refused": step.refused or bool(step.slip)}
        for step in episode.steps
    ]
    verdict = {"success": episode.won, "score": episode.verdict and episode.verdict.score, "stop": episode.stop}
    return {"task": episode.task, "goal": episode.goal, "first": seen(episode.first), "steps": steps, **verdict}
