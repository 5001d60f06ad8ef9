"""Which embedded model is used or fetched, and which second model is found. No engine runs."""

import json
import pickle
from pathlib import Path

import huggingface_hub
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_requests import configured

from dsh_notebook.errors import BadInput
from dsh_notebook.models import embedded
from dsh_notebook.models.discovery import find_model, find_second_model
from dsh_notebook.models.embedded import DEFAULT, SECOND, memory, weights
from dsh_notebook.models.identity import plain_name
from dsh_notebook.models.types import ModelSettings, ModelUnavailable, NotDownloaded

COUNTS = {DEFAULT: 3_000_000, SECOND: 1_700_000}
SPLITS = [{"type": "Digits", "individual_digits": True}, {"type": "ByteLevel", "use_regex": True}]
TOKENIZER = {"model": {"type": "BPE"}, "pre_tokenizer": {"pretokenizers": SPLITS}}


@pytest.fixture
def computer(tmp_path, monkeypatch):
    """Sets the gigabytes of memory, and which models are downloaded."""

    def set_up(gigabytes, *names):
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(memory, "total", lambda: gigabytes * 1e9)
        for name in names:
            repository = tmp_path / f"models--{name.replace('/', '--')}"
            write_model(repository / "snapshots/a", COUNTS[name])
            (repository / "refs").mkdir()
            (repository / "refs/main").write_text("a")

    return set_up


def write_model(folder, count=1, tokenizer=TOKENIZER, **config):
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps({"model_type": "llama"} | config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text("{}")
    header = json.dumps({"weight": {"shape": [count]}}).encode()
    (folder / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header)
    return folder


@pytest.mark.parametrize(
    ("gigabytes", "downloaded", "used"),
    [
        (16, (DEFAULT, SECOND), DEFAULT),
        (16, (SECOND,), SECOND),
        (8, (DEFAULT, SECOND), DEFAULT),
        (5, (DEFAULT, SECOND), SECOND),
        (5, (DEFAULT,), DEFAULT),
    ],
)
def test_the_best_model_that_is_here_and_fits_is_used(computer, gigabytes, downloaded, used):
    computer(gigabytes, *downloaded)
    assert find_model("", {}).id == find_model("embedded", {}).id == used
    assert configured(provider="embedded").model == str(weights.find(used))


def test_nothing_is_downloaded_without_consent(computer, tmp_path, monkeypatch):
    computer(16)
    with pytest.raises(NotDownloaded, match=r"6\.2 GB.*`dsh-notebook download`"):
        find_model("embedded", {})
    monkeypatch.setenv("DSH_NOTEBOOK_MODEL", "some/model")
    with pytest.raises(NotDownloaded, match="`dsh-notebook download some/model`"):
        find_model("", {})
    assert not list(tmp_path.iterdir())


def test_a_folder_cannot_take_the_place_of_the_default(computer, folder):
    computer(16)
    write_model(folder / DEFAULT)
    with pytest.raises(NotDownloaded):
        find_model("embedded", {})


@pytest.mark.parametrize(
    ("gigabytes", "names"), [(16, [DEFAULT, SECOND]), (8, [DEFAULT]), (4, [SECOND])]
)
def test_download_gets_what_fits_and_says_what_that_costs(
    computer, monkeypatch, capsys, gigabytes, names
):
    computer(gigabytes)
    fetched = []
    monkeypatch.setattr(embedded, "download", fetched.append)
    said = embedded.download_recommended()
    assert fetched == names
    assert ("not confirmed by a second model" in said) == (len(names) == 1)
    assert capsys.readouterr().err.count(" GB)") == len(names)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model_type": "qwen3"}, "architecture 'qwen3'"),
        ({"rope_scaling": {"rope_type": "llama3"}}, "rope_scaling"),
        ({"rope_parameters": {"rope_type": "yarn"}}, "rope_parameters"),
        ({"tokenizer": {"model": {"type": "BPE"}, "pre_tokenizer": None}}, "tokenizer"),
    ],
)
def test_what_cannot_be_converted_is_refused_before_its_weights_are_fetched(
    tmp_path, monkeypatch, change, cause
):
    on_hub, patterns = write_model(tmp_path / "hub", **change), []

    def snapshot_download(name, allow_patterns, dry_run=False, **options):
        if dry_run:
            info = huggingface_hub.DryRunFileInfo
            return [info("a", 1, path.name, "", False, True) for path in on_hub.iterdir()]
        patterns.extend(allow_patterns)
        return str(on_hub)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    with pytest.raises(BadInput, match=f"some/model, because of its {cause}.*GGUF"):
        embedded.download("some/model")
    assert patterns and not any(Path("model.safetensors").match(each) for each in patterns)


def test_each_embedded_model_is_the_second_of_the_other(computer):
    computer(16, DEFAULT, SECOND)
    first = find_model("", {})
    second = find_second_model(first, {"alias": ModelSettings(provider="embedded")})
    assert (second.id, find_second_model(second, {}).id) == (SECOND, DEFAULT)


@pytest.mark.parametrize(
    ("have", "name", "size"), [(DEFAULT, SECOND, "3.4 GB"), (SECOND, DEFAULT, "6.2 GB")]
)
def test_a_second_model_that_could_be_downloaded_is_named(computer, have, name, size):
    computer(16, have)
    with pytest.raises(NotDownloaded, match=f"download {name}") as caught:
        find_second_model(find_model("", {}), {})
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.name, error.size) == (name, size)


@pytest.mark.parametrize("downloaded", [(DEFAULT,), (DEFAULT, SECOND)])
def test_no_second_model_is_used_or_offered_that_would_not_fit(computer, downloaded):
    computer(8, *downloaded)
    with pytest.raises(ModelUnavailable, match="too little memory"):
        find_second_model(find_model("", {}), {})


def test_a_configured_second_model_is_local_alive_and_different(computer, serve, dead_address):
    def server(name, count):
        return serve(pages={"/v1/models": {"data": [{"id": name, "meta": {"n_params": count}}]}})

    computer(1)
    one, copy, other = server("a.gguf", 10**9), server("b.gguf", 10**9), server("c.gguf", 2 * 10**9)
    models = {
        "first": ModelSettings(base_url=one.url),
        "hosted": ModelSettings(provider="deepseek"),
        "down": ModelSettings(base_url=f"http://{dead_address}/v1"),
        "wrong": ModelSettings(provider="nonsense"),
        "alias": ModelSettings(base_url=one.url),
        "copy": ModelSettings(base_url=copy.url),
    }
    first = find_model("first", models)
    with pytest.raises(ModelUnavailable, match="secondModel"):
        find_second_model(first, models)
    assert find_second_model(first, models | {"c": ModelSettings(base_url=other.url)}).id == "c"
    assert one.requests == copy.requests == other.requests == []


def test_ollama_gives_other_weights_and_no_cloud_model(computer, serve, monkeypatch):
    def show(body):
        able = "embedding" if body["model"] == "embedder" else "completion"
        info = {"general.parameter_count": counts[body["model"]]}
        return {"capabilities": [able], "model_info": info}

    computer(16, DEFAULT, SECOND)
    counts = {"mine": COUNTS[DEFAULT], "smollm3:q4": COUNTS[DEFAULT] + 64}
    counts |= {"big:cloud": 10**11, "embedder": 10**8}
    pages = {"/api/show": show, "/api/version": {"version": "1"}}
    pages["/api/tags"] = lambda _: {"models": [{"name": name} for name in counts]}
    monkeypatch.setenv("OLLAMA_HOST", serve(pages=pages).root)
    first = find_model("", {})
    assert (first.id, find_second_model(first, {}).id) == ("mine", SECOND)
    counts["qwen3:8b"] = 8 * 10**9
    assert find_second_model(first, {}).id == "qwen3:8b"


@given(
    st.sampled_from(["", "someone/", "/models/", "C:\\models\\"]),
    st.sampled_from(["SmolLM2-1.7B", "smollm2:1.7b", "smollm2_1.7b"]),
    st.lists(st.sampled_from(["-Instruct", "-q8_0", ".Q4_K_M", "-fp16", "-GGUF", "-4bit"])),
    st.sampled_from(["", ".gguf", ":latest"]),
)
def test_packaging_does_not_make_another_model(owner, name, tags, ending):
    packaged = owner + name + "".join(tags) + ending
    assert plain_name(packaged) == plain_name(SECOND)
    assert plain_name(packaged.replace("1.7", "7")) != plain_name(SECOND)
