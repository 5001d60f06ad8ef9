"""A plan's text: its data model, parser, fields and checks."""
