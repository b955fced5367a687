from textwrap import indent

import pytest

from envrig.harness.lint import lint


def observing(body):
    return f"def filter_observation(obs, ctx):\n{indent(body, '    ')}\n"


@pytest.mark.parametrize(
    ("name", "faults"),
    [
        ("dirty_mug", [("line 5", "ctx.memory.get("), ("line 11", "Only filter_action can Block")]),
        ("early_submit", [("line 5", "returns a tuple"), ("line 9", "`return obs`")]),
        ("revisits", [("line 7", 'return Block("reason")'), ("line 12", "`return obs`")]),
    ],
)
def test_a_small_models_broken_contracts_are_refused_with_line_and_repair(shared, name, faults):
    messages = lint((shared / f"cases/contracts/{name}.py").read_text())
    for (_, message), (line, repair) in zip(messages, faults, strict=True):
        assert line in message
        assert repair in message


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("if obs.done:\n    return obs", "without a `return`"),
        ("for c in obs.choices:\n    return obs", "without a `return`"),
        ("return obs if obs.done else None", "returns None"),
        ("return obs.text", "returns obs.text"),
        ("print(obs.chioces)\nreturn obs", "Did you mean `choices`"),
        ("print(obs['text'])\nreturn obs", "no dict"),
        ("obs.reward = 1\nreturn obs", "has no effect"),
        ("ctx.memory['n'] += 1\nreturn obs", "nothing ever sets"),
        ("import heapq\nreturn obs", "sorted()"),
        ("re.match('a', 'b')\nreturn obs", "import re"),
        ("import re\nre.compile('a', re.VERBOSE)\nreturn obs", "(?x)"),
        ("import re\nre.sub('a', lambda m: '', 'b')\nreturn obs", "re.finditer"),
        ("next(c for c in obs.choices)\nreturn obs", "generator"),
        ("sorted(obs.choices, key=str.lower)\nreturn obs", "key=lambda"),
    ],
)
def test_a_fault_is_found_without_play(body, words):
    ((_, message),) = lint(observing(body))
    assert message.startswith("filter_observation (line ")
    assert words in message


@pytest.mark.parametrize(
    "body",
    [
        "if obs.done:\n    return obs\nelif obs.refused:\n    raise ValueError\nelse:\n    return obs",
        "while True:\n    return obs",
        "try:\n    ctx.memory['a']\n    import shlex\n    return obs\nexcept Exception:\n    return obs",
        "def inner():\n    return None\nreturn obs",
        "ctx.memory.setdefault('a', [])\nctx.memory['a'].append(1)\nreturn obs",
        "memory = ctx.memory\nmemory['a'] = 1\nctx.memory['a']\nreturn obs",
        "ctx.memory.update(a=1)\nctx.memory['a']\nreturn obs",
        "ctx.memory[obs.text] = 1\nctx.memory['a']\nreturn obs",
        "if not hasattr(ctx, 'count'):\n    ctx.count = 0\nctx.count += 1\nreturn obs",
        "[ctx.upper() for ctx in obs.text.split()]\nreturn obs",
        "import re, os.path\nfrom math import pi\nn: Whatever = len(re.findall('a', obs.text, re.I))\nreturn obs",
        "match obs.text.split():\n    case [word, *rest]:\n        print(word, rest)\nreturn obs",
        "if obs.done: return obs\n" + "elif obs.done: return obs\n" * 400 + "else: return obs",
    ],
    ids=lambda body: body[:30],
)
def test_sound_code_raises_no_alarm(body):
    assert lint(observing(body)) == []


def test_linting_runs_none_of_the_code(tmp_path, recwarn):
    assert lint(f"open({str(tmp_path / 'ran')!r}, 'w')\npattern = '\\d'") == []
    assert (list(tmp_path.iterdir()), recwarn.list) == ([], [])
