"""Loading a configuration's plugins into this process."""

from dsh_notebook.harness.active import ACTIVE
from dsh_notebook.harness.config import Config
from dsh_notebook.harness.plugins import CheckFunction, Registry
from dsh_notebook.plans.files.checks import KINDS, Kind, plugin_kind


def use_plugins(config: Config) -> Registry:
    """Their checks join the built-in ones."""

    def as_kind(kind: str, function: CheckFunction) -> Kind:
        meaning = (function.__doc__ or "").strip() or f"passes the check `{kind}`"
        return plugin_kind(meaning, {kind: function})

    return ACTIVE.use(config.rows, KINDS, as_kind)
