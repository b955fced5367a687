import re

from envrig import Action


def use(env, tool, **args):
    return env.step(Action(tool, args))


def bid(seen, name):
    """The id of the element of that name in an observation."""
    return re.search(rf"\[(\w+)\] \w+ '{re.escape(name)}'", seen.text)[1]
