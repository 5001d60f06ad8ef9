"""Plans: their format, checks, state and runner."""
