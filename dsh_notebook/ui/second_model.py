"""`add-second-model`: taking up the offer on a plan's card."""

from typing import TYPE_CHECKING

from dsh_notebook.errors import DshError
from dsh_notebook.i18n import msg

if TYPE_CHECKING:
    from dsh_notebook.api import PlanHandle


def add_second_model(plan: "PlanHandle") -> str:
    from dsh_notebook.models.embedded import download
    from dsh_notebook.ui.settings_file import MODELS, RUNNER, SettingsFile

    if not (offer := plan.view().offer) or not offer.model:
        raise DshError(
            offer.notice
            if offer
            else msg(
                "No second model is on offer for this plan. The setting `secondModel` names one."
            )
        )
    if offer.needs_download:
        download(offer.model)
    else:
        settings = SettingsFile(plan.config)
        if offer.model not in plan.config.runner.models:
            settings.set((*MODELS, offer.model), {"provider": offer.provider})
        settings.set((RUNNER, "secondModel"), offer.model)
        settings.save(plan.context.runtime)
    plan.replace_context(plan.context.reloaded())
    return msg("{name} is now the second model.", name=offer.model)
