"""Wheels of the core and of each vendor. They fill one `tritium` package and share no file."""

load(":python.bzl", "PythonInfo")
load(":toolchains.bzl", "run_python")

# The launchers are built against conda-forge's sysroot with glibc 2.28.
_TAG = "cp311-cp311-manylinux_2_28_x86_64"

def _wheel(ctx):
    files = {path: file for library in ctx.attr.libraries for path, file in library[PythonInfo].own.items()}
    wheel = ctx.actions.declare_file("{}-{}-{}.whl".format(ctx.attr.distribution.replace("-", "_"), ctx.attr.version, _TAG))
    manifest = json.encode({
        "name": ctx.attr.distribution,
        "version": ctx.attr.version,
        "summary": ctx.attr.summary,
        "tag": _TAG,
        "requires": ctx.attr.requires,
        "entry_points": ctx.attr.entry_points,
        "project": ctx.file.project.path if ctx.file.project else None,
        "files": {path: file.path for path, file in files.items()},
    })
    run_python(ctx, ctx.file._packer, [manifest, wheel.path], files.values() + ctx.files.project, [wheel], "PackWheel")
    return [DefaultInfo(files = depset([wheel]))]

wheel = rule(
    _wheel,
    attrs = {
        "distribution": attr.string(mandatory = True),
        "version": attr.string(mandatory = True),
        "summary": attr.string(mandatory = True),
        "libraries": attr.label_list(providers = [PythonInfo], doc = "Their own files, without their dependencies'."),
        "requires": attr.string_list(),
        "entry_points": attr.string_list_dict(doc = "`name = module` lines, by group."),
        "project": attr.label(allow_single_file = True, doc = "A pyproject.toml whose dependencies and scripts apply."),
        "_packer": attr.label(default = "//tools/bazel:pack_wheel.py", allow_single_file = True),
        "_python": attr.label(default = "@python"),
    },
)
