import json
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from envrig.core.errors import InputError
from envrig.core.types import Action
from envrig.harness.file import load_actions, load_harness, save_harness
from envrig.harness.spec import Harness, Tied

FIXTURE = Path(__file__).with_name("format-1.yaml")
HEAD = "env: house\ntask: t\n"
AWKWARD = [
    "",
    "no",
    "null",
    "NULL",
    "~",
    "1e3",
    "012",
    "1:30",
    "2024-01-01",
    " a",
    "a \n b\n\n",
    "\x85",
    "<<",
    "#",
    "😀",
]
words = st.text(max_size=12) | st.sampled_from(AWKWARD)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | words
data = st.dictionaries(words, scalars | st.lists(scalars, max_size=2) | st.tuples(scalars), max_size=2)
actions = st.lists(words | st.builds(Action, words, data), max_size=2)


@pytest.fixture
def written(tmp_path):
    def write(content):
        (path := tmp_path / "mug.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.mark.slow
@given(words, actions, data)
@example("x", AWKWARD, {"text": "5", "keep": ["1"], "task": None, "share": Tied(easy=0, hard=1)})
def test_saving_then_loading_changes_nothing(tmp_path_factory, text, actions, data):
    leg = {"task": text, "options": data, "components": [{"contract": {"kit": text, "params": data}}]}
    components = [{"stage": {"actions": actions}}, {"contract": {"code": text}}, {"chain": {"then": [leg]}}]
    harness = Harness(env=text, task=text, options=data, components=components, witness=actions)
    save_harness(harness, path := tmp_path_factory.getbasetemp() / "any.yaml")
    assert load_harness(path) == harness


def test_a_format_1_file_opens_and_is_written_back_as_it_was(tmp_path):
    save_harness(load_harness(FIXTURE), path := tmp_path / "new" / "a.yaml")
    assert path.read_text() == FIXTURE.read_text()
    assert list(path.parent.iterdir()) == [path]


def test_a_harness_past_the_limits_does_not_replace_a_good_file(written):
    path = written(HEAD)
    with pytest.raises(InputError, match="the limit"):
        save_harness(Harness(env="e", task="t", options=json.loads('{"a":' * 50 + "1" + "}" * 50)), path)
    assert path.read_text() == HEAD


def test_a_harness_that_would_load_as_another_is_not_saved(tmp_path):
    harness = Harness(env="e", task="t", components=[{"contract": {"kit": "block", "params": {"pattern": 404}}}])
    with pytest.raises(InputError, match="Make it a string"):
        save_harness(harness, tmp_path / "a.yaml")


def test_windows_line_ends_a_bom_and_json_give_the_same_harness(written):
    harness = load_harness(FIXTURE)
    assert load_harness(written("\ufeff" + FIXTURE.read_text().replace("\n", "\r\n"))) == harness
    assert load_harness(written(json.dumps(harness.model_dump(), indent="\t"))) == harness


def test_bare_words_that_look_like_numbers_stay_text(written):
    text = """env: e
task: 0123
options: {task: 7, mode: no, fast: True}
witness: [no, 1:30, 1.50, true, {tool: pay, args: {sum: 1e3, on: 2024-01-01}}]
components:
  - contract: {kit: block, params: {pattern: 404}}
"""
    harness = load_harness(written(text))
    assert (harness.task, harness.options) == ("0123", {"task": 7, "mode": "no", "fast": True})
    assert list(map(str, harness.witness)) == ["no", "1:30", "1.50", "true", 'pay(on="2024-01-01", sum=1000.0)']
    assert harness.components[0].contract.params == {"pattern": "404"}


def test_blank_keys_aliases_and_unknown_kit_names_load(written):
    text = HEAD + "options:\nwitness: &way [look]\ncomponents:\n- stage: {actions: *way}\n- contract: {kit: later}"
    harness = load_harness(written(text))
    assert harness.components[0].stage.actions == harness.witness == (Action("do", {"text": "look"}),)


BOMB = HEAD + "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(25))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is empty"),
        ("- look", "line 1: is not a harness"),
        ("env: house", "line 1: `task` is missing"),
        (HEAD + "format: 3\nnew: 1", "line 3: has format 3.*Upgrade"),
        (HEAD + "task: u", r"line 3: `task` is given twice \(also on line 2\)"),
        (HEAD + "dial: 7", "line 3: `dial` is 7, but it should be less than or equal to 1"),
        (HEAD + "format: '3'", "Upgrade"),
        (f"```yaml\n{HEAD}```", "line 1: .*Markdown fence"),
        (HEAD + "components:\n- stage:\n    action: [a]", "line 5: `action` is not a key here. Did you mean `actions`"),
        (HEAD + "components:\n- stage: [a]", "line 4: `stage` is .* should be a mapping"),
        (HEAD + "components:\n- stage: {actions: [], length: {easy: 1}}", "line 4: `hard` is missing.$"),
        (HEAD + "components:\n- stage: {actions: [], length: -1}", "`length` is -1, but it should be greater"),
        (HEAD + "components:\n- contract: {}", "line 4: `contract`: a contract has either"),
        (HEAD + "witness: look", "line 3: `witness` is 'look', but it should be a list"),
        (HEAD + "witness:\n- look\n- say: hi", "line 5: item 2 of `witness`.*in quotes"),
        ("env:\xa0house\ntask: t", "line 1: has a no-break space"),
        ('// mine\n{\n"env": "house"}', "line 1: a comment starts with #"),
        (HEAD + "witness:\n\t- look", "line 4: .*not tabs"),
        (HEAD + "seed: !!python/object/apply:int [1]", "line 3: YAML tags"),
        (HEAD.encode("utf-16"), "not UTF-8"),
        (HEAD + "\x00", "line 3: holds the control character"),
        (HEAD + "witness: &a [*a]", "nested more than 40"),
        ("[" * 100_000, "nested more than 40"),
        (BOMB, "more than 50,000 values"),
        (HEAD + f"a: &a {'x' * 9999}\nb: [{'*a, ' * 300}]", "aliases expand"),
        ("#" * 2_000_001, "larger than 2,000,000 bytes"),
        (HEAD + f"components:\n- contract:\n    code: {'x' * 50_001}", "line 5: `code`.*at most 50000"),
    ],
    ids=lambda value: repr(value[-25:]),
)
def test_a_bad_file_is_refused_with_its_place_and_cause(written, content, words):
    with pytest.raises(InputError, match=rf"mug\.yaml.*{words}"):
        load_harness(written(content))


def test_a_missing_file_is_bad_input(tmp_path):
    with pytest.raises(InputError, match="cannot be read"):
        load_harness(tmp_path / "none.yaml")


@pytest.mark.parametrize("escaped", [True, False])
def test_a_list_of_actions_is_read_as_json_means_it(written, escaped):
    args = {"n": 1e21, "none": None, "text": "😀\u2028\x85\t/"}
    path = written(json.dumps(["look", {"tool": "say", "args": args}], ensure_ascii=escaped, indent="\t"))
    assert load_actions(path) == [Action("do", {"text": "look"}), Action("say", args)]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("look\nopen", "is not a list of actions"),
        ('["a", // then\n"b"]', "this is a comment"),
        ("[42]", "in quotes"),
        ('["a",\n{"name": "b"}]', "line 2: item 2"),
        ('["a"\n"b"]', "line 2"),
    ],
)
def test_a_bad_list_of_actions_is_refused(written, content, words):
    with pytest.raises(InputError, match=words):
        load_actions(written(content))
