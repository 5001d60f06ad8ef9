"""Naming, finding and reading files."""
