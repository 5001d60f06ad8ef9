"""The built-in tools, each module a plugin."""
