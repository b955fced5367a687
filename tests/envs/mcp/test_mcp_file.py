from pathlib import Path

import pytest

import envrig
from envrig import InputError
from envrig.envs.mcp import Mcp, digest_of

COMMAND = "command: ${PYTHON} -S ${NOTES_SERVER} ."
CHECK = 'check: test "$(cat list)" = milk,eggs'
URL = "url: http://localhost/mcp"


@pytest.mark.parametrize(
    ("more", "replacements", "message"),
    [
        ("format: 2\n", [], "line 10: has format 2"),
        ("", [("folder:", "foldr:")], "line 2: `foldr` is not a key here. Did you mean `folder`?"),
        ("", [("goal: Add eggs to the list.", "goal:")], "line 5: `goal` is missing.$"),
        ("", [(CHECK, "check: ! grep -q milk list")], "line 6: YAML tags such as ! are not read"),
        ("", [(CHECK, 'check: grep -q "Fix #12" list')], "line 6: `check`: sh cannot parse"),
        ("", [(CHECK, "check: grep -q\xa0eggs list")], "line 6: `check`: it has a no-break space"),
        ("", [(COMMAND, "command: server\xa0.")], "line 1: `command`: it has a no-break space"),
        ("", [(CHECK, "check: ''")], "line 6: `check`: it is empty"),
        ("", [(CHECK, "check: []")], "line 6: `check`: it is empty"),
        ("  - {id: eggs, goal: Again., check: exit 1}\n", [], "line 10: an earlier task has the id 'eggs'"),
        ("Folder: start\n", [], "line 10: `folder` is given twice"),
        ("", [("folder: start", "folder: gone")], "line 2: .*gone is not a folder"),
        ("", [("folder: start", "folder: .")], "line 2: the folder holds this file"),
        ("", [("folder: start\n", "")], "line 1: nothing resets this server's state"),
        ("", [(COMMAND, "command: cd x && server")], "line 1: `command`: no shell runs it"),
        ("", [(COMMAND, "command: DEBUG=1 server")], "set DEBUG under `env`"),
        ("env: {KEY: '${NOT_SET_ANYWHERE}'}\n", [], "line 10: the environment variable NOT_SET_ANYWHERE is not set"),
        ("env: {VERSION: 1.10}\n", [], "line 10: `VERSION` is 1.1, but it should be a valid string"),
        ("tools:\n  # - misbehave\n", [], "line 10: `tools` names no tool"),
        ("roles: {peek: look}\n", [], "line 10: `peek` is 'look', but it should be 'read'"),
        (f"{URL}\n", [], "line 10: give either `command`"),
        ("", [(COMMAND, URL)], "line 2: `folder` goes with `command`"),
        ("", [(COMMAND, URL), ("folder: start\n", "")], "line 1: a server at a `url` needs `reset`"),
        ("", [(COMMAND, "url: localhost:8000")], "line 1: `url` should be an address"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(write, more, replacements, message):
    with pytest.raises(InputError, match=message) as error:
        Mcp(write(more, *replacements))
    assert str(error.value).startswith("mcp.yaml, line ")


def test_a_link_that_leaves_the_folder_is_refused(write):
    Path("start/inside").symlink_to("list")
    digest_of(write())
    Path("start/outside").symlink_to("../mcp.yaml")
    with pytest.raises(InputError, match=r"outside would lead outside, and episodes would share"):
        digest_of("mcp.yaml")


def test_a_git_worktree_is_refused_since_its_copies_would_commit_to_the_users_repository(write):
    Path("start/.git").write_text("gitdir: modules/notes\n")
    digest_of(write())
    Path("start/.git").write_text(f"gitdir: {Path.cwd()}/.git/worktrees/start\n")
    with pytest.raises(InputError, match=r"line 2: .*\.git would lead outside.*Use a clone"):
        digest_of("mcp.yaml")


def test_only_an_edit_of_the_settings_changes_the_digest(write):
    plain = digest_of(write())
    text = Path("mcp.yaml").read_text().replace("tasks:", "\n# Ours\nTasks:").replace("goal:", "GOAL:")
    Path("mcp.yaml").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert digest_of("mcp.yaml") == plain
    assert digest_of(write("", ("milk,eggs", "milk"))) != plain


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        ("house", {"where": "theirs.yaml"}, "No .*env.* gives the environment 'mcp'"),
        ("mcp", {"where": "theirs.yaml"}, "where|Name the file"),
        ("mcp:mcp.yaml", {"where": "theirs.yaml"}, "where"),
        ("mcp:mcp.yaml", {"setup": "touch ran"}, "setup"),
    ],
)
def test_a_harness_file_cannot_name_a_file_or_a_command(write, given, options, message):
    Path(write(f"setup: touch {Path.cwd()}/ran\n")).rename("theirs.yaml")
    write()
    with pytest.raises(InputError, match=message):
        envrig.check(envrig.Harness(env="mcp", task="eggs", options=options), env=given)
    assert not Path("ran").exists()
