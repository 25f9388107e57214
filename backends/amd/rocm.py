"""Finds the parts of ROCm: by a switch, else in the installation, else on the PATH."""

import os
import re
import shutil
import subprocess

from tritium.backends.amd.options import switches
from tritium.errors import MissingTool

DEVICE_LIBRARIES = ("ocml.bc", "ockl.bc")
LLVM_VERSION = 22


def root() -> str:
    return switches.rocm_path or "/opt/rocm"


def _program(names: tuple[str, ...], chosen: str | None, purpose: str, switch: str) -> str:
    folders = [os.path.join(root(), folder) for folder in ("llvm/bin", "lib/llvm/bin", "bin")]
    path = os.pathsep.join([*folders, *os.get_exec_path()])
    for name in [chosen] if chosen else names:
        if found := shutil.which(name, path=path):
            return found
    where = (
        f"{switch} is {chosen!r}, which is no program" if chosen else f"it is neither under {root()} nor on the PATH"
    )
    raise MissingTool(f"{purpose} needs LLVM's {names[-1]}, but {where}. Set ROCM_PATH or {switch}")


def linker() -> str:
    return _program(
        (f"ld.lld-{LLVM_VERSION}", "ld.lld"), switches.lld_path, "linking an AMD code object", "TRITON_HIP_LLD_PATH"
    )


def code_generator() -> str:
    purpose, switch = "inline assembly for an AMD GPU", "TRITIUM_HIP_LLC_PATH"
    path = _program((f"llc-{LLVM_VERSION}", "llc"), switches.llc_path, purpose, switch)
    version = re.search(r"version (\d+)", subprocess.run([path, "--version"], capture_output=True, text=True).stdout)
    if version is None or int(version[1]) < LLVM_VERSION:
        raise MissingTool(f"{purpose} needs the llc of LLVM {LLVM_VERSION}, but {path} is older. Set {switch}")
    return path


def device_libraries() -> list[str]:
    """The paths of ocml and ockl; none if they are not installed."""
    chosen = switches.device_library_path
    for folder in [chosen] if chosen else [os.path.join(root(), part, "amdgcn/bitcode") for part in ("", "lib")]:
        paths = [os.path.join(folder, name) for name in DEVICE_LIBRARIES]
        if all(map(os.path.isfile, paths)):
            return paths
    return []
