"""Computers unlike ours: other wheels, no LLVM, narrow encodings, no fonts, no child processes."""

import inspect
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import graphviz
import pytest
from packaging.requirements import Requirement

import nodegrad as ng
from nodegrad.compiler.llvm import versions
from nodegrad.viz import Digraph, LayoutError

ROOT = Path(__file__).parent.parent


def python(*words, program=sys.executable, cwd=None, **environment):
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **environment}
    run = subprocess.run([program, *words], capture_output=True, cwd=cwd, env=environment)
    assert run.returncode == 0, run.stderr.decode(errors="replace")
    return run.stdout.decode("latin-1")


def requirements(monkeypatch, system, cpu, version=(3, 13), libc="glibc", bits=64, gil=True):
    """What pip would install from a clone on such a computer."""
    dependencies = runpy.run_path(ROOT / "setup.py")["dependencies"]
    with monkeypatch.context() as patch:
        patch.setattr("platform.libc_ver", lambda: (libc, ""))
        patch.setattr("platform.machine", lambda: cpu)
        patch.setattr("sysconfig.get_config_var", {"Py_GIL_DISABLED": not gil}.get)
        patch.setattr(sys, "platform", system)
        patch.setattr(sys, "maxsize", 2 ** (bits - 1) - 1)
        patch.setattr(sys, "version_info", version)
        lines = dependencies()
    where = {"sys_platform": system, "platform_machine": cpu, "python_version": f"3.{version[1]}"}
    return {r.name: r for r in map(Requirement, lines) if not r.marker or r.marker.evaluate(where)}


@pytest.mark.parametrize(
    "system, cpu, details, wheels",
    [
        ("linux", "x86_64", {}, "llvmlite pygraphviz"),
        ("linux", "aarch64", {}, "llvmlite pygraphviz"),
        ("darwin", "arm64", {}, "llvmlite pygraphviz"),
        ("darwin", "x86_64", {}, "llvmlite pygraphviz"),
        ("darwin", "x86_64", {"version": (3, 14)}, "pygraphviz"),
        ("win32", "AMD64", {}, "llvmlite pygraphviz"),
        ("win32", "ARM64", {}, "llvmlite"),
        ("win32", "ARM64", {"version": (3, 11)}, ""),
        ("win32", "x86", {"bits": 32}, ""),
        ("win32", "AMD64", {"bits": 32}, ""),
        ("linux", "aarch64", {"bits": 32}, ""),
        ("linux", "x86_64", {"libc": ""}, ""),
        ("linux", "aarch64", {"libc": "musl"}, ""),
        ("linux", "x86_64", {"gil": False}, ""),
        ("linux", "x86_64", {"gil": False, "version": (3, 14)}, "llvmlite"),
        ("freebsd14", "arm64", {}, ""),
        ("emscripten", "wasm32", {"bits": 32}, ""),
    ],
)
def test_we_ask_only_for_wheels_that_exist(monkeypatch, system, cpu, details, wheels):
    names = requirements(monkeypatch, system, cpu, **details).keys()
    assert names & {"llvmlite", "pygraphviz"} == set(wheels.split())


@pytest.mark.parametrize("pinned", ["0.43.0", "0.44.0", "0.45.1"])
def test_installing_keeps_the_llvmlite_that_numba_pinned(monkeypatch, pinned):
    """.ci/wheel-test runs beside the real numba."""
    assert pinned in requirements(monkeypatch, "linux", "x86_64")["llvmlite"].specifier


def test_splats_are_spelled_out_for_llvm_15():
    line = "%r = select <2 x i1> %c, <2 x i64> splat (i64 -7), <2 x i64> splat (i64 1)"
    spelled = "%r = select <2 x i1> %c, <2 x i64> <i64 -7, i64 -7>, <2 x i64> <i64 1, i64 1>"
    assert versions._without_splats(line) == spelled


FORBID = """
import ctypes
if ctypes.CDLL(None).prctl(65, 1, 0, 0, 0):  # PR_SET_MDWE, PR_MDWE_REFUSE_EXEC_GAIN
    print("old kernel")
    sys.exit()
"""
TRAIN = """
model = nn.MLP(2, [4, 1], activation="tanh", seed=0)
history = nn.fit(model, [[0, 0], [0, 1], [1, 0], [1, 1]], [-1, 1, 1, -1], epochs=10_000)
assert history.loss[-1] < 0.01
print("natively" if history.compiled else "eagerly")
try:
    machine.compile_module("define i64 @main() { ret i64 0 }", machine.host(), 0)
except Unavailable as error:
    print(error)
"""


@pytest.mark.parametrize(
    "trouble, cause",
    [
        ("", "natively"),  # or the others might be eager only because the job is small
        (FORBID, "forbids executable memory"),
        ("machine.host()" + FORBID, "forbids executable memory"),
        ("sys.modules['llvmlite'] = None", "needs llvmlite"),
        ("sys.modules['llvmlite.binding'] = None", "needs llvmlite"),
        ("import llvmlite; llvmlite.__version__ = '0.43.0'", "older"),
    ],
    ids=["no trouble", "forbidden", "forbidden later", "missing", "broken", "old"],
)
def test_without_native_code_fit_trains_eagerly(trouble, cause):
    if FORBID in trouble and sys.platform != "linux":
        pytest.skip("prctl is Linux's")
    imports = (
        "import sys; from nodegrad import nn; from nodegrad.compiler import Unavailable; "
        "from nodegrad.compiler.llvm import machine\n"
    )
    output = python("-c", imports + trouble + TRAIN)
    if "old kernel" in output:
        pytest.skip("this kernel cannot forbid executable memory")
    assert cause in output and ("eagerly" in output) == bool(trouble)


@pytest.mark.parametrize("encoding, name", [("cp1252", "θ"), ("ascii", "é"), ("cp437", "重")])
def test_narrow_encodings(tmp_path, encoding, name):
    narrow = {"cwd": tmp_path, "PYTHONIOENCODING": encoding}
    output = python("-m", "nodegrad", f"{name}*2", f"{name}=2", "-o", f"{name}.dot", **narrow)
    assert "passed" in output and f"Wrote {ascii(name)[1:-1]}.dot" in output
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)
    assert "passed" in python("-c", "".join(examples), **narrow)


@pytest.mark.skipif(sys.platform != "linux", reason="fonts come from fontconfig on Linux")
def test_with_no_fonts_only_pictures_that_need_none_are_drawn(back_end, tmp_path, monkeypatch):
    picture = ng.draw(ng.Value(2.0, label="x") * 3, tmp_path / "with.png")
    (tmp_path / "fonts.conf").write_text("<fontconfig/>")
    monkeypatch.setenv("FONTCONFIG_FILE", str(tmp_path / "fonts.conf"))
    for name in ("without.png", "without.pdf"):
        with pytest.raises(LayoutError, match="no fonts"):
            picture.save(tmp_path / name)
        assert not (tmp_path / name).exists()
    with pytest.raises(LayoutError, match="no fonts"):
        Digraph(body=["a"]).pipe("jpg")
    assert re.search(r"<text[^>]*>x\b", picture.svg)


@pytest.mark.parametrize(
    "name, value, cause",
    [
        ("frozen", True, "frozen"),
        ("executable", "/opt/qgis/qgis", "embedded"),
        ("executable", None, "embedded"),
        ("executable", "/nowhere/python", "cannot start"),
        ("platform", "emscripten", "Pyodide"),
        ("platform", "wasi", "child process"),
    ],
)
def test_where_no_second_python_can_start(tmp_path, monkeypatch, name, value, cause):
    picture = ng.draw(ng.Value(2.0) * 3)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(sys, name, value, raising=False)
    with pytest.raises(LayoutError, match=cause):
        picture.save(tmp_path / "graph.svg")
    assert picture.save(tmp_path / "graph.dot").exists()


@pytest.mark.skipif(not shutil.which("dot"), reason="no dot binary")
def test_a_frozen_app_draws_with_dot(monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    assert "<svg" in ng.draw(ng.Value(2.0) * 3).svg


def test_pygraphviz_on_sys_path_only(tmp_path):
    python("-m", "venv", "--without-pip", tmp_path / "bare")
    bare = shutil.which("python", path=next((tmp_path / "bare").glob("*/activate")).parent)
    draw = "import nodegrad as ng; assert '<svg' in ng.draw(ng.Value(2)).svg"
    python("-c", f"import sys; sys.path += {sys.path}; {draw}", program=bare, PATH="")


@pytest.mark.parametrize("method", ["pipe", "render"])
def test_digraph_takes_the_arguments_of_graphviz(method):
    ours, theirs = (
        [(p.name, p.kind, p.default) for p in inspect.signature(f).parameters.values()]
        for f in (getattr(Digraph, method), getattr(graphviz.Digraph, method))
    )
    assert ours == theirs


@pytest.mark.skipif(not shutil.which("dot"), reason="graphviz.Digraph needs a dot binary")
@pytest.mark.parametrize(
    "options",
    [
        {"filename": "g", "overwrite_source": True},
        {"filename": "g.svg", "outfile": "g.svg"},
        {"outfile": "old.svg", "raise_if_result_exists": True},
        {"outfile": "new.svg", "raise_if_result_exists": True, "cleanup": True},
        {"overwrite_source": True, "raise_if_result_exists": True},
        {"directory": "d", "renderer": "svg", "formatter": "core", "quiet": True},
        {"formatter": "core"},
        {"outfile": "bare"},
        {"format": "nonsense"},
        {"engine": "nonsense"},
    ],
    ids=str,
)
def test_render_does_what_graphviz_does(tmp_path_factory, monkeypatch, options):
    def outcome(kind):
        monkeypatch.chdir(tmp_path_factory.mktemp("render"))
        Path("old.svg").touch()
        try:
            path = kind("G", format="svg", body=["a -> b\n"]).render(**options)
        except Exception as error:
            return type(error)
        return path, sorted(Path().rglob("*")), "<svg" in Path(path).read_text()

    assert outcome(Digraph) == outcome(graphviz.Digraph)


def test_render_overwrites_its_source_when_told_to(tmp_path):
    path = tmp_path / "g.svg"
    Digraph(body=["a"]).render(path, outfile=path, overwrite_source=True, cleanup=True)
    assert "<svg" in path.read_text()


def test_neato_no_op_keeps_the_positions_given(back_end):
    graph = Digraph(engine="neato", body=['a [pos="0,0"] b [pos="720,0"]'])
    plain = graph.pipe("plain", neato_no_op=2, encoding="ascii")
    a, b = map(float, re.findall(r"node \w (\S+)", plain))
    assert b - a == pytest.approx(10, abs=0.01)  # inches
