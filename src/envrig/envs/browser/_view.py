"""Renders a page as text with BrowserGym's accessibility tree, and lists the actions that it offers."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from envrig.core.types import Action
from envrig.envs.browser._tabs import Tabs

_TRIES = 3
_LONGEST = 100_000
_NOISE = ("LineBreak", "InlineTextBox")  # a new Chromium repeats every text line by line
_TYPED = {"textbox", "searchbox", "spinbutton"}
_PRESSED = {"button", "link", "checkbox", "radio", "tab", "menuitem", "treeitem", "switch"}


@dataclass(frozen=True, slots=True)
class Element:
    bid: str
    role: str
    name: str
    clickable: bool
    options: tuple[str, ...]
    """Those of a list to select from."""


@dataclass(frozen=True, slots=True)
class View:
    text: str = ""
    url: str = ""
    tabs: tuple[str, ...] = ()
    elements: tuple[Element, ...] = ()
    """What can be clicked, filled or selected from."""

    def choices(self, goal: str) -> Iterator[Action]:
        """Each click and selection, and each field filled with each text that the goal quotes."""
        for element in self.elements:
            if element.options:
                yield from (Action("select_option", {"bid": element.bid, "options": o}) for o in element.options)
            elif element.role in _TYPED and (quoted := dict.fromkeys(re.findall(r'"([^"]+)"', goal))):
                yield from (Action("fill", {"bid": element.bid, "value": value}) for value in quoted)
            else:
                yield Action("click", {"bid": element.bid})


def view_of(tabs: Tabs, tags: str) -> View:
    """`tags` says which get an id: "standard_html", or "all" with the parts of drawings."""
    from browsergym.core.observation import MarkingError
    from playwright.sync_api import Error

    for _ in range(_TRIES):
        try:
            return _view(tabs, tags, lenient=False)
        except (Error, MarkingError):  # a frame came or went meanwhile
            tabs.settle()
    return _view(tabs, tags, lenient=True)


def _view(tabs: Tabs, tags: str, lenient: bool) -> View:
    from browsergym.core import observation
    from browsergym.utils.obs import flatten_axtree_to_str

    page = tabs.page
    observation._pre_extract(page, tags_to_mark=tags, lenient=lenient)
    try:
        extras = observation.extract_dom_extra_properties(observation.extract_dom_snapshot(page), 1.0)
        tree = observation.extract_merged_axtree(page)
    finally:
        observation._post_extract(page)
    nodes = {node["nodeId"]: node for node in tree["nodes"]}
    elements = []
    for node in nodes.values():
        if (element := _element(node, nodes, extras)) is not None:
            elements.append(element)
            if element.clickable and element.role not in _PRESSED | _TYPED:
                # A property also keeps a plain <span> with a handler from being left out.
                node.setdefault("properties", []).append({"name": "clickable", "value": {"value": True}})
    elements.sort(key=lambda element: (len(element.bid), element.bid))
    text = flatten_axtree_to_str(tree, ignored_roles=_NOISE)
    if len(text) > _LONGEST:
        text = f"{text[:_LONGEST]}\n(The page goes on for {len(text) - _LONGEST} more characters.)"
    pages = tabs.context.pages
    head = [f"Tab {n}{' (this one)' * (p is page)}: {p.title()} {p.url}" for n, p in enumerate(pages)]
    head = head if len(pages) > 1 else [f"URL: {page.url}"]
    return View("\n".join([*head, text]), page.url, tuple(p.url for p in pages), tuple(elements))


def _element(node: Mapping[str, Any], nodes: Mapping[str, Any], extras: Mapping[str, Any]) -> Element | None:
    bid, role = node.get("browsergym_id"), node["role"]["value"]
    if bid is None or "name" not in node or not extras.get(bid, {}).get("bbox") or role == "option":
        return None
    options = tuple(dict.fromkeys(_options(node, nodes))) if role in ("combobox", "listbox") else ()
    clickable = bool(extras[bid]["clickable"])
    if clickable or options or role in _PRESSED | _TYPED:
        return Element(bid, role, node["name"]["value"].strip(), clickable, options)
    return None


def _options(node: Mapping[str, Any], nodes: Mapping[str, Any]) -> Iterator[str]:
    for child in filter(None, map(nodes.get, node["childIds"])):
        if child["role"]["value"] == "option" and "name" in child:
            yield child["name"]["value"]
        else:
            yield from _options(child, nodes)
