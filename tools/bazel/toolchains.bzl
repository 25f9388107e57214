"""A pinned toolchain as a target, so that an action or a test sees it only by declaring it."""

ToolsInfo = provider(
    doc = "Programs and the files that they read.",
    fields = {
        "commands": "The file of each program, by its name on PATH.",
        "files": "Everything, as a depset.",
        "environment": "Variables, each with a path under the runfiles.",
    },
)

def _pinned_toolchain(ctx):
    programs = [target.files.to_list()[0] for target in ctx.attr.programs]
    home = ctx.label.workspace_name + "/env"
    return [ToolsInfo(
        commands = dict(zip(ctx.attr.names, programs)),
        files = depset(programs + ctx.files.files),
        environment = {ctx.attr.home_variable: home} if ctx.attr.home_variable else {},
    )]

_pinned_toolchain_rule = rule(
    _pinned_toolchain,
    attrs = {
        "names": attr.string_list(),
        "programs": attr.label_list(allow_files = True),
        "files": attr.label_list(allow_files = True),
        "home_variable": attr.string(),
    },
)

def pinned_toolchain(commands, **attributes):
    _pinned_toolchain_rule(names = [name for name, _ in commands], programs = [path for _, path in commands], **attributes)

def run_python(ctx, script, arguments, inputs, outputs, mnemonic):
    """Runs a script of the standard library alone with the pinned Python, which is `ctx.attr._python`."""
    python = ctx.attr._python[ToolsInfo]
    ctx.actions.run(
        executable = python.commands["python"],
        arguments = ["-I", "-S", "-B", script.path] + arguments,
        inputs = depset([script] + inputs, transitive = [python.files]),
        outputs = outputs,
        mnemonic = mnemonic,
    )
