"""Plays seeded walks on both ALFWorld engines and compares every answer. Exits with 1 on any difference.

DIR holds json_2.1.1. Every second game is played in the newer wording, from the alfworld package's own logic files.
"""

import argparse
import gc
import json
import random
import re
import sys
import tempfile
from collections import Counter
from dataclasses import asdict
from functools import lru_cache
from importlib.metadata import distribution
from pathlib import Path

from envrig.core.types import as_action
from envrig.envs.alfworld import open_alfworld

FOOD = ("apple", "bread", "egg", "potato", "tomato")
DISHES = ("mug", "cup", "plate", "bowl", "cloth", "soapbar", "dishsponge")
RARE = ("slice", "heat", "cool", "clean", "use")
WEIGHTS = {"go": 1, "help": 0.5, "inventory": 1, "look": 2, "examine": 2, "open": 3, "close": 8}


def write_game(source, target, logic=None):
    """Copy a game file; with `logic`, the folder of alfred.pddl and alfred.twl2, in that release's wording."""
    game = json.loads(source.read_text(encoding="utf-8"))
    if logic:
        task = re.search(r'Your task is to: (.*)\."', game["grammar"])[1]
        game["pddl_domain"] = (logic / "alfred.pddl").read_text(encoding="utf-8")
        game["grammar"] = (logic / "alfred.twl2").read_text(encoding="utf-8").replace("UNKNOWN GOAL", task)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(json.dumps(game), encoding="utf-8")


def errand(state, rng):
    """An object to carry (or None) and a receptacle to reach, where a rare verb is likely to be offered."""
    things = [(thing, name) for name, things in state["contents"].items() for thing in things]
    food = [(thing, name) for thing, name in things if thing.startswith(FOOD)]
    knives = [thing for thing, _ in things if "knife" in thing]
    devices = [name for name in state["contents"] if name.startswith(("microwave", "fridge", "sinkbasin"))]
    loads = state["sliced"] or [thing for thing, _ in things if thing.startswith(FOOD + DISHES)]
    loads = [thing for thing in state["inventory"] if thing.startswith(FOOD + DISHES)] or loads
    kinds = [
        [(knife, name) for knife in knives for _, name in food if not state["sliced"]],
        [(thing, name) for thing in loads for name in devices],
        [(None, name) for thing, name in things if "lamp" in thing],
    ]
    return rng.choice(rng.choice([kind for kind in kinds if kind] or [things]))


def toward(thing, goal, state, choices, rng):
    """The next command of an errand, or None once it is over."""
    if thing and thing not in state["inventory"]:
        if state["inventory"]:
            puts = [choice for choice in choices if choice.startswith(("put", "move"))]
            return rng.choice(puts or [choice for choice in choices if choice.startswith(("go", "open"))])
        source = next(name for name, things in state["contents"].items() if thing in things)
        steps = (f"go to {source}", f"open {source}", f"take {thing} from {source}")
        return next((step for step in steps if step in choices), None)
    return f"go to {goal}" if f"go to {goal}" in choices else None


def odd(state, choices, rng):
    """A command as agents garble them. Most are refused."""
    command = rng.choice(choices)
    name = rng.choice(state["location"] or list(state["contents"]))
    near = [*state["inventory"], *state["contents"][name]] or ["mug 1"]
    thing = rng.choice([near[0], rng.choice(near)])
    garbled = [command.capitalize(), f" {command}\n", command.replace(" ", "  "), f"{command}.", "", "help"]
    guessed = [f"put {thing} in/on {name}", f"move {thing} to {name}", f"take {thing} from {name}"]
    guessed += [f"{verb} {thing} with {name}" for verb in ("heat", "cool", "clean", "slice")]
    guessed += [f"go to {name}", f"open {name}", f"close {name}", f"examine {thing}", f"use {thing}"]
    return rng.choice(garbled + guessed)


def walk(env, task, steps, rng):
    """Random commands, then the solution from wherever they led; and whether there was one."""
    seen = env.reset(task, 0)
    commands, aim = [], None
    while len(commands) < steps and not seen.done:
        state, choices = env.state(), seen.choices
        aim = aim or errand(state, rng)
        rare = [choice for choice in choices if choice.startswith(RARE) and choice not in commands[-6:]]
        last = commands[-1] if commands else ""
        if rng.random() < 0.15:
            command = odd(state, choices, rng)
        elif rare and rng.random() < 0.8:
            command = rng.choice(rare)
        elif last.startswith(RARE) and state["inventory"] and rng.random() < 0.7:
            command = f"examine {state['inventory'][0]}"
        elif last.startswith(("put", "move")) and rng.random() < 0.4:
            command = "look"
        elif rng.random() < 0.35 or not (aim := aim if (command := toward(*aim, state, choices, rng)) else None):
            verbs = sorted({choice.split()[0] for choice in choices})
            verb = rng.choices(verbs, [WEIGHTS.get(verb, 2) for verb in verbs])[0]
            command = rng.choice([choice for choice in choices if choice.split()[0] == verb])
        commands.append(command)
        seen = env.step(as_action(command))
    solution = env.solution()
    return commands + (solution or []), solution is not None


def transcript(env, task, commands):
    """All that the engine shows after the reset and after each command, as JSON would store it."""

    def shown(seen):
        return asdict(seen) | {"choices": list(seen.choices), "state": env.state()} | asdict(env.evaluate())

    return [shown(env.reset(task, 0)), *(shown(env.step(as_action(command))) for command in commands)]


def differences(commands, ours, theirs):
    for step, (command, our, their) in enumerate(zip(["(reset)", *commands], ours, theirs, strict=True)):
        for key in our:
            if our[key] != their[key]:
                yield f"step {step}, {command!r}, {key}:\n  fast:     {our[key]!r}\n  official: {their[key]!r}"


def compare(folder, tasks, steps, seed, record=None):
    """Returns counts and faults. With `record`, official transcripts are kept in that folder and reused."""
    root = folder / "json_2.1.1"
    newer = Path(distribution("alfworld").locate_file("alfworld/data"))
    counts, faults = Counter(), []
    with tempfile.TemporaryDirectory() as scratch:
        for index, task in enumerate(tasks):
            write_game(root / task / "game.tw-pddl", Path(scratch, task, "game.tw-pddl"), newer if index % 2 else None)
        fast, official = open_alfworld(scratch), open_alfworld(scratch, engine="official")
        for index, task in enumerate(tasks):
            wording = "newer" if index % 2 else "own"
            commands, winnable = walk(fast, task, steps, random.Random(f"{seed} {task}"))
            kept = record / f"{task.replace('/', '.')}.{wording}.json" if record else None
            played = json.loads(kept.read_text(encoding="utf-8")) if kept and kept.exists() else {}
            if played.get("commands") != commands:
                theirs = transcript(official, task, commands)
                won = theirs[-1]["success"]
                played = {"commands": commands, "shown": theirs, "winnable": won or official.solution() is not None}
                if kept:
                    kept.write_text(json.dumps(played), encoding="utf-8")
            theirs = played["shown"]
            fault = next(differences(commands, transcript(fast, task, commands), theirs), None)
            if not fault and not winnable == played["winnable"] == theirs[-1]["success"]:
                fault = f"the fast engine's solution is {'wrong' if winnable else 'missing'}"
            if fault:
                faults.append(f"{task} ({wording} wording): {fault}")
            counts.update([f"games in the {wording} wording", "games won" if winnable else "games left unwinnable"])
            counts.update(
                "(refused)" if seen["refused"] else command.split()[0]
                for command, seen in zip(commands, theirs[1:], strict=True)
            )
            counts["steps"] += len(commands)
            print(f"{index + 1}/{len(tasks)} {faults[-1] if fault else 'equal'}", file=sys.stderr)
    return counts, faults


def memoise_textworld():
    """Spare TextWorld from parsing the same template and translating the same problem over and over."""
    import fast_downward
    from textworld import logic
    from textworld.envs.pddl import textgen

    gc.set_threshold(200_000)
    fast_downward.pddl2sas = lru_cache(maxsize=2)(fast_downward.pddl2sas)
    for module in (logic, textgen):
        module._PARSER.parse = lru_cache(maxsize=1024)(module._PARSER.parse)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dir", type=Path)
    parser.add_argument("--steps", type=int, default=20, help="random commands before the solution")
    parser.add_argument("--games", type=int, help="play a random sample of this size")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--record", type=Path, help="a folder that keeps the official transcripts for the next run")
    parser.add_argument("--memoise", action="store_true", help="cache TextWorld's parsers and PDDL translator")
    args = parser.parse_args()
    if args.memoise:
        memoise_textworld()
    env = open_alfworld(args.dir)
    tasks = [task for split in env.splits for task in sorted(env.tasks(split))]
    if args.games:
        tasks = random.Random(args.seed).sample(tasks, min(args.games, len(tasks)))
    if args.record:
        args.record.mkdir(parents=True, exist_ok=True)
    counts, faults = compare(args.dir, tasks, args.steps, args.seed, args.record)
    for name, count in counts.most_common():
        print(f"{count:8,}  {name}")
    print(*faults, f"{len(tasks) - len(faults)} of {len(tasks)} games equal", sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
