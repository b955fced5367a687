import csv
import json
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from duels.players import (
    GOLD,
    JAMMED,
    NOT_PYTHON,
    SILVER,
    asked,
    asked_for,
    league,
    model,
    never,
    specs,
    with_hint,
    without_hint,
)
from scripted import Scripted, call, error

import envrig
from envrig import InputError, RunStopped
from envrig.cli import main
from envrig.runtime.pool import EnvPool

SMALL = {"count": 1, "seeds": 1, "rounds": 1}
MODELS = {
    "able": model(),
    "needy": model(JAMMED, repair=GOLD, countermove=JAMMED, wins=with_hint, judges=False),
    "fussy": model(NOT_PYTHON, wins=without_hint),
}


def cells(result):
    return {(cell.author.partition("@")[0], cell.solver.partition("@")[0]): cell for cell in result.matrix}


def authors(result):
    return {author.name.partition("@")[0]: author for author in result.authors}


def requests(server, kind):
    return [body for body in server.requests if asked_for(body) == kind]


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def pool(tmp_path):
    (folder := tmp_path / "pool").mkdir()
    (folder / "gold.py").write_text(GOLD)
    return folder


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    with Scripted(league(**MODELS)) as server:
        options = {**SMALL, "seeds": 2, "out": tmp_path_factory.mktemp("duel")}
        return envrig.duel(model=specs(server, *MODELS), **options), server


@pytest.mark.slow
def test_the_matrix_has_solve_rate_difficulty_and_hint_lift(played):
    row = {solver: cell for (author, solver), cell in cells(played[0]).items() if author == "able"}
    figures = {s: (c.episodes, c.solve_rate, c.difficulty, c.rescued, c.harmed, c.hint_lift) for s, c in row.items()}
    assert figures == {"able": (2, 1, 0, 0, 0, 0), "needy": (2, 0, 1, 2, 0, 1), "fussy": (2, 1, 0, 0, 2, -1)}
    assert [solver for solver, cell in row.items() if cell.self_play] == ["able"]
    assert (played[0].episodes, played[0].missing, played[0].errors) == (2 * 3 * 2 * 2, 0, 0)


def test_an_invalid_environment_earns_no_difficulty_and_costs_no_solver(played):
    result, by_name = played[0], authors(played[0])
    validity = {n: (a.valid_first_try, a.valid_after_repair, a.first_try_faults) for n, a in by_name.items()}
    assert validity == {"able": (1, 1, {}), "needy": (0, 1, {"unsolvable": 1}), "fussy": (0, 0, {"invalid": 1})}
    assert {name: author.earned_difficulty for name, author in by_name.items()} == {"able": 0.5, "needy": 0, "fussy": 0}
    assert (cells(result)["fussy", "able"].episodes, cells(result)["fussy", "able"].difficulty) == (0, None)
    assert result.solvers["able@server"].solve_rate == 1
    assert [rating.name for rating in result.ratings.authors] == ["able@server", "needy@server"]
    assert result.ratings.solvers[-1].name == "needy@server"


def test_a_solver_sees_no_code_tests_or_state_and_the_hint_only_when_it_is_due(played):
    turns = [json.dumps(body) for body in requests(played[1], "play")]
    assert not [turn for turn in turns if re.search("def |assert|only_the_right|a-private-value|opened", turn)]
    openings = [body["messages"][1]["content"] for body in requests(played[1], "play") if len(body["messages"]) == 2]
    assert Counter("Read the sign first." in opening for opening in openings) == {False: 12, True: 12}


def test_all_solvers_meet_the_same_worlds_and_sampling_seeds_with_and_without_the_hint(played):
    firsts = Counter(body["seed"] for body in requests(played[1], "play") if len(body["messages"]) == 2)
    assert list(firsts.values()) == [3 * 2] * 4
    signs = {(b["seed"], b["messages"][-1]["content"]) for b in requests(played[1], "play") if len(b["messages"]) == 4}
    assert (len(signs), len({sign for _, sign in signs})) == (4, 2)


def test_misjudging_is_counted_against_the_tests_verdict(played):
    able, needy = (authors(played[0])[name].judging for name in ("able", "needy"))
    assert (able.judged, able.false_passes, able.false_fails, able.misjudgement_rate) == (6, 2, 0, 2 / 6)
    assert (needy.judged, needy.false_passes, needy.false_fails, needy.misjudgement_rate) == (6, 0, 4, 4 / 6)
    assert not [b for b in requests(played[1], "judge") if re.search(r"\b(won|lost)\b", b["messages"][0]["content"])]


def test_a_refused_countermove_leaves_the_first_version(played):
    outcomes = [(e.countermove_outcome, e.standing.source) for e in played[0].environments]
    assert outcomes == [("unchanged", GOLD), ("refused", GOLD), (None, NOT_PYTHON)]
    assert played[0].environments[1].countermove.faults[0].kind == "unsolvable"


def test_the_folder_holds_the_result_as_json_and_csv(played):
    result, folder = played[0], Path(played[0].run)
    stored = json.loads((folder / "result.json").read_text())
    assert (stored["format"], len(stored["matrix"])) == (1, 9)
    assert [row["hint_lift"] for row in rows(folder / "matrix.csv")] == ["0.0", "1.0", "-1.0"] * 2 + [""] * 3
    assert [row["first_try_faults"] for row in rows(folder / "authors.csv")] == ["", "unsolvable:1", "invalid:1"]
    best = result.ratings.solvers[0]
    (row,) = (row for row in rows(folder / "solvers.csv") if row["solver"] == best.name)
    assert (float(row["rating_interval_low"]), float(row["rating_interval_high"])) == best.interval
    assert [path.read_text() for path in (folder / "environments").glob("*.py")] == [GOLD, GOLD]


@pytest.mark.slow
def test_a_countermove_is_made_once_from_traces_and_played_afresh(tmp_path):
    def only_gold(goal, _hinted):
        return "gold" in goal

    with Scripted(league(sly=model(countermove=SILVER), plain=model(wins=only_gold))) as server:
        sly, plain = specs(server, "sly", "plain")
        for _ in range(2):
            result = envrig.duel(model=sly, solver=plain, **{**SMALL, "count": 2}, out=tmp_path)
    (request,) = (body["messages"][-1]["content"] for body in requests(server, "countermove"))
    assert "they won 1 of 1" in request
    assert re.search(r'open\(door="door-\d+"\) -> "200 open"', request)
    moved, kept = result.environments
    assert (moved.countermove_outcome, moved.before_countermove.difficulty, moved.rivals.difficulty) == (
        "accepted",
        0,
        1,
    )
    assert (kept.countermove, cells(result)["sly", "plain"].difficulty) == (None, 0.5)
    assert list(authors(result)) == ["sly"]


@pytest.mark.slow
def test_a_model_added_later_plays_only_the_missing_cells(played, tmp_path):
    options = {**SMALL, "seeds": 2, "out": tmp_path}
    with Scripted(league(**MODELS)) as server:
        envrig.duel(model=specs(server, "able", "fussy"), **options)
    with Scripted(league(**MODELS)) as later:
        result = envrig.duel(model=specs(later, *MODELS), **options)
    openings = Counter(body["model"] for body in requests(later, "play") if len(body["messages"]) == 2)
    assert openings == {"able": 4, "fussy": 4, "needy": 8}
    assert {body["model"] for body in requests(later, "write") + requests(later, "countermove")} == {"needy"}
    assert (cells(result), result.ratings) == (cells(played[0]), played[0].ratings)


@pytest.mark.slow
def test_a_newcomer_alone_keeps_its_countermove_until_rivals_have_played(tmp_path):
    with Scripted(league(**MODELS)) as server:
        envrig.duel(model=specs(server, "able"), **SMALL, out=tmp_path)
        result = envrig.duel(model=specs(server, "needy"), **SMALL, out=tmp_path)
    assert (result.missing, asked(server)["needy", "countermove"]) == (2, 0)
    assert "stay empty: able@server" in result.warnings[0]


@pytest.mark.slow
def test_a_run_that_is_stopped_again_and_again_ends_the_same_and_pays_once(played, tmp_path):
    with Scripted(league(**MODELS)) as server:
        options = {"model": specs(server, *MODELS), **SMALL, "seeds": 2, "out": tmp_path}
        for tokens in (2000, 12_000, 20_000):
            with pytest.raises(RunStopped) as stop:
                envrig.duel(**options, max_tokens=tokens)
            assert json.loads((tmp_path / "result.json").read_text())["episodes"] == stop.value.result.episodes
        result = envrig.duel(**options)
    assert asked(server) == asked(played[1])
    assert replace(result, run=None, spending=()) == replace(played[0], run=None, spending=())


@pytest.mark.slow
def test_an_outage_is_in_no_rate_and_is_played_again(tmp_path, capsys):
    down = {"fussy"}

    def script(body):
        return error(500) if body["model"] in down else league(**MODELS)(body)

    with Scripted(script) as server:
        args = ["duel", "run", *specs(server, "able", "fussy"), "--count=1", "--seeds=1", f"--out={tmp_path}", "--json"]
        assert main([*args, "--model-option", "max_retries=0"]) == 1
        broken = json.loads(capsys.readouterr().out)
        assert not requests(server, "countermove")
        down.clear()
        assert main(args) == 0
    mended = json.loads(capsys.readouterr().out)
    assert [broken[key] for key in ("errors", "missing", "unwritten")] == [3, 2, 1]
    assert (broken["solvers"]["fussy@server"]["solve_rate"], broken["authors"][1]["first_try_faults"]) == (None, {})
    assert (mended["errors"], mended["missing"], mended["solvers"]["fussy@server"]["solve_rate"]) == (0, 0, 1)


@pytest.mark.slow
def test_an_author_whose_valid_environment_met_no_rival_has_no_earned_difficulty_yet():
    def script(body):
        return model(NOT_PYTHON if "number 2" in body["messages"][-1]["content"] else GOLD)(body)

    with Scripted(script) as server:
        (author,) = envrig.duel(model=server.spec, count=2, seeds=1, rounds=0, countermoves=0, judgements=0).authors
    assert (author.environments, author.valid_after_repair, author.earned_difficulty) == (2, 1, None)


def test_an_episode_that_is_over_holds_no_sandbox(pool, monkeypatch):
    held, take_back = [], EnvPool._release

    def noted(envs, key, env):
        take_back(envs, key, env)
        held.append(env._env._world)

    monkeypatch.setattr(EnvPool, "_release", noted)
    assert envrig.duel(solver="reference", pool=pool, seeds=1).episodes == 2
    assert set(held) == {None}


@pytest.mark.slow
def test_a_crash_that_the_audit_missed_costs_no_solver_and_stops_nothing(pool, tmp_path):
    rare = "    assert sum(map(ord, door)) != 5000\n    if door not in"
    (pool / "gold.py").write_text(GOLD.replace("    if door not in", rare))
    with Scripted(lambda _: call("open", {"door": "d" * 50})) as server:
        options = {"solver": [server.spec, "reference"], "pool": pool, "seeds": 13, "out": tmp_path / "run"}
        result = envrig.duel(**options)
        envrig.duel(**options)
    assert (result.crashes, result.errors, result.missing, len(server.requests)) == (26, 0, 0, 26)
    assert [own.solve_rate for own in result.solvers.values()] == [None, 1]


@pytest.mark.slow
def test_text_stays_text_in_every_output(pool, tmp_path, capsys):
    goal = r" =SUM(1,2)\n[bold]\x1b[2J\"é\", see http://localhost/help. Open"
    (pool / "gold.py").rename(odd := pool / "+odd one.py")
    odd.write_text(GOLD.replace('"Open the door that', f'"{goal} the door that'), encoding="utf-8")
    with Scripted(model(wins=never), name="=cmd[red]") as server:
        args = ["duel", "run", "--solver", server.spec, "--pool", str(pool), "--seeds=1", f"--out={tmp_path / 'run'}"]
        assert main(args) == 0
        assert "=cmd[red]@server" in capsys.readouterr().out
        assert main([*args, "--csv"]) == 0
    assert capsys.readouterr().out == (tmp_path / "run/matrix.csv").read_text()
    (row,) = rows(tmp_path / "run/environments.csv")
    assert (row["name"], row["goal"][:30]) == ("'+odd one", '\'=SUM(1,2) [bold] [2J"é", see ')
    assert rows(tmp_path / "run/solvers.csv")[0]["solver"] == "'=cmd[red]@server"


def test_the_pool_is_audited_and_may_grow_but_not_change(pool, tmp_path):
    async def quitter(session):
        pass

    options = {"solver": ["reference", quitter], "pool": pool, "seeds": 1, "out": tmp_path / "run"}
    envrig.duel(**options)
    (pool / "jammed.py").write_text(JAMMED)
    (pool / "gold.py").write_bytes(GOLD.replace("\n", "\r\n").encode("utf-8-sig"))
    result = envrig.duel(**options)
    assert [(own.episodes, own.solve_rate) for own in result.solvers.values()] == [(1, 1), (1, 0)]
    assert "refused jammed of the pool" in result.warnings[0]
    (pool / "gold.py").write_text(SILVER)
    with pytest.raises(InputError, match="gold has changed"):
        envrig.duel(**options)


@pytest.mark.slow
def test_author_options_reach_the_writing_alone_and_bind_later_models(tmp_path):
    options = {**SMALL, "model_options": {"max_tokens": 50}, "out": tmp_path}
    with Scripted(model()) as server:
        envrig.duel(model=server.spec, author_options={"max_tokens": 900}, **options)
        with pytest.raises(InputError, match="author_options: was"):
            envrig.duel(model=server.spec, **options)
        with pytest.raises(InputError, match="seeds: was 1, now 2"):
            envrig.duel(model=server.spec, **{**options, "seeds": 2})
    limits = {asked_for(body): body["max_tokens"] for body in server.requests}
    assert limits == {"write": 900, "countermove": 900, "play": 50, "judge": 50}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs players"),
        ({"solver": "reference"}, "nothing to play"),
        ({"solver": "learner", "pool": "sound"}, "picks among choices"),
        ({"solver": "reference", "pool": "nowhere.py"}, "nowhere.py"),
        ({"solver": "reference", "seeds": 49}, "seeds=49: it should be less than or equal to 48"),
        ({"model": "gpt"}, "model='gpt': no such agent"),
    ],
)
def test_bad_options_are_refused(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        envrig.duel(**options, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_two_models_of_one_name_are_refused():
    with Scripted([]) as one, Scripted([]) as other, pytest.raises(InputError, match="Two players have the name"):
        envrig.duel(model=[one.spec, other.spec])
