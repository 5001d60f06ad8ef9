from harnessing import model  # noqa: F401
