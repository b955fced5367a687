"""The built-in environments by name. Each is given as `MODULE:NAME`, so that none is imported before it is needed."""

from envrig.core.env import Env
from envrig.system.imports import load_object

DEFAULT = "house"
BUILT_IN = {
    "house": "envrig.envs.house:House",
    "toy24": "envrig.envs.toy24:Toy24",
    "alfworld": "envrig.envs.alfworld:open_alfworld",
    "swebench": "envrig.envs.swebench:SweBench",
    "harbor": "envrig.envs.harbor:Harbor",
    "spreadsheetbench": "envrig.envs.spreadsheetbench:SpreadsheetBench",
    "officeqa": "envrig.envs.officeqa:OfficeQA",
    "webshop": "envrig.envs.webshop:WebShop",
    "bfcl": "envrig.envs.bfcl:Bfcl",
    "browsergym": "envrig.envs.browser:BrowserGym",
    "webarena": "envrig.envs.browser:WebArena",
    "gym": "envrig.envs.gym:open_gym",
    "openenv": "envrig.envs.openenv:OpenEnv",
    "mcp": "envrig.envs.mcp:Mcp",
    "authored": "envrig.duels.pool:open_authored",
}
ENTRY_POINTS = "envrig.envs"

CHOICES_OPTIONS = {"authored": {"choices": True}}
"""Options that make an environment offer choices, which it otherwise withholds since they show much of a solution."""
DIGESTS = {
    "authored": "envrig.duels.pool:digest_of",
    "harbor": "envrig.envs.harbor._tasks:digest_of",
    "mcp": "envrig.envs.mcp:digest_of",
}
"""For environments whose files the user may edit: a function from the `WHERE` of `NAME:WHERE` to a digest of them."""
_CLASSES = {
    **{name: BUILT_IN[name] for name in ("house", "toy24", "bfcl")},
    "alfworld": "envrig.envs.alfworld._folder:Alfworld",
    "authored": "envrig.envs.authored.env:Authored",
}


def declaring_class(name: str) -> type[Env] | None:
    """Return the class of a built-in environment whose declarations can be read without making an instance."""
    return load_object(_CLASSES[name]) if name in _CLASSES else None
