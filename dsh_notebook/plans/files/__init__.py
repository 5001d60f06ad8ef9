"""Naming, finding, reading and checking files."""
