"""A tournament's matrix, ratings and audits."""

from dataclasses import replace

from envrig.duels.record import POOL
from envrig.duels.result import duel_result
from envrig.report.run import Json, Run

_MOST_ENVIRONMENTS = 300


def duel_section(run: Run) -> Json:
    """The page's data for a tournament. `cells` gives each episode's environment and solver."""
    result = duel_result(run.store)
    if len(result.environments) > _MOST_ENVIRONMENTS:
        run.left_out.append(f"The first {_MOST_ENVIRONMENTS} of {len(result.environments):,} environments are listed.")
    progress = [result.episodes, result.episodes + result.missing, "episodes"]
    if result.unwritten:
        progress = [len(result.environments), len(result.environments) + result.unwritten, "environments"]
    return {
        "progress": progress,
        "duel": replace(result, plays=(), environments=result.environments[:_MOST_ENVIRONMENTS]),
        "error_ranges": result.error_ranges,
        "pool": POOL,
        "cells": {
            play.episode: {
                "task": play.environment,
                "solver": play.solver,
                "cell": f"{play.solver}, seed {play.seed}" + ", hinted" * play.hinted + ", revised" * play.revised,
            }
            for play in result.plays
        },
        "tasks": [],
        "harnesses": [],
        "kept": list(run.harnesses),
    }
