import tempfile
from importlib import import_module
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from envrig import InputError
from envrig.train.skills.folder import MAX_CHARACTERS, read_bank, write_bank
from envrig.train.skills.skill import Skill, digest_of

OWN = "---\nname: heat-first\ndescription: For hot food.\nlicense: MIT\n---\n\n# Heat it\n\n1. Take it.\n2. Heat it.\n"
FORMAT_1 = """---
name: "cool-it"
description: "For cold food."
metadata:
  envrig-format: "1"
  envrig-goals: "cool an egg\\ncool a cup"
  envrig-tasks: "train/egg"
---

# Cool it

Use the fridge.
"""
line = (
    st.text(st.characters(exclude_categories=("Cc", "Cs")), max_size=80).map(lambda t: " ".join(t.split())).filter(bool)
)


def saved(folder, text, name="heat-first", file="SKILL.md"):
    (folder / name).mkdir(parents=True)
    (folder / name / file).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


@pytest.fixture(scope="module")
def skills_ref():
    pytest.importorskip("skills_ref")
    return import_module("skills_ref")


@pytest.mark.slow
@given(title=line, description=line, content=line, goal=line)
@example(title="---", description="a --- b ------ c: {d} #e", content="---", goal='"---"')
@example(title="Über 日本 " + "x" * 70, description="null", content="# x", goal="1.0")
@example(title="123", description="true", content="- a", goal="\\")
def test_any_skill_is_valid_for_skills_ref_and_reads_back(skills_ref, title, description, content, goal):
    skill = Skill(title, description, content, (goal, "another"), ("a task",))
    with tempfile.TemporaryDirectory() as folder:
        for path in write_bank(Path(folder), [skill, skill]):
            assert skills_ref.validate(path.parent) == []
            properties = skills_ref.read_properties(path.parent)
            assert (properties.description, properties.metadata["envrig-format"]) == (description, "1")
        assert read_bank(Path(folder)) == [skill, skill]


def test_format_1_stays_readable(tmp_path):
    skill = Skill("Cool it", "For cold food.", "Use the fridge.", ("cool an egg", "cool a cup"), ("train/egg",))
    assert read_bank(saved(tmp_path, FORMAT_1, "cool-it")) == [skill]


@pytest.mark.parametrize(
    "text",
    [
        OWN,
        "\ufeff" + OWN.replace("\n", "\r\n"),
        "\n\n" + OWN.replace("\n", "  \n") + "\n\n",
        OWN.replace("description:", "Description:").replace("# ", "#\xa0"),
        OWN.replace("For hot food.", ">\n  For hot\n  food."),
    ],
)
def test_a_hand_written_skill_loads_however_it_was_saved(tmp_path, text):
    expected = [Skill("Heat it", "For hot food.", "1. Take it.\n2. Heat it.")]
    saved(tmp_path, text, file="skill.md")
    assert read_bank(tmp_path) == read_bank(tmp_path / "heat-first") == expected


def test_a_skill_without_a_heading_is_titled_by_its_name(tmp_path):
    assert read_bank(saved(tmp_path, "---\ndescription: 42\n---\nDo it.")) == [Skill("heat first", "42", "Do it.")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# Only a heading", "no front matter"),
        ("---\nname: a\ndescription: b\n", "no front matter"),
        ("---\nname: a\n---\n", "needs a `name` and a `description`"),
        ("---\nname: a\ndescription: [b]\n---\n", "both as text"),
        ("---\njust words\n---\n", "key: value"),
        ("\n---\nname: a\ndescription: Use when: hot\n---\n", "line 4: is not valid YAML"),
        (FORMAT_1.replace('"1"', '"2"'), "Upgrade envrig"),
        (OWN.encode("utf-16"), "not UTF-8"),
        (OWN + "x" * MAX_CHARACTERS, "the limit"),
    ],
    ids=range(9),
)
def test_a_faulty_skill_is_refused_by_file_and_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message) as refusal:
        read_bank(saved(tmp_path, text))
    assert str(tmp_path / "heat-first" / "SKILL.md") in str(refusal.value)


def test_a_missing_or_empty_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no skill"):
        read_bank(tmp_path)
    with pytest.raises(InputError, match="no such folder"):
        read_bank(tmp_path / "nowhere")


def test_writing_again_replaces_our_skills_and_leaves_hand_written_ones(tmp_path):
    write_bank(saved(tmp_path, OWN), [Skill("Old", "a", "b")])
    write_bank(tmp_path, [Skill("Heat first", "c", "d")])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["heat-first", "heat-first-2"]
    assert (tmp_path / "heat-first/SKILL.md").read_text() == OWN


def test_the_digest_follows_what_is_shown_and_not_the_order():
    a, b = Skill("a", "b", "c"), Skill("d", "e", "f")
    assert digest_of([a, b]) == digest_of([b, a]) != digest_of([a, Skill("d", "e", "g")])
