"""WebShop as a text game, over the benchmark's own products and goals.

The folder holds the products (`items_shuffle*.json`, or the search engine's `*documents.jsonl`), `items_ins_v2*.json`
and optionally `items_human_ins.json`. If it has both catalogues, name the file. Each process holds the catalogue in
memory. The task's seed draws the prices. Reviews are always empty, and `solution()` is secret.

The score is kind * (attributes met + options met + price met) / (attributes + options + 1). Attributes and options
match by thefuzz's `token_set_ratio` over 85, and `kind` is 0, 0.1, 0.5 or 1 by the title's nouns and the categories.
With `match=pairs`, the reference purchase wins 480 of the 500 test goals.
"""

from envrig.envs.webshop._env import WebShop

__all__ = ["WebShop"]
