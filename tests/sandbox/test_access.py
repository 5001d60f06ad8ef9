"""What each access level allows and denies, on the test's own files, listeners and processes."""

import os
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
import threading

import pytest

from dsh_notebook.errors import BadInput
from dsh_notebook.sandbox import seatbelt
from dsh_notebook.sandbox.confinement import probe
from dsh_notebook.sandbox.interpreters import explain_denial
from dsh_notebook.sandbox.types import Policy

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Linux only")
levels = pytest.mark.parametrize("access", ["read-shell", "write", "full"])


@pytest.fixture(params=["", *(f"landlock:{abi}" for abi in (1, 2, 5, 8))])
def abi(request, monkeypatch):
    """The newest Landlock, and the last ABI before each gap was closed."""
    monkeypatch.setenv("DSH_NOTEBOOK_SANDBOX", request.param)


@pytest.fixture
def secret(folder):
    path = folder / ".plan-report" / "state.json"
    path.parent.mkdir()
    path.write_text("private")
    return path


@pytest.fixture
def bystander():
    """Another process of the user's, with a key in its environment."""
    with subprocess.Popen(["sleep", "99"], env={"KEY": "private"}) as process:
        yield process
        process.kill()


@levels
def test_files(spawn, step, secret, access):
    (step.stage / "input").write_text("data")
    (step.stage / "link").symlink_to(secret)
    reading = ["open('input').read()", "os.listdir()", "open('/etc/passwd')"]
    own = ["open(os.environ['TMPDIR'] + '/a', 'w')", "open(os.path.expanduser('~/a'), 'w')"]
    writing = [
        "open('new', 'w')",
        "os.mkdir('made')",
        "os.chmod('input', 0o600)",
        "os.remove('input')",
    ]
    never = [
        f"open({name!r}, {mode!r})"
        for name in (str(secret), "link", "../../.plan-report/state.json")
        for mode in "ra"
    ]
    never += ["os.listdir('../..')", "open('../../new', 'w')", f"os.remove({str(secret)!r})"]
    allowed = step.allowed(reading + own + writing + never, access=access)
    assert allowed == reading + own + (writing if access != "read-shell" else [])


def test_a_linked_input_is_read_only_in_every_way(abi, step, secret):
    (step.stage / "large").symlink_to(secret)
    before = secret.stat()
    attempts = [
        "open('large').read()",
        "open('large', 'w')",
        "os.truncate('large', 0)",
        "os.open('large', os.O_RDONLY | os.O_TRUNC)",
        "os.chmod('large', 0o777)",
        "os.fchmod(os.open('large', os.O_RDONLY), 0o777)",
        "os.chmod('/proc/self/fd/%d' % os.open('large', os.O_RDONLY), 0o777)",
        "os.chown('large', -1, os.getgid())",
        "os.utime('large', (0, 0))",
        "os.utime(os.open('large', os.O_RDONLY))",
        "os.chmod('../..', 0o777)",
    ]
    assert step.allowed(attempts, linked=[secret]) == attempts[:1]
    for statement in ("link(os.readlink('large'), 'b')", "setxattr('large', 'user.a', b'b')"):
        assert not step.run(f"import os; os.{statement}", linked=[secret]).ok
    assert secret.stat().st_ctime_ns == before.st_ctime_ns
    assert secret.read_text() == "private"


def test_modes_and_dates_work_in_the_stage(abi, step):
    result = step.run(
        """
        set -e
        echo 'echo ran' > a.sh; chmod +x a.sh; ./a.sh
        touch -t 200101010000 a.sh; ln -s a.sh link; cp -p a.sh b.sh
        tar cf all.tar a.sh link; mkdir out; tar xf all.tar -C out
        python -c "import shutil; shutil.copytree('out', 'copy', symlinks=True)"
        """,
        "sh",
    )
    assert (result.stdout, result.stderr) == ("ran\n", "")
    copy, original = (step.stage / "copy" / "a.sh").stat(), (step.stage / "b.sh").stat()
    assert copy.st_mode & 0o100 and copy.st_mtime == original.st_mtime < 1e9


@pytest.mark.parametrize(
    "command",
    [
        "env touch new",
        "true & touch new",
        "echo 1>new",
        "sort -o input input",
        "sed -i s/b/c/ input",
    ],
)
def test_no_spelling_of_a_command_writes_at_read_shell(step, command):
    (step.stage / "input").write_text("b\na\n")
    result = step.run(command, "sh", access="read-shell")
    assert not result.ok
    assert "cannot change" in explain_denial(result, step.policy("read-shell"))
    assert {path.name: path.read_text() for path in step.stage.iterdir()} == {"input": "b\na\n"}


@levels
def test_network(abi, step, access):
    with (
        tempfile.TemporaryDirectory() as short,
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(f"{short}/s", family=socket.AF_UNIX),
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams,
    ):
        udp.bind(("127.0.0.1", 0))
        datagrams.bind(f"{short}/d")
        internet = [
            f"socket.socket().connect({tcp.getsockname()})",
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
        ]
        local = [
            f"socket.socket(socket.AF_UNIX).connect('{short}/s')",
            f"socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', '{short}/d')",
        ]
        assert step.allowed(internet + local, access=access) == internet * (access == "full")


@levels
def test_a_private_socket_stays_closed_through_a_link_or_an_input(abi, step, access):
    with (
        tempfile.TemporaryDirectory() as private,  # mode 700, as the embedded model's folder is
        socket.create_server(f"{private}/s", family=socket.AF_UNIX),
    ):
        (step.stage / "link").symlink_to(f"{private}/s")
        names = ("link", f"{private}/s")
        attempts = [f"socket.socket(socket.AF_UNIX).connect({name!r})" for name in names]
        assert step.allowed(attempts, access=access, linked=[private]) == []


def test_own_sockets_work_or_the_way_out_is_named(abi, step):
    with tempfile.TemporaryDirectory() as short:  # a socket's path is limited to about 100 bytes
        policy = Policy(scratch=short, write=(str(step.stage),))
        result = step.run(
            "import multiprocessing as m; print(m.Manager().list([1]))", policy=policy
        )
    assert result.stdout == "[1]\n" or ".Pool" in explain_denial(result, policy), result


@on_linux
def test_other_processes_are_out_of_reach(abi, step, bystander):
    name, pid = f"\0dsh-test-{bystander.pid}", bystander.pid
    own = "child = __import__('subprocess').Popen(['sleep', '9']); child.kill(); child.wait()"
    attempts = [
        own,
        f"socket.socket(socket.AF_UNIX).connect({name!r})",
        f"os.kill({pid}, 15)",
        f"__import__('resource').prlimit({pid}, 0, (1, 1))",
        *(f"open('/proc/{pid}/{part}').read()" for part in ("environ", "cmdline", "mem")),
        f"os.readlink('/proc/{pid}/cwd')",
    ]
    with socket.create_server(name, family=socket.AF_UNIX):
        assert step.allowed(attempts, access="full") == [own]
    assert bystander.poll() is None


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_names_and_tls_work_at_full(step, tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost"
    files = ["-out", certificate, "-keyout", key]
    subprocess.run([*request.split(), *files], check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with context.wrap_socket(socket.create_server(("127.0.0.1", 0)), server_side=True) as server:

        def greet():
            with server.accept()[0] as connection:
                connection.sendall(b"hello")

        threading.Thread(target=greet, daemon=True).start()
        code = f"""
            import os, socket, ssl
            os.path.exists("/etc/resolv.conf") and open("/etc/resolv.conf")
            plain = socket.create_connection(("localhost", {server.getsockname()[1]}))
            context = ssl.create_default_context()
            print(context.wrap_socket(plain, server_hostname="localhost").recv())
        """
        assert "no network" in explain_denial(step.run(code), step.policy())
        assert step.run(code, access="full").stdout == "b'hello'\n"


def test_denials_are_explained_and_other_failures_are_not(step, secret):
    assert "relative paths" in explain_denial(step.run(f"open({str(secret)!r})"), step.policy())
    assert explain_denial(step.run("open('absent')"), step.policy()) == ""
    assert explain_denial(step.run("print('Permission denied')"), step.policy()) == ""


@pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not installed")
def test_node_is_confined(spawn, step, secret):
    code = f"const fs = require('fs'); fs.writeFileSync('a', 'b'); fs.readFileSync('{secret}')"
    result = step.run(code, "node")
    assert (step.stage / "a").read_text() == "b"
    assert "relative paths" in explain_denial(result, step.policy())


@pytest.mark.parametrize("enforced", [True, False])
@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("sh", "env"),
        ("python", "import os; print(*map('='.join, os.environ.items()), sep='\\n')"),
        pytest.param("python", "print(open('/proc/self/environ').read())", marks=on_linux),
    ],
)
def test_no_key_reaches_the_code(spawn, step, monkeypatch, enforced, language, code):
    for name in ("OPENAI_API_KEY", "DATABASE_URL", "JPY_SESSION_NAME", "JUPYTERHUB_API_TOKEN"):
        monkeypatch.setenv(name, "hunter2")
    monkeypatch.setenv("https_proxy", "http://me:hunter2@localhost")
    policy = step.policy("full", enforced=enforced)
    said = step.run(code, language, policy=policy, env={"DSH_ITEM": "a b"}).stdout
    assert f"PATH={os.path.dirname(sys.executable)}:" in said
    assert "hunter2" not in said and "DSH_NOTEBOOK" not in said
    if "/proc" not in code:
        expected = {"DSH_ITEM=a b", f"HOME={step.scratch}/home", f"TMPDIR={step.scratch}/tmp"}
        assert expected <= set(said.splitlines())


def test_without_a_sandbox_code_runs_only_when_unconfined(run, folder, monkeypatch):
    monkeypatch.setenv("DSH_NOTEBOOK_SANDBOX", "none")
    assert (probe().enforced, probe().name) == (False, "none")
    refused = run("touch ran", "sh", policy=Policy(scratch=str(folder)))
    assert refused.exit_code == -1 and "--unconfined" in refused.stderr
    assert not (folder / "ran").exists()
    assert run("touch ran", "sh", policy=Policy(scratch=str(folder), enforced=False)).ok


def test_a_misspelt_sandbox_is_refused(monkeypatch):
    monkeypatch.setenv("DSH_NOTEBOOK_SANDBOX", "nnoe")
    with pytest.raises(BadInput, match="nnoe"):
        probe()


def test_no_file_name_enters_a_seatbelt_profile():
    name = '/a")) (allow default) ;'
    paths = {"list": [], "read": [name], "write": [], "use": []}
    _, _, profile, *rest = seatbelt.wrap(["sh"], paths, network=False)
    assert name not in profile and "remote ip" not in profile
    assert rest == ["-D", f"read0={name}", "sh"]
