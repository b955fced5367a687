"""Files, input limits and this machine's resources."""
