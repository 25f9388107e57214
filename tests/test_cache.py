import errno
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

import tritium
import tritium.language as tl
from tritium import knobs
from tritium.cache import store
from tritium.compiler import ASTSource
from tritium.runtime.cache import FileCacheManager, get_cache_manager

SIMULATE = [sys.executable, "-m", "tritium", "--simulate", "cuda:80"]
SCRIPT = """
import sys
import numpy as np
import tritium
import tritium.language as tl

@tritium.jit
def put(out):
    tl.store(out, VALUE)

VALUE = tl.constexpr(int(sys.argv[1]))
out = np.zeros(1, np.int32)
put[(1,)](out)
print(out[0], any(name in sys.modules for name in ("llvmlite.binding", "tritium.ir.tile", "tritium.language.ops")))
"""


@tritium.jit
def put(out):
    tl.store(out, 1)


@pytest.fixture
def hits(tmp_path):
    seen = []
    with knobs.cache.scope(), knobs.compilation.scope():
        knobs.cache.dir = str(tmp_path / "cache")
        knobs.compilation.listener = lambda cache_hit, **_: seen.append(cache_hit)
        yield seen


def build(**options):
    return tritium.compile(ASTSource(put, {"out": "*i32"}), "cuda:80", options)


def test_an_entry_holds_the_whole_kernel(hits):
    first, second = build(), build()
    assert hits == [False, True]
    assert (first.asm.made, first.launch, first.metadata) == (second.asm.made, second.launch, second.metadata)


def test_options_and_switches_are_in_the_key(hits):
    hashes = {build().hash, build(num_warps=2).hash}
    knobs.compilation.disable_line_info = True
    assert len(hashes | {build().hash}) == 3


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"st.", b"ld.")]
)
def test_a_damaged_entry_is_made_again(hits, tmp_path, damage):
    ptx = build().asm["ptx"]
    (entry,) = tmp_path.glob("cache/*/kernel.tritium")
    entry.write_bytes(damage(entry.read_bytes()))
    assert build().asm["ptx"] == build().asm["ptx"] == ptx
    assert hits == [False, False, True]


def test_an_entry_that_is_copied_over_another_is_not_used(hits, tmp_path):
    def entry(kernel):
        return Path(get_cache_manager(kernel.hash).get_file("kernel.tritium"))

    first, second = build(), build(pack_programs=False)
    entry(second).write_bytes(entry(first).read_bytes())
    assert build(pack_programs=False).asm["ptx"] == second.asm["ptx"] != first.asm["ptx"]
    assert hits == [False, False, False]


def test_without_its_trails_an_entry_is_found_by_its_ir(hits, tmp_path):
    build()
    (trails,) = tmp_path.glob("cache/*/trails.tritium")
    trails.unlink()
    build()
    assert hits == [False, True] and trails.exists()


@pytest.fixture
def no_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def test_nobody_else_may_write_an_entry(hits, tmp_path, no_umask):
    knobs.cache.dir = str(tmp_path / "home" / "cache")
    build()
    assert not [path for path in tmp_path.rglob("*") if path.stat().st_mode & 0o022]


@pytest.mark.parametrize("mode, is_shared", [(0o755, False), (0o1777, False), (0o775, True)])
def test_what_others_could_have_written_is_used_only_in_a_shared_folder(hits, tmp_path, no_umask, mode, is_shared):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache").chmod(mode)
    build()
    (entry,) = tmp_path.glob("cache/*/kernel.tritium")
    assert bool(entry.stat().st_mode & 0o020) == is_shared
    entry.chmod(0o664)
    build()
    assert hits == [False, is_shared]


def test_the_bound_drops_only_the_least_recently_used_code(hits, tmp_path):
    knobs.cache.size = 2**20
    keys = [f"{index:064x}" for index in range(40)]
    others = [
        Path(get_cache_manager(key).put(bytes(2**20), name))
        for key, name in zip(keys[1:], ["autotune.json", "autotune-1.json", "upstream.cubin"], strict=False)
    ]
    for index, key in enumerate(keys):
        store.save(key, "kernel", bytes(60_000))
        os.utime(get_cache_manager(key).get_file("kernel.tritium"), (index, index))
        assert store.load(keys[0], "kernel")
        assert sum(path.stat().st_size for path in tmp_path.glob("cache/*/*.tritium")) <= 2**20
    kept = [index for index, key in enumerate(keys) if store.load(key, "kernel")]
    assert len(kept) > 10 and kept == [0, *range(41 - len(kept), 40)]
    assert all(path.exists() for path in others)
    assert len(list(tmp_path.glob("cache/*/"))) <= len(kept) + len(others) + 1


def test_what_a_killed_writer_left_is_removed(hits, tmp_path):
    folder = tmp_path / "cache" / "ENTRY"
    folder.mkdir(parents=True)
    old, new, upstreams = (folder / name for name in (f"kernel.tritium.{0:016}.tmp", f"a.{1:016}.tmp", "tmp.pid_1_a"))
    for path in (old, new, upstreams):
        path.touch()
        if path != new:
            os.utime(path, (time.time() - 7200,) * 2)
    build()
    assert set(folder.iterdir()) == {new, upstreams}


def test_a_folder_that_cannot_be_made_costs_a_warning(hits, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    with pytest.warns(UserWarning, match="cannot write to its cache"):
        assert "st.global" in build().asm["ptx"]


def test_a_write_that_fails_leaves_nothing(hits, tmp_path, monkeypatch):
    def full(*args):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    with pytest.warns(UserWarning, match="No space left"):
        build()
    assert not list(tmp_path.glob("cache/*/*"))


def test_a_users_manager_sees_the_files(hits):
    class Recording(FileCacheManager):
        def put(self, data, filename, binary=True):
            hits.append(filename)
            return super().put(data, filename, binary)

    knobs.cache.manager_class = Recording
    build()
    assert hits[0] == "kernel.tritium"


def run_at_once(tmp_path, values):
    script = tmp_path / "script.py"
    if not script.exists():
        script.write_text(SCRIPT)
    started = [subprocess.Popen([*SIMULATE, script, str(value)], stdout=subprocess.PIPE) for value in values]
    return [process.communicate()[0].decode().split() for process in started]


def test_a_later_process_loads_no_compiler_and_sees_a_changed_global(hits, tmp_path):
    assert run_at_once(tmp_path, [123]) == [["123", "True"]]
    assert run_at_once(tmp_path, [123, 1234]) == [["123", "False"], ["1234", "True"]]
