"""The agent harness: configuration, plugins, the session log and the loop."""
