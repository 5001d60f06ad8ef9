"""What a model is sent, and who else can read the copies of the user's files."""

import json
import stat

import pytest
from mock_model import call
from planning import approved, files, run, step, worker

from dsh_notebook import BadInput, DshError, draft_plan
from dsh_notebook.agent.conversation import Conversation

KEYS = {
    **dict.fromkeys(["credentials.csv", "me_accessKeys.csv", "server.key", "api_key.txt"], "HUSH"),
    **dict.fromkeys(["OpenAI API key.txt", "db-password.txt", "sub/prod.tfvars"], "HUSH"),
    "config.json": '{"model": "HUSH", "auth": "sk-proj-' + "a" * 40 + '"}',
    "notes.txt": "HUSH\n-----BEGIN RSA " + "PRIVATE KEY-----",
}
LOOK = step("Look", "outputs: seen")


def write(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture
def curious(model):
    """A model that prints every file. Gives all that it was sent."""
    model.script = worker(lambda _: call("bash", command="grep -r . . > ~/a; tee seen < ~/a"))
    return lambda: json.dumps(model.requests)


@pytest.mark.parametrize("inputs", [(), ("inputs: **",), ("inputs: *.*, sub",)])
def test_likely_keys_reach_no_model_unless_named(folder, curious, inputs):
    write(folder, KEYS | {"monkeys.csv": "SHOWN", "sub/keywords.txt": "SHOWN"})
    view = run(step("Look", "outputs: seen", *inputs))
    assert (view.status, "HUSH" in curious()) == ("done", False)
    assert files(folder)["seen"].count("SHOWN") == 2
    assert all(name in view.steps[0].warnings[0] for name in KEYS)


def test_a_key_file_that_is_named_is_given(folder, curious):
    write(folder, {"api_key.txt": "NAMED"})
    view = run(step("Look", "inputs: ., api_key.txt", "outputs: seen"))
    assert ("NAMED" in curious(), view.steps[0].warnings) == (True, ())


def test_a_glob_of_nothing_but_keys_says_so(folder, curious):
    write(folder, KEYS)
    with pytest.raises(BadInput, match=r"only server\.key, likely keys"):
        approved(step("Look", "inputs: *.key", "outputs: seen"))


def test_the_users_own_code_gets_the_keys_that_its_glob_matches(folder):
    write(folder, KEYS)
    run(step("Copy", "inputs: *.key", "outputs: seen", sh="cat *.key > seen"))
    assert files(folder)["seen"] == "HUSH"


def test_neither_the_agent_nor_the_planner_is_given_keys(folder, model, curious):
    write(folder, KEYS | {"a.csv": "SHOWN"})
    Conversation("all").send("Look around.")
    Conversation("some", inputs=["*"]).send("Look around.")
    model.script = lambda _: "No."
    with pytest.raises(DshError, match="no usable plan"):
        draft_plan("Sum up api_key.txt and notes.txt")
    assert ("SHOWN" in curious(), "HUSH" in curious()) == (True, False)


def test_an_approval_names_each_file_that_the_plan_does_not(folder, curious):
    write(folder, {"a.csv": "1"})
    handle = approved(LOOK)
    assert handle.view().steps[0].undeclared == ("a.csv",)
    write(folder, {"a.csv": "2"})
    assert handle.run().status == "done"
    write(folder, {"salaries.csv": "HUSH"})
    with pytest.raises(DshError, match="approved"):
        handle.run()
    assert "+[a model sees salaries.csv]" in handle.view().changes
    assert "HUSH" not in curious()
    handle.approve()
    assert (handle.run().status, "HUSH" in curious()) == ("done", True)


def test_a_file_that_arrives_during_the_run_needs_approval_too(folder, model):
    def act(_):
        write(folder, {"late.csv": "HUSH"})
        return call("write", file_path="first", content="1")

    model.script = worker(act)
    view = run(step("First", "inputs: none", "outputs: first"), LOOK)
    assert (view.status, "late.csv" in view.reason) == ("paused", True)
    assert "HUSH" not in json.dumps(model.requests)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_the_copies_of_a_private_file_are_as_private(folder):
    write(folder, {"pay.csv": "HUSH b\nHUSH a\n"})
    (folder / "pay.csv").chmod(0o600)
    (folder / ".plan-test-plan").mkdir(0o755)
    code = "sort pay.csv > t; mv t pay.csv"
    view = run(step("Sort", "inputs: pay.csv", "outputs: pay.csv", sh=code))
    copies = [p for p in folder.rglob("*") if p.is_file() and b"HUSH" in p.read_bytes()]
    assert (view.status, [mode(path) for path in copies]) == ("done", [0o600] * 3)
    assert mode(folder / ".plan-test-plan") == mode(folder / ".plan-test-plan/backups") == 0o700


def test_undo_gives_a_deleted_file_its_mode_back(folder):
    write(folder, {"in/pay.csv": "HUSH"})
    (folder / "in/pay.csv").chmod(0o600)
    handle = approved(step("Clear", "inputs: in", "outputs: in", sh="rm in/*"))
    [warning] = handle.run().steps[0].warnings
    assert warning == "Deleted from the folder (backups are kept): in/pay.csv."
    handle.undo()
    assert mode(folder / "in/pay.csv") == 0o600


def test_keys_are_told_from_data_of_a_like_name(folder, curious):
    keys = ["credentials (1).csv", "credentials_prod.json", "token (1).json", "passwords_2024.csv"]
    keys += ["keys.txt", "secrets.prod.yaml", "server.pem.bak", "api_key.txt.bak"]
    random_keys = ["aws_keys.csv", "openai_key.txt", "github_token.txt"]
    data = ["Access key findings.md", "okapi key.csv", "answer_key.csv", "tokens.csv"]
    write(folder, dict.fromkeys(keys, "HUSH") | dict.fromkeys(data, "SHOWN"))
    write(folder, dict.fromkeys(random_keys, "HUSH x7Kq92LmZp04RtVb81Ns"))
    write(folder, {"chamber_of_secrets.txt": "A long book.\n" * 9_000})
    view = approved(LOOK).view()
    assert set(view.steps[0].undeclared) == {*data, "chamber_of_secrets.txt"}


def test_a_name_alone_hides_no_file_from_the_users_code_nor_one_that_the_plan_made(folder, curious):
    write(folder, {"teacher_credentials.csv": "SHOWN", "id_rsa": "HUSH"})
    copy = step("Copy", "outputs: out/secrets.txt", sh="cat *_* > out/secrets.txt")
    assert run(copy, step("Look", "inputs: out", "outputs: seen")).status == "done"
    assert ("SHOWN" in curious(), "HUSH" in curious()) == (True, False)
