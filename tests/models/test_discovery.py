import pytest
from model_requests import configured, request

from dsh_notebook.errors import BadInput
from dsh_notebook.models.client import complete
from dsh_notebook.models.discovery import find_model
from dsh_notebook.models.provider import Provider
from dsh_notebook.models.types import ModelSettings, ModelUnavailable


def test_the_order_is_step_then_environment_then_settings(serve, monkeypatch):
    mock = serve()
    models = {name: ModelSettings(base_url=mock.url) for name in ("first", "second")}
    assert find_model("", models).id == "first"
    assert find_model("", models, default="second").id == "second"
    for name, value in mock.env.items():
        monkeypatch.setenv(name, value)
    assert find_model("", models, default="second").id == "mock"
    assert find_model("first", models, default="second").id == "first"
    with pytest.raises(BadInput, match="mock, first, second"):
        find_model("frist", models)
    assert mock.requests == []


def test_no_model_says_how_to_get_one_and_never_picks_a_hosted_one(monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-1")
    with pytest.raises(ModelUnavailable, match=r"\d GB.*dsh-notebook download.*defaultModel"):
        find_model("", {"big": ModelSettings(provider="deepseek")})


@pytest.mark.parametrize(
    ("variable", "value", "missing"),
    [("MODEL", "gpt-5", "BASE_URL"), ("BASE_URL", "http://box.test/v1", "MODEL")],
)
def test_half_of_the_environment_names_the_other_half(monkeypatch, variable, value, missing):
    monkeypatch.setenv(f"DSH_NOTEBOOK_{variable}", value)
    with pytest.raises((BadInput, ModelUnavailable), match=f"Set DSH_NOTEBOOK_{missing}"):
        find_model("", {})


def test_a_server_that_is_down_gives_the_defaults(dead_address):
    models = {"m": ModelSettings(base_url=f"http://{dead_address}/v1")}
    model = find_model("m", models, default_window=5000)
    assert (model.window, model.slots, model.tools, model.host) == (5000, 1, True, dead_address)


LOADED = {"id": "mock", "config": {"context_length": 6000, "parallel": 4}}
LM_STUDIO = {"key": "mock", "max_context_length": 99999, "loaded_instances": [LOADED]}
PROPS = {"default_generation_settings": {"n_ctx": 2048}, "total_slots": 3}


@pytest.mark.parametrize(
    ("path", "page", "found"),
    [
        ("/props", PROPS, (2048, 3, True)),
        (
            "/props",
            PROPS | {"chat_template_caps": {"supports_tool_calls": False}},
            (2048, 3, False),
        ),
        ("/v1/models", {"data": [{"id": "mock", "max_model_len": 9000}]}, (9000, 8, True)),
        ("/api/v1/models", {"models": [LM_STUDIO]}, (6000, 4, True)),
        ("/api/v1/models", {"models": [LM_STUDIO | {"loaded_instances": []}]}, (4096, 1, True)),
        ("/v1/models", {"data": 3}, (32768, 1, True)),
        ("/v1/models", {"data": [{"id": "mock", "max_model_len": "big"}]}, (32768, 1, True)),
    ],
)
def test_window_slots_and_tools_are_asked_of_the_server(serve, path, page, found):
    model = configured(serve(pages={path: page}).url)
    assert (model.window, model.slots, model.tools) == found


def test_settings_win_but_cannot_enlarge_the_window(serve):
    url = serve(window=4096, slots=4).url
    model = configured(url, window=1000, slots=2, tools=False)
    assert (model.window, model.slots, model.tools) == (1000, 2, False)
    assert configured(url, window=99999).window == 4096


@pytest.mark.parametrize("path", ["", "/", "/v1/", "/v1/chat/completions"])
def test_an_address_may_be_typed_loosely(serve, path):
    mock = serve()
    assert configured(mock.root + path).base_url == mock.url


@pytest.mark.parametrize(
    "settings",
    [
        {"base_url": "box.test:8080"},
        {"base_url": "http://box.test:port"},
        {"base_url": "http://me:sk-1@box.test/v1"},
        {"base_url": "http://box.test/v1?key=sk-1"},
        {"provider": "llama.cpp"},
        {"provider": "olama"},
        {"provider": "deepseek", "api_key_env": "sk-1"},
        {"provider": "deepseek", "window": -1},
    ],
)
def test_bad_settings_are_refused_without_showing_a_key(settings):
    with pytest.raises(BadInput, match="mock") as caught:
        configured(**settings)
    assert "sk-1" not in str(caught.value)


def test_a_providers_own_key_goes_only_to_its_own_host(serve):
    assert configured(provider="openai").api_key_env == "OPENAI_API_KEY"
    assert configured("https://api.deepseek.com/v1").provider == "deepseek"
    for provider in "openai", "deepseek", "anthropic":
        assert configured(serve().url, provider=provider).api_key_env == ""


def test_a_plugin_can_add_a_provider():
    def ask(model, asked, draft):
        draft.add(asked.messages[-1].content)
        draft.finished = True

    providers = {"echo": Provider(ask=ask, needs_address=False)}
    model = find_model("m", {"m": ModelSettings(provider="echo")}, providers=providers)
    assert complete(model, request("Hi"), providers=providers).message.content == "Hi"
