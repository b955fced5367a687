"""The Parquet files that verl reads its rows from."""

from pathlib import Path
from typing import Annotated, Any

import pyarrow
import pyarrow.parquet
from pydantic import Field

from envrig.api.environments import bare_tasks, open_envs
from envrig.api.keywords import Option, takes
from envrig.api.settings import Count, PathArg, Several, TaskSettings

HELD_OUT = "envrig_held_out"
"""The key of a row's `extra_info` that holds a held-out task, as the JSON of a harness. It is empty in training."""


class DatasetSettings(TaskSettings):
    folder: Annotated[PathArg, Option("where train.parquet and val.parquet are written")] = Field(kw_only=False)
    split: Annotated[Several[str], Option("the held-out split, for val.parquet")] = Field()
    groups: Annotated[Count, Option("the rows of train.parquet, and so the groups of one epoch")] = 4096


@takes(DatasetSettings)
def write_datasets(settings: DatasetSettings) -> None:
    """Write verl's two datasets. A training row names no task, since the curriculum draws one for each group."""
    with open_envs(settings) as envs:
        held_out = [bare.model_dump_json() for bare in bare_tasks(envs, envs.main, settings)]
    Path(settings.folder).mkdir(parents=True, exist_ok=True)
    for name, tasks in ("train", [""] * settings.groups), ("val", held_out):
        table = pyarrow.Table.from_pylist([_row(index, task) for index, task in enumerate(tasks)])
        pyarrow.parquet.write_table(table, Path(settings.folder, f"{name}.parquet"))


def _row(index: int, held_out: str) -> dict[str, Any]:
    """The model never sees `prompt`, but verl needs one."""
    return {
        "prompt": [{"role": "user", "content": f"Row {index}"}],
        "agent_name": "envrig",
        "data_source": "envrig",
        "reward_model": {"style": "rule", "ground_truth": ""},
        "extra_info": {"index": index, HELD_OUT: held_out},
    }
