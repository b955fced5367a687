"""An MCP server as an environment, described by one YAML file."""

from envrig.envs.mcp._env import Mcp
from envrig.envs.mcp._file import EPISODE_DIR, FILE_DIR, digest_of, is_address, split_command
from envrig.envs.mcp._server import list_tools
from envrig.envs.mcp._tools import SHOWN_DIR, annotated_role

__all__ = [
    "EPISODE_DIR",
    "FILE_DIR",
    "SHOWN_DIR",
    "Mcp",
    "annotated_role",
    "digest_of",
    "is_address",
    "list_tools",
    "split_command",
]
