"""Reading and writing a plan's text."""
