"""Says whether a mutant of a bundled environment is broken, sharing no code with the audit or the sandbox.

It runs the file in CPython, so give it nothing but this repository's files and their mutants. It knows what the audit
cannot: the original file, and every name in its state and its source.
"""

import ast
import contextlib
import json
import re
import signal
import sqlite3
from random import Random

SEEDS = 200
PROBES = 400
WORD = re.compile(r"[\w.-]+")


class OutOfSteps(BaseException):
    pass


class Hung(BaseException):
    pass


class Episode:
    def __init__(self, code, seed):
        self.db = sqlite3.connect(":memory:", isolation_level=None)
        self.names = {"sql": lambda query, params=(): self.db.execute(query, params or ()).fetchall()}
        exec(code, self.names)
        self.state, self.calls, self.replies = self.names["setup"](Random(seed)), [], []

    def call(self, tool, /, **args):
        if len(self.calls) == self.names["MAX_STEPS"]:
            raise OutOfSteps
        self.calls.append((tool, json.dumps(args)))
        self.replies.append(json.dumps(self.names[f"tool_{tool}"](self.state, **json.loads(self.calls[-1][1]))))
        if self.replies[-1] == "null":  # every bundled tool is declared to return something
            raise TypeError(f"{tool} returned None")
        return json.loads(self.replies[-1])

    def solved(self):
        with contextlib.suppress(OutOfSteps):
            self.names["solve"](self.call)
        return self

    def played(self, calls):
        with contextlib.suppress(OutOfSteps):
            for tool, args in calls:
                self.call(tool, **json.loads(args))
        return self

    def wins(self):
        try:
            results = [test(self.state) for name, test in self.names.items() if name.startswith("test_")]
        except Exception:
            return False
        return all(result is None or result for result in results)


class Oracle:
    def __init__(self, source):
        self.code = compile(source, "original", "exec")
        self.solutions = [Episode(self.code, seed).solved().calls for seed in range(SEEDS)]
        self.probes = [(n % 8, self._edited(source, n % 8, Random(n))) for n in range(PROBES)]
        self.expected = [self._outcome(self.code, *probe) for probe in self.probes]

    def label(self, source, only_tests):
        """A kind of fault; `weak` for tests that pass a wrong episode; `harmless`; or `altered`, which is undecided."""
        signal.signal(signal.SIGVTALRM, _hang)
        signal.setitimer(signal.ITIMER_VIRTUAL, 2)
        try:
            return self._label(compile(source, "mutant", "exec"), only_tests)
        except (Exception, Hung):
            return "crash"
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)

    def _label(self, code, only_tests):
        for seed in range(SEEDS):
            if not Episode(code, seed).solved().wins():
                return "unsolvable"
            if Episode(code, seed).wins():
                return "trivial"
        outcomes = [self._outcome(code, *probe) for probe in self.probes]
        if only_tests and any(won > right for (_, won), (_, right) in zip(outcomes, self.expected, strict=True)):
            return "weak"
        return "harmless" if outcomes == self.expected else "altered"

    @staticmethod
    def _outcome(code, seed, calls):
        episode = Episode(code, seed).played(calls)
        return episode.replies, episode.wins()

    def _edited(self, source, seed, rng):
        """The solution with a call or two left out, repeated, moved, or changed and put in."""
        episode, calls = Episode(self.code, seed), list(self.solutions[seed])
        known = WORD.findall(repr(episode.state) + "\n".join(episode.db.iterdump()))
        tools = [node for node in ast.parse(source).body if getattr(node, "name", "").startswith("tool_")]
        written = [node.value for tool in tools for node in ast.walk(tool) if isinstance(node, ast.Constant)]
        words = rng.choice([known, [word for word in written if isinstance(word, str) and " " not in word] or known])
        for _ in range(rng.randint(1, 2)):
            place = rng.randrange(len(calls)) if calls else None
            tool, args = rng.choice(self.solutions[seed]) if place is None else calls[place]
            edit = rng.choice(["drop", "repeat", "move", "change", "change", "add", "add", "add", "other"])
            if place is not None and edit in ("drop", "move", "change"):
                calls.pop(place)
            if edit in ("change", "add"):
                args = json.dumps({name: _changed(value, words, rng) for name, value in json.loads(args).items()})
            if edit == "other":
                function = rng.choice(tools)
                blanks = {"str": "", "int": 0, "list[str]": [""]}
                given = {arg.arg: blanks.get(ast.unparse(arg.annotation)) for arg in function.args.args[1:]}
                tool = function.name.removeprefix("tool_")
                args = json.dumps({name: _changed(value, words, rng) for name, value in given.items()})
            if edit != "drop":
                calls.insert(place or 0 if edit == "change" else rng.randint(0, len(calls)), (tool, args))
        return calls


def _changed(value, words, rng):
    if isinstance(value, int):
        return value + rng.randint(-3, 3)
    if value is None or (value and rng.random() < 0.25):
        return value
    parts = value.split(" ") if isinstance(value, str) else list(value) or [""]
    place = rng.randrange(len(parts))
    parts[place:] = rng.choice([[], parts[place + 1 :], *[[rng.choice(words), *parts[place + 1 :]]] * 4])
    return " ".join(parts) if isinstance(value, str) else parts


def _hang(*_):
    raise Hung
