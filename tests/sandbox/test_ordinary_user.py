import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}
HERE = Path(__file__).parent


@pytest.mark.skipif(sys.platform != "linux" or os.getuid(), reason="already an ordinary user")
def test_confinement_holds_for_an_ordinary_user():
    """Root's own Python may lie in root's home, so borrow the system's, with our packages."""
    python = shutil.which(f"python{sysconfig.get_python_version()}", path="/usr/local/bin:/usr/bin")
    libraries = [sysconfig.get_path("purelib"), str(HERE.parents[1])]
    if not python or subprocess.run(["ls", *libraries], capture_output=True, **NOBODY).returncode:
        pytest.skip("no ordinary user can reach this Python version and our packages")
    with tempfile.TemporaryDirectory() as place:
        os.chown(place, NOBODY["user"], NOBODY["group"])
        env = {"HOME": f"{place}/home", "PATH": "/usr/local/bin:/usr/bin:/bin"}
        options = {"env": env, "cwd": place, "text": True, "capture_output": True, **NOBODY}
        subprocess.run([python, "-m", "venv", "--without-pip", "home/env"], check=True, **options)
        packages = next(Path(place).glob("home/env/lib/*/site-packages"))
        (packages / "ours.pth").write_text("\n".join(libraries))
        files = [HERE / f"test_{name}.py" for name in ("access", "layouts", "cleanup")]
        files.append(HERE.parent / "executor/test_step_access.py")
        pytest_ = [f"{place}/home/env/bin/python", "-m", "pytest", "-qx", "-pno:cacheprovider"]
        done = subprocess.run(
            [*pytest_, f"--basetemp={place}/tmp", "-k", "not cold", *files], **options
        )
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr
