"""The disk cache: one folder for each key, whose files appear whole or not at all."""

from __future__ import annotations

import base64
import contextlib
import functools
import hashlib
import importlib.util
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping

from tritium import knobs as knobs
from tritium.backends import GPUTarget, find_plugin, make_backend, plugins

_NO_CODEGEN = {"__pycache__", "simulator", "tests"}


def _base32(key: str) -> str:
    """The folder's name for a hexadecimal key."""
    return base64.b32encode(bytes.fromhex(key)).decode().rstrip("=")


class CacheManager(ABC):
    """Files under one key. `TRITON_CACHE_MANAGER=module:Class` selects a subclass."""

    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        self.key = key

    @abstractmethod
    def get_file(self, filename: str) -> str | None:
        """The path of a file, if it is there."""

    @abstractmethod
    def put(self, data: object, filename: str, binary: bool = True) -> str:
        """Stores a file, and gives its path."""

    def has_file(self, filename: str) -> bool:
        return self.get_file(filename) is not None

    def get_group(self, filename: str) -> dict[str, str] | None:
        path = self.get_file(f"__grp__{filename}")
        if path is None:
            return None
        with open(path, encoding="utf-8") as file:
            return {name: child for name, child in json.load(file)["child_paths"].items() if os.path.exists(child)}

    def put_group(self, filename: str, group: Mapping[str, str]) -> str:
        return self.put(json.dumps({"child_paths": dict(group)}), f"__grp__{filename}", binary=False)


class FileCacheManager(CacheManager):
    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        super().__init__(key)
        root = knobs.cache.dump_dir if dump else knobs.cache.override_dir if override else knobs.cache.dir
        self.cache_dir = os.path.join(root, key)
        self.lock_path = os.path.join(self.cache_dir, "lock")

    def _make_path(self, filename: str) -> str:
        return os.path.join(self.cache_dir, filename)

    def get_file(self, filename: str) -> str | None:
        path = self._make_path(filename)
        return path if os.path.exists(path) else None

    def put(self, data: object, filename: str, binary: bool = True) -> str:
        # Writers need no lock: each renames a whole file into place, and all write the same content.
        path = self._make_path(filename)
        partial = f"{path}.{os.urandom(8).hex()}.tmp"
        os.makedirs(self.cache_dir, exist_ok=True)
        try:
            with open(partial, "wb") as file:
                file.write(data if isinstance(data, bytes) else str(data).encode())
            os.replace(partial, path)
        except BaseException:
            with contextlib.suppress(OSError):
                os.remove(partial)
            raise
        return path


def get_cache_manager(key: str) -> CacheManager:
    manager: CacheManager = (knobs.cache.manager_class or FileCacheManager)(_base32(key))
    return manager


def get_dump_manager(key: str) -> CacheManager:
    return FileCacheManager(_base32(key), dump=True)


def get_override_manager(key: str) -> CacheManager:
    return FileCacheManager(_base32(key), override=True)


def load(key: str, filename: str) -> bytes | None:
    """What `store` put there; None if it is missing, unreadable or damaged."""
    try:
        path = get_cache_manager(key).get_file(filename)
        if path is None:
            return None
        with open(path, "rb") as file:
            checksum, content = file.readline(), file.read()
    except OSError:
        return None
    return content if checksum.strip() == hashlib.sha256(content).hexdigest().encode() else None


def store(key: str, filename: str, content: bytes) -> None:
    """Keeps `content` after a line with its checksum. A folder that is full or read-only costs only a warning."""
    try:
        get_cache_manager(key).put(hashlib.sha256(content).hexdigest().encode() + b"\n" + content, filename)
    except OSError as error:
        import warnings

        warnings.warn(
            f"Tritium cannot write to its cache in {knobs.cache.dir} ({error.strerror}), so kernels will be compiled "
            "again in each process; set TRITON_CACHE_DIR to another folder",
            stacklevel=1,
        )


@functools.cache
def package_digest(package: str, recursive: bool = True) -> str:
    """A digest of the code of a package, found without importing it."""
    digest = hashlib.sha256()
    spec = importlib.util.find_spec(package)
    assert spec is not None
    paths = [] if spec.submodule_search_locations or not spec.origin else [spec.origin]
    for root in spec.submodule_search_locations or ():
        for folder, folders, files in os.walk(root):
            folders[:] = sorted(set(folders) - _NO_CODEGEN) if recursive else []
            paths += [os.path.join(folder, name) for name in sorted(files) if name.endswith((".py", ".ll", ".bc"))]
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            digest.update(os.path.basename(path).encode() + file.read())
    return digest.hexdigest()


@functools.cache
def core_key() -> str:
    """Changes with the code that all targets share, and with LLVM's version. It is never equal to upstream's key."""
    digests = [package_digest(f"tritium.{package}") for package in ("ir", "language", "compiler", "runtime")]
    digests += [package_digest(package, recursive=False) for package in ("tritium", "tritium.backends")]
    llvmlite = importlib.util.find_spec("llvmlite")
    if llvmlite is not None and llvmlite.origin is not None:
        with open(os.path.join(os.path.dirname(llvmlite.origin), "_version.py"), encoding="utf-8") as file:
            digests.append(file.read())
    return f"tritium-{hashlib.sha256(''.join(digests).encode()).hexdigest()}"


def target_key(target: GPUTarget) -> str:
    """Changes with all the code and the tools that compile for a target, and with no other vendor's."""
    return (
        f"{core_key()}-{package_digest(find_plugin(target.backend).package)}-{target!r}-{make_backend(target).hash()}"
    )


def triton_key() -> str:
    """Changes with the code of the core or of any backend. torch keys its own caches on it."""
    return "-".join([core_key(), *(package_digest(plugin.package) for plugin in plugins())])
