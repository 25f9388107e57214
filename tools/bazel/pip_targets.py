"""Prints a BUILD file with one target for each distribution that is installed in a folder."""

from __future__ import annotations

import importlib.metadata
import re
import sys


def target_name(requirement: str) -> str:
    return re.sub(r"[-_.]+", "_", re.split(r"[^\w.-]", requirement)[0]).lower()


def main(folder: str) -> None:
    installed = {target_name(found.name): found for found in importlib.metadata.distributions(path=[folder])}
    print('load("@tritium//tools/bazel:python.bzl", "installed_package")')
    print('package(default_visibility = ["//visibility:public"])')
    for name, distribution in sorted(installed.items()):
        # Scripts lie outside the folder, a label cannot hold a colon, and no package needs its own tests.
        paths = sorted(
            str(path) for path in distribution.files or () if not re.search(r"^\.\.|[ :]|/tests/", str(path))
        )
        needed = {target_name(requirement) for requirement in distribution.requires or () if "extra" not in requirement}
        files = [f"{folder}/{path}" for path in paths]
        print(f"installed_package(name={name!r}, files={files!r}, deps={sorted(needed & installed.keys())!r})")


if __name__ == "__main__":
    main(sys.argv[1])
