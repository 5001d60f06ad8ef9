"""Layers of patches, settings, and what a bad file comes to."""

import contextlib

import pytest
import yaml
from harnessing import insert, offered, settings
from hypothesis import HealthCheck, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from mock_model import call
from planning import REPORT, approved, run, step

from dsh_notebook import BadInput
from dsh_notebook.harness.config import load_config
from dsh_notebook.harness.dump import dump
from dsh_notebook.harness.runtime import load_runtime


def test_later_layers_replace_and_settings_merge(home, folder, monkeypatch):
    profile = home / "profiles/class/cordis.patch.yml"
    profile.parent.mkdir(parents=True)
    profile.write_text("- {id: shell, disabled: true}\n- {id: interpreters, config: {nodePath: a}}")
    (home / "cordis.patch.yml").write_text("- {id: plan-runner, config: {maxRounds: 5}}")
    (folder / "p.yml").write_text("- id: interpreters\n  config: {timeoutMs: 7, pythonPath: p}")
    settings(interpreters={"timeoutMs": 9}, plan_runner={"maxRounds": 6})
    monkeypatch.setenv("DSH_NOTEBOOK_PROFILE", "class")
    config = load_config([folder / "p.yml"])
    assert (config.interpreters.node_path, config.interpreters.python_path) == ("", "p")
    assert (config.interpreters.timeout_ms, config.runner.max_rounds) == (7, 6)
    assert load_config().interpreters.timeout_ms == 9
    assert [row.id for row in config.rows if row.disabled] == ["shell"]
    assert f"# == built in, then {profile}, line 2, then {folder}/p.yml, line 1, " in dump(config)

    (folder / "dumped.yml").write_text(dump(config))
    monkeypatch.setenv("DSH_NOTEBOOK_HOME", str(folder))
    monkeypatch.setenv("DSH_NOTEBOOK_PROFILE", "")
    assert load_config([folder / "dumped.yml"]).rows == config.rows


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("settings.yaml", "plan-runner:\n\n  defaultmodel: a", "line 3.*`defaultModel`"),
        ("settings.yaml", "plan-runner:\n  max_rounds: 3", "line 2.*`maxRounds`"),
        ("settings.yaml", "Plan-Runner:\n  maxRounds: 3", "line 1.*`plan-runner`"),
        ("settings.yaml", "plan-runner:\nmaxRounds: 3", "line 2.*under `plan-runner:`"),
        ("settings.yaml", "plan-runner:\n  maxRounds: many", "line 2.*a whole number"),
        ("settings.yaml", "plan-runner:\n  models:\n    a:\n      windw: 3", "line 4.*`window`"),
        ("settings.yaml", "approval:\n  policy: always", "line 2.*ask, never"),
        ("settings.yaml", "interpreters:\n  timeoutMs: 0", "line 2.*>= 1"),
        ("settings.yaml", "web: {}\nweb: {}", "line 2.*twice"),
        ("settings.yaml", "web:\n\ttimeoutMs: 1", "line 2.*spaces"),
        ("cordis.patch.yml", "", r"line 1.*`\[\]`"),
        ("cordis.patch.yml", "- id: shell\n  disable: true", "line 2.*`disabled`"),
        ("cordis.patch.yml", "- id: shell\n  disabled: !!js x", "line 2"),
        ("cordis.patch.yml", "- insert:\n  - id: x", "line 2.*`name`"),
        ("cordis.patch.yml", "- id: web\n  config:\n    timeoutMs: -1", "line 3.*>= 1"),
    ],
)
def test_a_bad_file_names_its_line(home, name, text, said):
    (home / name).write_text(text)
    with pytest.raises(BadInput, match=f"{name}, {said}"):
        load_config()


def test_the_last_good_settings_stay_with_a_warning_on_the_card(home):
    settings(plan_runner={"maxRounds": 4})
    load_config()
    (home / "settings.yaml").write_text("plan-runner:\n  maxRound: 5")
    assert load_config().runner.max_rounds == 4
    [notice] = approved(step("Mark", "outputs: a", sh="echo > a")).view().notices
    assert "line 2" in notice
    assert "last good" in notice
    settings(plan_runner={"maxRounds": 6})
    assert (load_config().runner.max_rounds, load_config().warnings) == (6, ())


def test_an_unknown_row_or_another_name_is_skipped_with_a_warning(home):
    patch = "- {id: shel, disabled: true}\n- {id: shell, name: other, disabled: true}"
    (home / "cordis.patch.yml").write_text(patch)
    config = load_config()
    assert not any(row.disabled for row in config.rows)
    assert "Did you mean `shell`" in config.warnings[0]
    assert "line 2" in config.warnings[1]


def test_no_secret_is_printed():
    server = {
        "serverName": "s",
        "args": ["--key", "HUSH"],
        "env": {"ANY": "HUSH", "NAMED": "${MY_KEY}"},
        "headers": {"X": "Bearer HUSH"},
        "url": "https://me:HUSH@example.org/HUSH0123456789abcdef/mcp?k=HUSH",
    }
    own = {"apiToken": "HUSH", "deep": [{"password": "HUSH"}], "db": "pg://me:HUSH@db/x"}
    insert({"id": "s", "name": "mcp", "config": server}, {"id": "o", "name": "o", "config": own})
    models = {"a": {"apiKeyEnv": "sk-HUSH", "maxTokens": 9}, "b": {"apiKeyEnv": "B_KEY"}}
    settings(plan_runner={"models": models})
    shown = dump(load_config())
    assert "HUSH" not in shown
    assert all(text in shown for text in ("B_KEY", "${MY_KEY}", "maxTokens: 9", "example.org"))
    assert yaml.safe_load(shown)


def test_a_preset_chooses_tools_and_persona(model):
    settings(presets={"Worker": {"persona": "Be terse.", "deniedTools": ["run_*"]}})
    model.script = [[call("run_python", code="1"), call("bash", command="echo > a")], REPORT]
    assert run(step("Mark", "outputs: a")).status == "done"
    assert model.requests[0]["messages"][0]["content"].startswith("Be terse.")
    assert offered(model.requests[0]) == ["bash", "read", "write"]
    assert "is not allowed here" in str(model.requests[1])


PIECES = ["\n", "  ", "- ", ": ", "id", "insert", "config", "name", "web", "plan-runner", "models"]
PIECES += ["1", "[", "]", "{", "}", "&a ", "*a", "<<", "? ", "2027-13-01", "~", "!!set ", "x"]


@hypothesis_settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=400)
@given(st.sampled_from(["settings.yaml", "cordis.patch.yml"]), st.lists(st.sampled_from(PIECES)))
def test_any_text_loads_or_is_refused_in_words(home, name, pieces):
    (home / name).write_text("".join(pieces))
    with contextlib.suppress(BadInput):
        assert dump(load_config())
    (home / name).unlink()


@pytest.mark.parametrize("entry", ["apiKeyEnv: hf_AbCd0HUSH", "apiKey:sk-HUSH"])
def test_a_key_in_the_wrong_place_is_not_repeated(home, model, entry):
    text = f"plan-runner:\n  models:\n    m: {{baseUrl: '{model.url}', {entry}}}"
    (home / "settings.yaml").write_text(text)
    with pytest.raises(BadInput, match="apiKey") as refusal:
        load_runtime().find_model("m")
    assert "HUSH" not in str(refusal.value)


def test_a_model_in_a_named_patch_does_not_inherit_anothers_key(folder):
    models = {"m": {"baseUrl": "http://a.invalid", "apiKeyEnv": "KEY"}, "other": {"window": 4096}}
    settings(plan_runner={"models": models})
    patch = "- {id: plan-runner, config: {models: {m: {baseUrl: 'http://b.invalid'}}}}"
    (folder / "p.yml").write_text(patch)
    merged = load_config([folder / "p.yml"]).runner.models
    assert (merged["m"].api_key_env, merged["other"].window) == ("", 4096)
