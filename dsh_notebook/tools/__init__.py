"""The built-in plugins (the modules with an `apply`), and the code that they share."""
