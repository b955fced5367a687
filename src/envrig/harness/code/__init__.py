"""Contracts written as code: loading them, calling them in the sandbox, and explaining what went wrong."""
