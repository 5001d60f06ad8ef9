"""The built-in providers that a `models` entry can name."""

from collections.abc import Mapping

from dsh_notebook.models import anthropic, chat, embedded, ollama, replay
from dsh_notebook.models.provider import Provider

HOSTED_SLOTS = 4

Providers = Mapping[str, Provider]
PROVIDERS: Providers = {
    "openai-compatible": Provider(ask=chat.ask, describe=chat.describe),
    "llama.cpp": Provider(ask=chat.ask, describe=chat.describe),  # its default port has moved
    "vllm": Provider(ask=chat.ask, describe=chat.describe, base_url="http://127.0.0.1:8000/v1"),
    "lmstudio": Provider(
        ask=chat.ask,
        describe=chat.describe,
        base_url="http://127.0.0.1:1234/v1",
        window=4096,  # of a model that is not loaded yet
        cuts_silently=True,
    ),
    "ollama": Provider(
        ask=ollama.ask, describe=ollama.describe, health_path="/api/version", cuts_silently=True
    ),
    "embedded": Provider(ask=embedded.ask, describe=embedded.describe, needs_address=False),
    "replay": Provider(ask=replay.ask, describe=replay.describe, needs_address=False),
    "openai": Provider(
        ask=chat.ask,
        base_url="https://api.openai.com/v1",
        api_key_env="OPENAI_API_KEY",
        window=128_000,
        slots=HOSTED_SLOTS,
    ),
    "openrouter": Provider(
        ask=chat.ask,
        describe=chat.describe_listed,
        base_url="https://openrouter.ai/api/v1",
        api_key_env="OPENROUTER_API_KEY",
        slots=HOSTED_SLOTS,
    ),
    "deepseek": Provider(
        ask=chat.ask,
        base_url="https://api.deepseek.com",
        api_key_env="DEEPSEEK_API_KEY",
        window=1_000_000,
        slots=HOSTED_SLOTS,
    ),
    "anthropic": Provider(
        ask=anthropic.ask,
        describe=anthropic.describe,
        base_url="https://api.anthropic.com",
        api_key_env="ANTHROPIC_API_KEY",
        window=200_000,
        slots=HOSTED_SLOTS,
        health_path="/v1/models",
    ),
}
