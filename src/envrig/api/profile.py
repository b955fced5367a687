"""The settings by which a user tells the diagnosis about tools' roles, rules and further weaknesses."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from pydantic import SkipValidation

from envrig.api.keywords import Option, Settings
from envrig.api.settings import NameOr, Several, listed
from envrig.diagnosis import Detector, EnvProfile
from envrig.diagnosis.profile import roles_from, rules_from
from envrig.diagnosis.rules_file import load_rules
from envrig.runtime.resolve import resolve


class ProfileSettings(Settings):
    TITLE = "diagnosis"
    roles: Annotated[
        Mapping[str, Any], Option("a tool's role: read, write, check, finish or speak", "--role", metavar="TOOL=ROLE")
    ] = {}
    rules: Annotated[SkipValidation[Any], Option("a file of rules and roles, or in Python a list", metavar="FILE")] = (
        None
    )
    detectors: Annotated[
        Several[NameOr[Detector | type[Detector]]],
        Option("a detector of your own", "--detector", metavar="py:FILE:NAME"),
    ] = ()

    def profile(self) -> EnvProfile:
        if isinstance(self.rules, str | PathLike):
            profile = load_rules(Path(self.rules))
        else:
            profile = EnvProfile(rules=rules_from(listed(self.rules), "rules"))
        detectors = tuple(resolve(detector, Detector, "detectors") for detector in listed(self.detectors))
        return replace(profile, roles={**profile.roles, **roles_from(self.roles)}, detectors=detectors)
