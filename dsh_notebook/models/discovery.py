"""Choose a model and learn its limits, without sending a chat request."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

from msgspec.structs import replace

from dsh_notebook.errors import BadInput
from dsh_notebook.i18n import msg
from dsh_notebook.models import embedded, ollama
from dsh_notebook.models.embedded import weights
from dsh_notebook.models.identity import Identity, identify, plain_name
from dsh_notebook.models.providers import PROVIDERS, Providers
from dsh_notebook.models.transport import BAD_JSON_SHAPE, is_loopback, probe
from dsh_notebook.models.types import Model, ModelSettings, ModelUnavailable, NotDownloaded

_COMPATIBLE = "openai-compatible"
_EMBEDDED = ModelSettings(provider="embedded")
_OLLAMA = ModelSettings(provider="ollama")


def find_model(
    name: str,
    models: Mapping[str, ModelSettings],
    *,
    default: str = "",
    default_window: int = 32768,
    ollama_url: str = "",
    providers: Providers = PROVIDERS,
) -> Model:
    """The model that a step names, or the default one for "". A server that is down is no error."""
    chosen = os.environ.get("DSH_NOTEBOOK_MODEL", "").strip()
    base_url = os.environ.get("DSH_NOTEBOOK_BASE_URL", "").strip()
    if base_url and not chosen and not name:
        raise BadInput("DSH_NOTEBOOK_BASE_URL is set. Set DSH_NOTEBOOK_MODEL to its model's name.")
    name = name or chosen or default
    if name and name == chosen and base_url:
        key = "DSH_NOTEBOOK_API_KEY" if os.environ.get("DSH_NOTEBOOK_API_KEY", "").strip() else ""
        settings = ModelSettings(base_url=base_url, api_key_env=key)
    elif name in models:
        settings = models[name]
    elif name == "embedded":
        name, settings = embedded.default_name(), _EMBEDDED
    elif name and name == chosen:
        if name.removesuffix(":latest") in _ollama_models(ollama_url):
            settings = _OLLAMA
        elif weights.is_name(name):
            settings = _EMBEDDED
        else:
            raise ModelUnavailable(
                f"DSH_NOTEBOOK_MODEL names {name}, which is neither in the `models` setting nor "
                "in a running Ollama. Set DSH_NOTEBOOK_BASE_URL to the address of its server."
            )
    elif name:
        known = ", ".join(dict.fromkeys(filter(None, [chosen, *models]))) or "none"
        raise BadInput(
            f"There is no model {name!r}. Configured models: {known}. "
            "Name one of those, or add it to the `models` setting."
        )
    else:
        return _local_model(models, default_window, ollama_url, providers)
    return _described(name, settings, default_window, ollama_url, providers)


def find_second_model(
    first: Model,
    models: Mapping[str, ModelSettings],
    *,
    default_window: int = 32768,
    ollama_url: str = "",
    providers: Providers = PROVIDERS,
) -> Model:
    """A model on this computer with other weights than `first`, to confirm its results."""
    if first.provider == "replay":
        raise ModelUnavailable(msg("Recorded replies have no second model: choose a live one."))
    known = identify(first)
    for model in _other_local_models(first, models, default_window, ollama_url, providers):
        fits = model.provider != "embedded" or _fit_in_memory(first, model.model)
        if fits and not known.matches(identify(model)):
            return model
    for name in (embedded.DEFAULT, embedded.SECOND) if weights.is_installed() else ():
        is_new = not weights.find(name) and not known.matches(Identity(plain_name(name)))
        if is_new and _fit_in_memory(first, name):
            size = embedded.download_size(name)
            message = msg(
                "To confirm results with a second model, get {name} ({size}) with "
                "`dsh-notebook download {name}`.",
                name=name,
                size=size,
            )
            raise NotDownloaded(message, name, size)
    if first.provider == "embedded" and not embedded.fit_together(
        embedded.DEFAULT, embedded.SECOND
    ):
        raise ModelUnavailable(
            msg(
                "This computer has too little memory for a second embedded model, so to confirm "
                "results, set `secondModel` to one that runs elsewhere."
            )
        )
    raise ModelUnavailable(
        msg(
            "To confirm results with a second model, pull another one into Ollama, "
            "or set `secondModel`."
        )
    )


def is_reachable(model: Model, providers: Providers = PROVIDERS) -> bool:
    """Whether a server that was away answers again."""
    if not model.base_url:
        return True
    status, _ = probe(model, model.base_url + providers[model.provider].health_path)
    return status not in (0, 408, 429, 502, 503, 504, 529)


def _local_model(
    models: Mapping[str, ModelSettings], window: int, ollama_url: str, providers: Providers
) -> Model:
    for name, settings in models.items():
        if model := _if_local(name, settings, window, ollama_url, providers):
            return model
    if pulled := _ollama_models(ollama_url):
        return _described(pulled[0], _OLLAMA, window, ollama_url, providers)
    with contextlib.suppress(ModelUnavailable):
        return _described(embedded.default_name(), _EMBEDDED, window, ollama_url, providers)
    remote = f" To use {' or '.join(models)}, set `defaultModel`." if models else ""
    install = "" if weights.is_installed() else f"{weights.INSTALL} and "
    size = embedded.download_size(*embedded.recommended())
    raise ModelUnavailable(
        f"No model was found. Get the embedded ones ({size}) with {install}"
        "`dsh-notebook download`; or start Ollama and pull a model; or set DSH_NOTEBOOK_MODEL "
        f"and DSH_NOTEBOOK_BASE_URL to a server of yours.{remote}"
    )


def _other_local_models(
    first: Model,
    models: Mapping[str, ModelSettings],
    window: int,
    ollama_url: str,
    providers: Providers,
) -> Iterator[Model]:
    """Those that could answer now, each looked up only if the ones before it will not do."""
    entries = list(models.items())
    if first.provider == "ollama" and is_loopback(first.base_url):
        same_server = ModelSettings(provider="ollama", base_url=first.base_url)
        entries += [(name, same_server) for name in _ollama_models(first.base_url)]
    entries += [(name, _EMBEDDED) for name in (embedded.DEFAULT, embedded.SECOND)]
    for name, settings in entries:
        with contextlib.suppress(BadInput, ModelUnavailable):
            model = _if_local(name, settings, window, ollama_url, providers)
            if model and is_reachable(model, providers):
                yield model


def _fit_in_memory(first: Model, embedded_name: str) -> bool:
    beside = [first.model] if first.provider == "embedded" else []
    return embedded.fit_together(embedded_name, *beside)


def _if_local(
    name: str, settings: ModelSettings, window: int, ollama_url: str, providers: Providers
) -> Model | None:
    model = _from_settings(name, settings, ollama_url, providers)
    is_hosted = providers[model.provider].api_key_env
    if model.provider != "embedded" and (is_hosted or not is_loopback(model.base_url)):
        return None
    described = _with_limits(model, settings, window, providers)
    return described if described.host == model.host else None  # Ollama has cloud models too


def _described(
    name: str, settings: ModelSettings, window: int, ollama_url: str, providers: Providers
) -> Model:
    model = _from_settings(name, settings, ollama_url, providers)
    return _with_limits(model, settings, window, providers)


def _ollama_models(ollama_url: str) -> list[str]:
    server = _from_settings("Ollama", _OLLAMA, ollama_url, PROVIDERS)
    if urlsplit(server.base_url).hostname != ollama.CLOUD:
        with contextlib.suppress(*BAD_JSON_SHAPE):
            return [name.removesuffix(":latest") for name in ollama.local_models(server)]
    return []


def _from_settings(
    name: str, settings: ModelSettings, ollama_url: str, providers: Providers
) -> Model:
    """The model as far as the settings alone tell it."""
    kind = settings.provider or (_COMPATIBLE if settings.base_url else "ollama")
    if kind not in providers:
        raise BadInput(f"{name} has the unknown provider {kind!r}. Use: {', '.join(providers)}.")
    if min(settings.window, settings.slots, settings.max_tokens) < 0:
        raise BadInput(f"{name}: `window`, `slots` and `maxTokens` must be positive, or left out.")
    model = Model(
        id=name,
        provider=kind,
        model=settings.model or name,
        host=embedded.HOST,
        window=0,
        max_tokens=settings.max_tokens,
        temperature=settings.temperature,
    )
    if kind == "embedded" and not (settings.model or weights.is_name(name)):
        return replace(model, model=embedded.default_name())
    if not providers[kind].needs_address:
        return model
    url = settings.base_url or providers[kind].base_url
    if kind == "ollama":
        url = (url or ollama_url or ollama.address()).rstrip("/").removesuffix("/v1")
    url = _checked_url(name, url)
    hosted = {key: urlsplit(p.base_url)[:2] for key, p in providers.items() if p.api_key_env}
    owner = next((key for key, origin in hosted.items() if origin == urlsplit(url)[:2]), "")
    if kind in (_COMPATIBLE, "openai"):  # people say "openai" for any server of that dialect
        kind = owner if owner not in ("", "anthropic") else _COMPATIBLE
    if kind == "anthropic":
        url = url.removesuffix("/v1")
    elif kind not in ("ollama", "deepseek") and not urlsplit(url).path:
        url += "/v1"
    # Messages quote the name, so what may be a key must get no further.
    variable = settings.api_key_env
    if not (re.fullmatch("[A-Z0-9_]{0,48}|[a-z_]+", variable) or variable in os.environ):
        raise BadInput(f"{name}: `apiKeyEnv` takes the name of an environment variable, not a key.")
    return replace(
        model,
        provider=kind,
        host=urlsplit(url).netloc,
        base_url=url,
        api_key_env=settings.api_key_env or (providers[owner].api_key_env if owner else ""),
        slots=providers[kind].slots,
    )


def _checked_url(name: str, url: str) -> str:
    """The message leaves the address out, since a wrong one may hold a key."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(url.strip())
        plain = url.isprintable() and not re.search(r"[@?#\s]", url.strip())
        if plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            parts.hostname.encode("idna")
            return parts.geturl().rstrip("/").removesuffix("/chat/completions")
    raise BadInput(
        f"{name} needs a server address such as http://127.0.0.1:8080/v1, with no password or "
        "query in it. Set `baseUrl` (or DSH_NOTEBOOK_BASE_URL, or OLLAMA_HOST) to one."
    )


def _with_limits(
    model: Model, settings: ModelSettings, default_window: int, providers: Providers
) -> Model:
    with contextlib.suppress(*BAD_JSON_SHAPE):
        found = providers[model.provider].describe(model)
        model = replace(found, window=int(found.window), slots=int(found.slots))
    window = settings.window or model.window or providers[model.provider].window or default_window
    if model.provider in ("ollama", "embedded") and not settings.window:
        window = min(window, default_window)  # all that it was trained for may not fit in memory
        if model.provider == "embedded":
            window = min(window, embedded.WINDOW)
    return replace(
        model,
        window=min(window, model.window or window),
        slots=settings.slots or model.slots,
        tools=model.tools if settings.tools is None else settings.tools,
    )
