"""Where an instance runs, in its official image or as its recipe builds it, and how its tests are started."""

import shlex
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from envrig.core.args import env_arg
from envrig.core.errors import InputError
from envrig.envs.swebench._build import VENV, built_source, built_venv, find_python
from envrig.envs.swebench._git import FORGET_HISTORY, GIT_VARIABLES, apply_published, files_of
from envrig.envs.swebench._rows import Recipe, Row
from envrig.sandbox.workspace import Limits, Python, Workspace

TESTBED = "/testbed"
START, END = ": '>>>>> Start Test Output'", ": '>>>>> End Test Output'"
_SYSTEM = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_VARIABLES = {**GIT_VARIABLES, "PAGER": "cat", "PYTHONHASHSEED": "0", "PIP_NO_INDEX": "1", "LANG": "C.UTF-8"}
_RUNNERS = {
    "django/django": "python tests/runtests.py --verbosity 2 --settings=test_sqlite --parallel 1",
    "sympy/sympy": "PYTHONWARNINGS=ignore::UserWarning,ignore::SyntaxWarning python bin/test -C --verbose",
}
_PYTEST = "python -m pytest -rA"


@dataclass(frozen=True, slots=True)
class Testbed:
    """`private` is where the rows are."""

    row: Row
    recipe: Recipe | None
    engine: str
    limits: Limits
    test_seconds: float
    private: tuple[Path, ...]

    def workspace(self, *, for_agent: bool) -> Workspace:
        if self.recipe is None:
            return self._in_image(FORGET_HISTORY if for_agent else "")
        Workspace(engine=self.engine)  # refuses before anything is fetched
        folders, packages = _interpreter(self.recipe.python)
        return Workspace(
            workdir=TESTBED,
            prepared=built_source(self.recipe),
            read_only={VENV: built_venv(self.recipe), **{str(folder): folder for folder in folders}},
            private=[*self.private, *packages],
            variables={**_VARIABLES, "PATH": f"{VENV}/bin:{_SYSTEM}", "PYTHONPATH": f"{TESTBED}/src:{TESTBED}"},
            limits=self.limits,
            engine=self.engine,
        )

    def _in_image(self, setup: str) -> Workspace:
        name = self.row.instance_id.lower().replace("__", "_1776_")
        image = self.row.image or f"swebench/sweb.eval.x86_64.{name}:latest"
        try:
            return Workspace(
                workdir=TESTBED,
                image=f"docker.io/{image}" if image.startswith("swebench/") else image,  # Podman assumes no registry
                setup=setup,
                variables={**_VARIABLES, "PATH": f"/opt/miniconda3/envs/testbed/bin:/opt/miniconda3/bin:{_SYSTEM}"},
                limits=self.limits,
                engine=self.engine,
            )
        except InputError as error:
            raise InputError(
                f"{error} Or give {self.row.instance_id} a recipe, with {env_arg('recipes', 'FILE')}."
            ) from None

    def runner(self) -> str:
        """How the repository's tests are run, without saying which of them matter."""
        return _RUNNERS.get(self.row.repo, _PYTEST)

    def test_command(self) -> str:
        if self.recipe:
            return self.recipe.test_command
        row, runner = self.row, self.runner()
        files = [path for path in files_of(row.test_patch) if path.endswith(".py")]
        if row.repo == "django/django":
            files = [path.removeprefix("tests/").removesuffix(".py").replace("/", ".") for path in files]
            runner = runner.partition(" --settings")[0] if row.version == "1.9" else runner
        elif row.repo == "astropy/astropy" and row.version[:2] in ("0.", "1."):
            runner += " -vv -o console_output_style=classic --tb=no"
        elif row.repo == "sphinx-doc/sphinx":
            runner = "tox --current-env -epy39 -v --"
        return f"{runner} {shlex.join(files)}"

    def eval_script(self) -> str:
        """The row's own, or one of the same form."""
        if self.row.eval_script and not self.recipe:
            return self.row.eval_script
        lines = ["#!/bin/bash", "set -uxo pipefail"]
        if not self.recipe:
            lines += ["set +u; source /opt/miniconda3/bin/activate testbed"]
            if self.row.repo == "psf/requests":  # the images install these as copies, and the others in place
                lines += ["python -m pip install --no-deps --no-build-isolation ."]
            elif self.row.repo == "django/django" and self.row.version[:2] in ("1.", "2."):
                lines += ["python setup.py install"]
        lines += [apply_published(self.row.test_patch), "[ $? = 0 ] || exit"]
        return "\n".join([*lines, START, self.test_command(), END, ""])


@cache
def _interpreter(version: str) -> tuple[tuple[Path, ...], list[Path]]:
    """Its folders, and the packages installed on this machine, where a later release of the repository may lie."""
    folders = Python.at(find_python(version)).folders
    libraries = [*folders, *map(Path, ("/usr/lib", "/usr/lib64", "/usr/local/lib", "/usr/local/lib64"))]
    return folders, [packages for library in libraries for packages in library.glob("python*/*-packages")]
