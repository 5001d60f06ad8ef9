"""The `plan-runner` settings, under dsh's names."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from dsh_notebook.models.types import ModelSettings

Positive = Annotated[int, Meta(gt=0)]
Count = Annotated[int, Meta(ge=0)]


class RunnerSettings(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    models: dict[str, ModelSettings] = {}
    default_model: str = ""
    split_model: str = ""
    audit_model: str = ""
    retry_model: str = ""
    default_window: Positive = 32_768
    ollama_url: str = ""

    concurrency: Count = 0  # 0: the cores for `run` steps, the server's slots for model steps
    pause_on_battery: bool = False
    step_timeout_ms: Positive = 1_800_000
    command_timeout_ms: Positive = 120_000
    max_rounds: Positive = 30
    loop_repeats: Annotated[int, Meta(ge=2)] = 3

    language: Literal["", "en", "zh"] = ""  # of the card and the settings; by default the locale's
    insert_cells: bool = True  # False: the results are the plan cell's output

    # Token reserves. Left out, they are measured or scale with the window.
    base_prompt_tokens: Count | None = None
    output_reserve: Positive | None = None
    unknown_file_tokens: Count | None = None
    item_output_tokens: Count | None = None
    summary_tokens: Positive | None = None
