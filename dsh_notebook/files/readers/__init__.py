"""One module for each family of formats. files/formats.py says which reads what.

A reader of tables has `tables(name, path)`, and a reader of documents `document(name, path)`.
"""
