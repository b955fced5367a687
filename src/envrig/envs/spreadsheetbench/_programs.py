"""Where Python and LibreOffice are, and workspaces that have them."""

import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from envrig.core.errors import InputError
from envrig.sandbox.workspace import Limits, Python, Workspace

_VARIABLES = {"PYTHONHASHSEED": "0", "PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": "1", "PYTHONPATH": "/sandbox"}


@dataclass(frozen=True, slots=True)
class Programs:
    """`python` and `office` are shell words."""

    python: str
    office: str
    folders: tuple[Path, ...]
    data: Path
    engine: str
    image: str | None

    def workspace(self, limits: Limits) -> Workspace:
        return Workspace(
            read_only=self.folders,
            private=[self.data],
            variables=_VARIABLES,
            limits=limits,
            engine=self.engine,
            image=self.image,
        )


def find_programs(data: Path, engine: str, image: str | None) -> Programs:
    """An image's own, or else this machine's."""
    if image:
        return Programs("python3", "soffice", (), data, engine, image)
    if not (found := shutil.which("soffice") or shutil.which("libreoffice")):
        raise InputError(
            "spreadsheetbench recalculates formulas with LibreOffice, and soffice is not on the PATH. "
            "Install it: sudo apt install libreoffice-calc (or see https://www.libreoffice.org/download)."
        )
    python, office = Python.own(), Path(found).resolve()
    apart = (office.parents[1],) if office.parent.name == "program" and not office.is_relative_to("/usr") else ()
    words = shlex.quote(str(python.executable)), shlex.quote(str(office))
    return Programs(*words, (*python.folders, *apart), data, engine, None)
