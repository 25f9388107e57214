import pytest

from tritium.backends import GPUTarget, make_backend, parse_target, plugins, registry
from tritium.errors import BackendError

PLUGIN = "from tritium.backends import Plugin\nplugin = Plugin(interface={}, target='toy', backend={!r})\n"
WORKING = PLUGIN.format(1, "tritium.backends.interpreter.compiler:InterpreterBackend")


@pytest.fixture
def install(tmp_path, monkeypatch, request):
    """Installs a distribution whose entry point `toy` names a package with the given source."""

    def install(source):
        package = f"toy_{abs(hash(request.node.name))}"
        (tmp_path / f"{package}.py").write_text(source)
        metadata = tmp_path / "toy-1.0.dist-info"
        metadata.mkdir()
        (metadata / "METADATA").write_text("Name: toy\nVersion: 1.0\n")
        (metadata / "entry_points.txt").write_text(f"[tritium.backends]\ntoy = {package}\n")
        monkeypatch.syspath_prepend(tmp_path)
        registry._in_entry_points.cache_clear()

    yield install
    registry._in_entry_points.cache_clear()


def test_an_entry_point_adds_a_target(install):
    install(WORKING)
    assert parse_target("toy:7") == GPUTarget("toy", 7, 1)
    assert make_backend("toy:7").parse_options({"num_warps": 2, "unknown": 1}).num_warps == 2


@pytest.mark.parametrize(
    "source, text",
    [
        ("raise OSError('no licence')", "cannot be loaded: OSError.'no licence'"),
        ("", "defines no `plugin`"),
        (PLUGIN.format(99, ""), "built for version 99 of the backend interface"),
        (PLUGIN.format(1, "absent:Backend"), "toy backend's backend cannot be loaded"),
    ],
    ids=range(4),
)
def test_a_broken_backend_says_why_and_harms_no_other(install, source, text):
    install(source)
    with pytest.raises(BackendError, match=text):
        make_backend("toy")
    assert "interpreter" in [plugin.target for plugin in plugins()]
    assert not {"toy", "interpreter"} & registry.backend_classes().keys()


def test_a_vendor_that_is_not_installed_names_its_package(monkeypatch):
    for source in ("_in_folders", "_in_entry_points"):
        monkeypatch.setattr(registry, source, dict)
    with pytest.raises(BackendError, match="install tritium-amd"):
        parse_target("hip:gfx942")
