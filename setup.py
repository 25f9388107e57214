"""Builds the native launchers: each `backends/**/NAME.cc` becomes the extension module `_NAME` beside it.

python setup.py build_ext --inplace                    # all of them, in parallel
python setup.py build_ext --inplace --backends=nvidia  # only those of the named folders
"""

import os
from pathlib import Path

from pybind11.setup_helpers import Pybind11Extension, build_ext
from setuptools import setup

BACKENDS = Path("backends")


def extension(source: Path) -> Pybind11Extension:
    headers = [*BACKENDS.glob("include/**/*.h"), *source.parent.glob("*.h")]
    return Pybind11Extension(
        ".".join(["tritium", *source.parent.parts, f"_{source.stem}"]),
        [str(source)],
        include_dirs=[str(BACKENDS / "include")],
        depends=sorted(map(str, headers)),
        libraries=["dl"],
        cxx_std=17,
        extra_compile_args=["-O2", "-pthread"],
        extra_link_args=["-pthread"],
    )


class BuildLaunchers(build_ext):
    user_options = [*build_ext.user_options, ("backends=", None, "comma-separated folders of backends/ to build")]

    def initialize_options(self) -> None:
        super().initialize_options()
        self.backends = ""
        self.parallel = os.cpu_count()

    def finalize_options(self) -> None:
        if self.backends:
            chosen = self.backends.split(",")
            if unknown := [name for name in chosen if not (BACKENDS / name).is_dir()]:
                raise SystemExit(f"error: backends/ has no folder {', '.join(unknown)}")
            self.distribution.ext_modules = [
                module
                for module in self.distribution.ext_modules
                if Path(module.sources[0]).parent == BACKENDS or Path(module.sources[0]).parts[1] in chosen
            ]
        super().finalize_options()


setup(
    ext_modules=[extension(source) for source in sorted(BACKENDS.rglob("*.cc")) if "tests" not in source.parts],
    cmdclass={"build_ext": BuildLaunchers},
)
