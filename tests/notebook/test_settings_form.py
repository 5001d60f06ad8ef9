import json

import pytest
import yaml
from kernel import running_kernel
from mock_model import MockModel
from scenes import RAIN, WEATHER

MINE = "# my notes\nplan-runner:\n  loopRepeats: 5\n  maxRounds: 9\nweb:\n  timeoutMs: 7\n"


@pytest.fixture
def settings(home):
    (home / "settings.yaml").write_text(MINE)
    return home / "settings.yaml"


def test_saving_checks_values_keeps_other_keys_and_respects_a_changed_file(kernel, settings):
    kernel.run("%dsh settings")
    for key, wrong, said in (("maxRounds", "many", "`maxRounds`"), ("retryModel", "no", "'no'")):
        kernel.fill(key, wrong)
        assert said in kernel.press("Save")
        assert settings.read_text() == MINE
        kernel.fill(key, "")
    kernel.fill("deniedTools", "bash, web_*")
    kernel.fill("concurrency", "2")
    assert "Saved" in kernel.press("Save")
    assert yaml.safe_load(settings.read_text()) == {
        "plan-runner": {"loopRepeats": 5, "concurrency": 2},
        "web": {"timeoutMs": 7},
        "delegate": {"deniedTools": ["bash", "web_*"]},
    }
    assert settings.with_suffix(".commented.yaml").read_text() == MINE

    settings.write_text(MINE)
    assert "changed meanwhile" in kernel.press("Save")
    assert settings.read_text() == MINE


def test_a_new_model_is_tested_and_reaches_an_open_card_and_no_key_is_shown(
    folder, settings, monkeypatch
):
    (folder / "rain.csv").write_text(RAIN)
    monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-not-to-be-seen")
    with MockModel(["OK"], window=16_384) as model, running_kernel(folder) as kernel:
        assert "No model was found" in kernel.run(f"%%plan\n{WEATHER}").shown()
        form = kernel.run("%dsh settings")
        everything = json.dumps([kernel.widgets, form.displays])
        assert "DEEPSEEK_API_KEY is set" in everything
        assert "sk-not" not in everything

        kernel.fill("name", "mine")
        kernel.press("Add a model")
        kernel.fill("baseUrl", model.url)
        kernel.fill("apiKeyEnv", "sk-pasted-key")
        assert "not a key" in kernel.press("Save")
        kernel.fill("apiKeyEnv", "")
        assert "Saved" in kernel.press("Save")
        assert model.root[7:] in json.dumps(kernel.card["tree"])
        assert "Window: 16,384" in kernel.press("Test the connection")
        assert len(model.requests) == 1


def test_with_no_one_to_click_the_settings_are_printed(kernel, settings):
    printed = kernel.run("%dsh settings", interactive=False).printed
    assert str(settings) in printed
    assert "maxRounds: 9" in printed
    assert not kernel.widgets


def test_the_locale_chooses_the_language_until_the_setting_does(folder, model, home, monkeypatch):
    monkeypatch.setenv("LC_ALL", "zh_CN.UTF-8")
    with running_kernel(folder) as kernel:
        card = kernel.run("%%plan\n" + WEATHER.replace("## Count", "## Done"))
        assert "[待批准]" in card.shown()
        assert "代码只能读取其输入" in card.shown()
        assert "2. Done" in card.shown()
        (home / "settings.yaml").write_text("plan-runner: {language: en}")
        assert "[Needs approval]" in kernel.run(f"%%plan\n{WEATHER}").shown()


def test_the_copy_with_comments_is_as_private_and_survives_more_saves(kernel, settings):
    settings.chmod(0o600)
    for persona in "You write C#", "You write F#":
        kernel.run("%dsh settings")
        kernel.fill("persona", persona)
        assert "Saved" in kernel.press("Save")
    kept = settings.with_suffix(".commented.yaml")
    assert (kept.read_text(), kept.stat().st_mode & 0o777) == (MINE, 0o600)
