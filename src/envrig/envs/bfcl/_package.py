"""Finds and imports the `bfcl_eval` package, which holds BFCL's tasks, its tools and its checker."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from envrig.core.args import arg
from envrig.core.errors import InputError

VERSION = "2026.3.23"
INSTALL = f"pip install mpmath && pip install --no-deps bfcl-eval=={VERSION}"
_NAME = "bfcl_eval"


def find_package(where: Path | None) -> Path:
    """The package's folder. `where` is that folder or its parent, and None means the installed package."""
    if importlib.util.find_spec("mpmath") is None or (where is None and importlib.util.find_spec(_NAME) is None):
        raise InputError(f"bfcl needs BFCL's package, but not its heavy dependencies. Run: {INSTALL}")
    if where is None:
        return Path(importlib.import_module(_NAME).__path__[0]).resolve()
    found = [folder.resolve() for folder in (where / _NAME, where) if (folder / "eval_checker").is_dir()]
    if not found:
        raise InputError(
            f"{arg('env', 'bfcl:' + str(where))}: it holds no folder {_NAME}. Unzip the bfcl-eval {VERSION} wheel "
            "there."
        )
    if _NAME not in sys.modules:
        # Adding its parent to sys.path would make everything else there importable too.
        spec = importlib.util.spec_from_loader(_NAME, loader=None, is_package=True)
        assert spec is not None
        spec.submodule_search_locations = [str(found[0])]
        sys.modules[_NAME] = importlib.util.module_from_spec(spec)
    if (loaded := Path(sys.modules[_NAME].__path__[0]).resolve()) != found[0]:
        raise InputError(
            f"{arg('env', 'bfcl:' + str(where))}: this process has already imported {_NAME} from {loaded}. Use one "
            "copy."
        )
    return found[0]


def module(name: str) -> ModuleType:
    """A module of the package that `find_package` found."""
    try:
        return importlib.import_module(f"{_NAME}.{name}")
    except ImportError as error:
        raise InputError(f"bfcl is written for bfcl-eval {VERSION}, and here: {error}. Run: {INSTALL}") from None
