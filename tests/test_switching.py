"""`--enable`, `--disable`, `--doctor` and commands, in a throwaway environment that has a make-believe upstream."""

import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import tritium

HOME = Path(tritium.__file__).parent.parent
OURS, UPSTREAMS = f"{tritium.__version__} tritium {tritium.__version__}", "1.2.3 triton 1.2.3"
ASK = (
    "from importlib.metadata import version; before = version('triton'); "
    "import triton; print(before, triton.__name__, version('triton'))"
)


class Environment:
    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.folder, self.site = folder, next(folder.glob("lib/python*/site-packages"))
        self.write("triton/__init__.py", "")
        self.write("triton-1.2.3.dist-info/METADATA", "Name: triton\nVersion: 1.2.3\n")
        self.write("triton-1.2.3.dist-info/top_level.txt", "triton\n")
        (self.site / "tritium").symlink_to(HOME / "tritium")

    def write(self, name, text):
        (self.site / name).parent.mkdir(exist_ok=True)
        (self.site / name).write_text(text)

    def command(self, name, code):
        path = self.folder / "bin" / name
        path.write_text(f"#!{self.folder}/bin/python\n{code}\n")
        path.chmod(0o755)

    def run(self, *args, **variables):
        variables = {"PATH": os.defpath, **variables}
        command = [self.folder / "bin/python", *args]
        return subprocess.run(command, env=variables, cwd=self.folder, capture_output=True, text=True)

    def says(self, *args, **variables):
        done = self.run(*args, **variables)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    def files(self):
        return {path: path.read_bytes() for path in [*self.site.glob("*.pth"), *self.site.glob("triton*/*.*")]}


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path / "env")


def test_enabling_switches_every_process_and_disabling_leaves_no_trace(environment):
    before = environment.files()
    assert environment.says("-c", ASK) == UPSTREAMS
    assert f"Wrote {environment.site}/tritium-enabled.pth" in environment.says("-m", "tritium", "--enable")
    assert "Nothing changed" in environment.says("-m", "tritium", "--enable")
    assert set(environment.files()) - set(before) == {environment.site / "tritium-enabled.pth"}
    assert environment.says("-c", ASK) == environment.says("-I", "-c", ASK) == OURS
    assert environment.says("-c", ASK, PYTHONPATH=str(environment.site)) == OURS
    assert "Deleted" in environment.says("-m", "tritium", "--disable")
    assert "Nothing changed" in environment.says("-m", "tritium", "--disable")
    assert environment.says("-c", ASK) == UPSTREAMS and environment.files() == before


def test_the_runtime_can_be_imported_while_triton_is_mocked(environment):
    code = "import sys, triton; sys.modules['triton'] = sys; from triton.runtime import jit; print(jit.__name__)"
    environment.says("-m", "tritium", "--enable")
    assert environment.says("-c", code).strip() == "tritium.runtime.jit"


def test_a_process_that_never_imports_triton_loads_next_to_nothing(environment):
    code = "import sys; print(*sys.modules)"
    before = set(environment.says("-c", code).split())
    environment.says("-m", "tritium", "--enable")
    added = set(environment.says("-c", code).split()) - before
    assert {name for name in added if not name.startswith("importlib")} <= {
        "tritium",
        "tritium.alias",
        "__future__",
        "warnings",
    }


@pytest.mark.parametrize("leaves_a_folder", [False, True])
def test_uninstalling_leaves_a_working_environment(environment, leaves_a_folder):
    environment.says("-m", "tritium", "--enable")
    (environment.site / "tritium").unlink()
    if leaves_a_folder:
        (environment.site / "tritium").mkdir()
    assert environment.says("-c", ASK) == UPSTREAMS


def test_a_checkout_that_is_not_installed_can_be_enabled(environment):
    (environment.site / "tritium").unlink()
    environment.says("-m", "tritium", "--enable", PYTHONPATH=str(HOME))
    assert environment.says("-c", ASK) == OURS


def test_the_switch_reaches_other_users_whatever_the_umask(environment):
    environment.says("-c", "import os, tritium.environment as e; os.umask(0o077); e.enable()")
    assert (environment.site / "tritium-enabled.pth").stat().st_mode & 0o777 == 0o644


def test_an_emptied_switch_is_written_again(environment):
    environment.write("tritium-enabled.pth", "")
    assert "Wrote" in environment.says("-m", "tritium", "--enable")
    assert environment.says("-c", ASK) == OURS


def test_a_switch_that_has_no_effect_is_not_called_done(environment):
    (environment.site / "tritium").unlink()
    environment.write("tritium/alias.py", "")  # An older release, which hides the checkout.
    environment.write("tritium/__init__.py", "")
    before = environment.files()
    done = environment.run("-m", "tritium", "--enable", PYTHONPATH=str(HOME))
    assert done.returncode == 1 and "older Tritium" in done.stderr and environment.files() == before


def test_a_file_that_cannot_be_written_is_named(environment):
    (environment.site / "tritium-enabled.pth").mkdir()
    done = environment.run("-m", "tritium", "--enable")
    assert done.returncode == 1 and "error: cannot write" in done.stderr and "Traceback" not in done.stderr


def test_a_command_and_its_children_get_tritium(environment):
    child = f"import subprocess, sys; sys.stdout.flush(); subprocess.run([sys.executable, '-c', {ASK!r}])"
    environment.command("serve", f"{ASK}\n{child}\nprint(sys.argv[1:]); sys.exit(3)")
    (environment.folder / "serve").mkdir()  # As in a checkout of the project that the command is named after.
    done = environment.run("-m", "tritium", "serve", "--check", "--", "-m")
    assert (done.stdout.splitlines(), done.stderr, done.returncode) == ([OURS, OURS, "['--check', '--', '-m']"], "", 3)
    assert environment.says("-m", "tritium", "env", environment.folder / "bin/python", "-c", ASK) == OURS


def test_the_environments_own_sitecustomize_still_runs(environment):
    environment.write("sitecustomize.py", "VALUE = 7")
    environment.command("serve", "import sitecustomize; print(sitecustomize.VALUE)")
    assert environment.says("-m", "tritium", "serve") == "7"


def test_the_doctor_says_which_triton_answers(environment):
    assert "upstream (triton 1.2.3)" in environment.says("-m", "tritium", "--doctor")
    environment.says("-m", "tritium", "--enable")
    assert f"Tritium, by {environment.site}/tritium-enabled.pth" in environment.says("-m", "tritium", "--doctor")


PLUGIN = """
from tritium.backends import Plugin
from tritium.backends.doctor import Finding

plugin = Plugin(interface=1, target="tpu", backend=":Nothing", doctor="tpu:examine")

def examine():
    yield Finding("assembler", "/opt/tpu/as")
    raise OSError("no bus")
"""


def test_each_backend_supplies_its_own_part_and_a_broken_one_hides_no_other(tmp_path):
    (tmp_path / "tpu.py").write_text(PLUGIN)
    (tmp_path / "tpu-1.dist-info").mkdir()
    (tmp_path / "tpu-1.dist-info/METADATA").write_text("Name: tpu\nVersion: 1\n")
    (tmp_path / "tpu-1.dist-info/entry_points.txt").write_text("[tritium.backends]\ntpu = tpu\ngone = gone\n")
    variables = {"PYTHONPATH": os.pathsep.join([*sys.path, str(tmp_path)]), "TRITON_PTXAS_PATH": "/nowhere"}
    report = subprocess.check_output(
        [sys.executable, "-m", "tritium", "--doctor"], env=os.environ | variables, text=True
    )
    parts = {part.split()[0]: " ".join(part.split()[1:]) for part in report.split("\n\n")}
    assert parts["tpu"] == "ok package tpu ok assembler /opt/tpu/as missing backend OSError('no bus')"
    assert "the backend in gone cannot be loaded" in parts["gone"]
    assert "correct TRITON_PTXAS_PATH" in parts["cuda"] and "ok processor cpu:" in parts["cpu"]
    assert "ld.lld" in parts["hip"] and "bishengir-compile" in parts["npu"]
