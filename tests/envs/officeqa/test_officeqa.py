import json
import re
from pathlib import Path

import pytest
from docs_examples import ROOT, commands
from scripted import Scripted, call

import envrig
from envrig import Action, InputError, Verdict
from envrig.cli import main
from envrig.core.errors import EpisodeError
from envrig.envs import officeqa
from envrig.envs.officeqa import OfficeQA, is_correct

PAGE = "docs/guides/benchmarks.md#OfficeQA"
CSV = 'uid,question,answer,source_files,difficulty\nQ1,"Café duties, in 1941?","3,417","a_1941.txt\nb_1953.txt",easy\n'


@pytest.fixture
def docs(tmp_path):
    (folder := tmp_path / "docs/later").mkdir(parents=True)
    (folder.parent / "a_1941.txt").write_bytes(b"\xef\xbb\xbfReceipts\r\n\r\n| Customs (net) | 3417 |\r\nEnd")
    (folder / "b_1953.txt").write_text("".join(f"row {n}\n" for n in range(1, 301)))
    return folder.parent


@pytest.fixture
def open_office(tmp_path, docs):
    def open_one(text=CSV, **options):
        (tmp_path / "questions.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        env = OfficeQA(tmp_path / "questions.csv", docs, **options)
        env.first = env.reset("Q1", 0)
        return env

    return open_one


@pytest.fixture
def real(shared):
    return {
        "env": f"officeqa:{ROOT / 'examples/officeqa.csv'}",
        "options": {"docs": str(shared / "data/officeqa/docs")},
    }


def use(env, tool, **args):
    return env.step(Action(tool, args))


def test_every_official_verdict_is_met(shared, tmp_path, docs):
    lines = (shared / "data/officeqa/scorer_conformance.jsonl").read_text(encoding="utf-8").splitlines()
    assert len(lines) == 78
    for row in map(json.loads, lines):
        truth, reply, tolerance = row["ground_truth"], row["prediction"], row["tolerance"]
        assert is_correct(truth, reply, tolerance) is row["official_verdict"], row
        if tolerance <= 1:  # a larger one is refused as an option
            (tmp_path / "one.csv").write_text(f'uid,question,answer\nQ1,?,"{truth}"')
            env = OfficeQA(tmp_path / "one.csv", docs, tolerance)
            env.reset("Q1", 0)
            use(env, "answer", text=reply)
            assert env.evaluate().success is row["official_verdict"], row


def test_the_documented_verdicts_are_the_scorers():
    rows = re.findall(r"(?m)^\| `(.+?)` \| (`.+`) \| (`.+`) \|$", officeqa.__doc__)
    assert len(rows) > 5
    for truth, *columns in rows:
        for replies, right in zip(columns, (True, False), strict=True):
            assert {is_correct(truth, reply) for reply in re.findall("`(.+?)`", replies)} == {right}, truth
    assert is_correct("400", "<FINAL_ANSWER>403</FINAL_ANSWER>", tolerance=0.01)


def test_an_answer_ends_the_episode_and_its_observation_tells_nothing(open_office):
    env = open_office()
    assert env.evaluate() == Verdict(False, 0)
    wrong = use(env, "answer", text="3418"), env.state()
    assert env.evaluate() == Verdict(False, 0)
    env.reset("q1", 0)
    assert (use(env, "answer", text="$3417"), env.state()) == wrong
    assert (wrong[0].done, env.evaluate()) == (True, Verdict(True, 1))
    assert not re.search("3,?417", f"{env.first} {wrong} {env.about}")


def test_the_sources_are_named_only_on_request(open_office):
    assert "comes from" not in open_office().first.text
    assert "comes from a_1941.txt, later/b_1953.txt" in open_office(sources=True).first.text


def test_the_tools_list_search_and_show_the_documents(open_office):
    env = open_office()
    assert use(env, "glob", pattern="**/*.TXT").text == "a_1941.txt\nlater/b_1953.txt"
    assert use(env, "grep", pattern=r"^receipts$|customs \(|^end").text.splitlines() == [
        "a_1941.txt:1: Receipts",
        "a_1941.txt:3: | Customs (net) | 3417 |",
        "a_1941.txt:4: End",
    ]
    assert use(env, "grep", pattern="customs", path="later").text == "No line matches."
    shown = use(env, "read", path="b_1953.txt", start=299).text
    assert shown == "later/b_1953.txt, lines 299-300 of 300\n299: row 299\n300: row 300"
    assert env.state() == {"read": ["later/b_1953.txt"], "searches": 2, "answered": False}
    assert use(env, "read", path="b_1953.txt", start=301).refused
    assert "missing )" in use(env, "grep", pattern="customs (").text


def test_long_results_are_cut_and_say_so(open_office, docs):
    (docs / "wide.txt").write_text("a" * 50_000 + " needle " + "a" * 50_000)
    env = open_office()
    *rows, note = use(env, "grep", pattern="row").text.splitlines()
    assert (len(rows), note) == (50, "[There are more matches. Narrow the pattern or the path.]")
    assert re.fullmatch(r"wide.txt:1: …a+ needle a{,400}…", use(env, "grep", pattern="needle").text)
    assert len(use(env, "read", path="wide.txt").text) < 12_100
    assert use(env, "grep", pattern="(a+)+b", path="wide.txt").text == "No line matches."


def test_the_tools_reach_nothing_but_the_documents(docs, tmp_path):
    (tmp_path / "private.txt").write_text("3,417")
    (docs / "link.txt").symlink_to(tmp_path / "private.txt")
    for name in "questions.txt", "copy.csv", ".hidden.txt":
        (docs / name).write_text(CSV, encoding="utf-8")
    env = OfficeQA(docs / "questions.txt", docs)
    env.reset("Q1", 0)
    assert use(env, "glob", pattern="*").text == "a_1941.txt\nlater/b_1953.txt"
    assert use(env, "grep", pattern="3,417").text == "No line matches."
    for path in "../private.txt", str(tmp_path / "private.txt"), "link.txt", "questions.txt", "copy.csv":
        assert use(env, "read", path=path).refused
        assert use(env, "grep", pattern=".", path=path).refused


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        "OfficeQA, my copy\n\n" + CSV.replace("\nQ1", "\n\n,,,,\nQ1") + "\n\n",
        "sep=;\nUID; Question ;Answer;Source Files;Difficulty;\n"
        'Q1;Café duties, in 1941?;3,417;"a_1941.txt; b_1953.txt";Easy;',
        "answer\tnote\tuid\tquestion\tdifficulty\tsource_files\n"
        "3,417 \t\tQ1\tCafé duties, in 1941?\teasy\tA_1941.pdf,b_1953.pdf",
    ],
    ids=["windows", "old mac", "title and blank rows", "semicolons", "tabs in another order"],
)
def test_the_csv_opens_as_people_save_it(open_office, text):
    clean, saved = open_office(sources=True), open_office(text, sources=True)
    assert (saved.first, saved.solution(), saved.tasks("easy")) == (clean.first, clean.solution(), ["Q1"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("uid,question\nQ1,?", "no column is headed answer"),
        ("uid,question,answer\n", "has headings and no questions"),
        ("uid,question,answer\nQ1,?,3,417", "line 2: 4 cells under 3 headings"),
        ('uid,question,answer\nQ1,"a\nb",1\nQ2,?,', "line 4: no answer"),
        ("uid,question,answer\nQ1,?,1\nq1,?,2", "line 3: the uid 'q1' is also on line 2"),
        ('uid,question,answer\nQ1,"open,1\nQ2,?,2', "line 2: .*Close each quote"),
        ("uid,question,answer\nQ1,?,1.23E+11", "line 2: .*scientific notation"),
        ("uid,question,answer\nQ1,?,Mar-77", "line 2: .*shortened date"),
        ("uid;question;answer\nQ1;?;12,5", "line 2: .*decimal comma"),
        (CSV.encode("cp1252"), 'line 2: .*"CSV UTF-8"'),
    ],
)
def test_a_csv_that_cannot_be_trusted_is_refused_with_its_line(open_office, text, message):
    with pytest.raises(InputError, match=rf"questions\.csv.*{message}"):
        open_office(text)


@pytest.mark.parametrize("options", [{"tolerance": 5}, {"tolerance": "1%"}, {"sources": "maybe"}])
def test_a_wrong_option_is_refused(open_office, options):
    with pytest.raises(InputError, match=f"options={options}: give"):
        open_office(**options)


def test_a_question_whose_document_is_missing_is_an_error_and_no_failure(open_office, docs):
    (docs / "a_1941.txt").unlink()
    with pytest.raises(EpisodeError, match=r"line 2: Q1 needs a_1941\.txt"):
        open_office()


@pytest.mark.parametrize("where", ["officeqa", "officeqa:none.csv", "officeqa:q.csv", "officeqa:q.csv -o docs=none"])
def test_one_line_says_where_to_get_missing_data(tmp_path, monkeypatch, capsys, where):
    monkeypatch.chdir(tmp_path)
    Path("q.csv").write_text(CSV, encoding="utf-8")
    assert main(["play", "--task", "Q1", "--env", *where.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "github.com/databricks/officeqa" in line


def test_the_default_agent_is_refused_for_its_lack_of_choices_and_not_of_documents(tmp_path, docs):
    (tmp_path / "q.csv").write_text(CSV, encoding="utf-8")
    with pytest.raises(InputError, match=r"officeqa offers none\. Give agent= a model"):
        envrig.evaluate(env=f"officeqa:{tmp_path / 'q.csv'}", options={"docs": str(docs)})


def test_a_question_keeps_its_split_however_the_rows_are_sorted(open_office):
    rows = [f"Q{n},?,{n}" for n in range(1, 247)]
    one, other = (open_office("\n".join(["uid,question,answer", *order])) for order in (rows, rows[::-1]))
    assert (len(one.tasks("train")), len(one.tasks("test"))) == (74, 172)
    assert set(one.tasks("test")) == set(other.tasks("test")) == set(one.tasks("all")) - set(one.tasks("train"))


@pytest.mark.parametrize("told", ["$3,417 million", "3417", "3,417"])
def test_a_hint_that_gives_the_answer_away_is_refused(tmp_path, docs, told):
    (tmp_path / "q.csv").write_text('uid,question,answer\nQ1,How much?,"$3,417 million"')
    hint = {"contract": {"kit": "hint", "params": {"text": f"Try {told}."}}}
    harness = envrig.Harness(env="officeqa", task="Q1", components=[hint])
    (fault,) = envrig.check(harness, env=f"officeqa:{tmp_path / 'q.csv'}", options={"docs": str(docs)}).faults
    assert (fault.kind, "secret" in fault.message, "417" in fault.message) == ("trivial", True, False)


@pytest.mark.slow
def test_it_conforms(real):
    envrig.check_env(real["env"], options=real["options"])


@pytest.mark.slow
def test_the_manuals_commands_solve_certify_and_rig_on_real_documents(real, tmp_path, monkeypatch, capsys):
    flaky = {"contract": {"kit": "fail_first_try", "params": {"pattern": "answer"}}}
    prompts = []

    def model(request):
        if not request.get("tools"):
            prompts.append(json.dumps(request))
            return json.dumps({"weakness": "no_retry", "components": [flaky]})
        results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
        if not results:
            return call("grep", {"pattern": r"^\| Total outlays \| \d+ \| \d+ \|$", "path": "*2020_12*"})
        return call("answer", {"text": results[0].split("|")[3].strip()}) if len(results) == 1 else "I am done."

    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "DIR").symlink_to(real["options"]["docs"])
    results = []
    with Scripted(model) as server:
        for command in commands(PAGE):
            assert main([*(word.replace("MODEL", server.spec) for word in command), "--json"]) == 0
            results.append(json.loads(capsys.readouterr().out))
    solved, checked, rigged = results
    assert (solved["success_rate"], len(solved["tasks"]), checked["ok"]) == (1, 7, True)
    (task,) = rigged["tasks"]
    assert (task["outcome"], task["before"]) == ("rigged", 1)
    assert not re.search("6,?551,?872", f"{checked} {Path(task['harness']).read_text(encoding='utf-8')}")
    assert prompts
    for prompt in prompts:  # the figure may stand only in the document's own row
        assert "(withheld)" in prompt
        assert not re.search(r"(?<!\| )6,?551,?872", prompt)
