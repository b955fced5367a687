"""WebShop as a text game, over the benchmark's own products and goals."""

from envrig.envs.webshop._env import WebShop

__all__ = ["WebShop"]
