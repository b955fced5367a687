"""The built-in environments by name, each as `MODULE:NAME`, so that none is imported before it is asked for."""

BUILT_IN = {
    "house": "envrig.envs.house:House",
    "toy24": "envrig.envs.toy24:Toy24",
    "alfworld": "envrig.envs.alfworld:open_alfworld",
    "swebench": "envrig.envs.swebench:SweBench",
    "spreadsheetbench": "envrig.envs.spreadsheetbench:SpreadsheetBench",
    "officeqa": "envrig.envs.officeqa:OfficeQA",
    "webshop": "envrig.envs.webshop:WebShop",
    "bfcl": "envrig.envs.bfcl:Bfcl",
    "browsergym": "envrig.envs.browser:BrowserGym",
    "webarena": "envrig.envs.browser:WebArena",
    "gym": "envrig.envs.gym:open_gym",
    "openenv": "envrig.envs.openenv:OpenEnv",
    "authored": "envrig.duels.pool:open_authored",
}
ENTRY_POINTS = "envrig.envs"
