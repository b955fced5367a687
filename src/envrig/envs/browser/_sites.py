"""WebArena's sites: their addresses, and logging in."""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from envrig.core.args import env_arg
from envrig.core.errors import InputError
from envrig.envs.browser._chromium import origin_of, origins_in
from envrig.envs.browser._tabs import Tabs

SITES = ("shopping", "shopping_admin", "gitlab", "reddit", "map", "wikipedia")
_LOGIN_PAGES = {"shopping": "/customer/account/login/", "gitlab": "/users/sign_in", "reddit": "/login"}
_PASSWORD = "input[type=password]:visible"


def read_config(file: str | PathLike[str], addresses: Mapping[str, str | None]) -> Any:
    """webarena-verified's configuration, from its own kind of file, with the addresses given as options on top."""
    from webarena_verified.types.config import EnvironmentConfig, WebArenaVerifiedConfig
    from webarena_verified.types.task import WebArenaSite

    try:
        given = json.loads(Path(file).expanduser().read_text(encoding="utf-8-sig")) if file else {}
        if isinstance(given, dict) and (unknown := given.keys() - WebArenaVerifiedConfig.model_fields.keys()):
            raise InputError(f'{file}: unknown key {min(unknown)!r:.60}. The sites go under "environments".')
        config = WebArenaVerifiedConfig.model_validate(given)
    except ValidationError as error:  # its own text would quote the passwords
        first = error.errors()[0]
        raise InputError(f"{file}: {'.'.join(map(str, first['loc'])) or 'the file'}: {first['msg']}.") from None
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{file} cannot be read as webarena-verified's JSON configuration: {error}") from None
    for name, keys in (given.get("environments") or {}).items():
        # A misspelt `credentials` would be passed over, and the agent would fail every task logged out.
        if unknown := keys.keys() - EnvironmentConfig.model_fields.keys():
            takes = ", ".join(EnvironmentConfig.model_fields)
            raise InputError(f"{file}: {name}: unknown key {min(unknown)!r:.60}. A site takes: {takes}.")
    if (tasks := given.get("test_data_file")) and not Path(tasks).is_file():
        raise InputError(f"{file}: test_data_file {tasks} does not exist.")
    sites = dict(config.environments or {})
    for name, address in addresses.items():
        if address:
            site = sites.setdefault(WebArenaSite(name), EnvironmentConfig(urls=[]))
            site.urls, site.active_url_idx = [str(address)], 0
    config.environments = {name: site for name, site in sites.items() if site.urls}
    for name, site in config.environments.items():
        place = env_arg(name) if addresses.get(name) else f"{file}: {name}"
        origins_in(place, site.urls)
        if site.active_url_idx not in range(len(site.urls)) or not all(site.urls):
            raise InputError(f"{place}: active_url_idx points to no address in urls.")
        if site.credentials and not {"username", "password"} <= site.credentials.keys():
            raise InputError(f"{place}: credentials need a username and a password.")
        site.urls = [url.strip().rstrip("/") for url in site.urls]
    return config


def log_in_by_header(context: Any, site: Any, header: str) -> None:
    """Only the site itself is sent the header."""
    value = f"{site.credentials['username']}:{site.credentials['password']}"
    context.route(
        lambda url: origin_of(url) == origin_of(site.active_url),
        lambda route: route.fallback(headers={**route.request.headers, header: value}),
    )


def log_in_by_form(tabs: Tabs, name: str, site: Any) -> None:
    def submit() -> None:
        form = tabs.page.locator(f"form:has({_PASSWORD})").first
        form.locator("input:visible:not([type=password], [type=checkbox])").first.fill(site.credentials["username"])
        form.locator(_PASSWORD).first.fill(site.credentials["password"])
        form.locator(_PASSWORD).first.press("Enter", no_wait_after=True)

    address = site.active_url + _LOGIN_PAGES.get(name, "")
    # Playwright's own message may quote what was typed.
    if tabs.act(lambda: tabs.page.goto(address)) or tabs.act(submit) or tabs.page.locator(_PASSWORD).count():
        raise InputError(f"webarena could not log in to {name} at {address}. Check its address and credentials.")
