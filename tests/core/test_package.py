import ast
import graphlib
import importlib
import inspect
import pkgutil
import re
import shutil

import pytest

import ndgrad
from tests.core.support import ROOT, run_alone, run_python

pytestmark = pytest.mark.cpu_only
LAYERS = [
    "_base",
    "_core",
    "_cpu",
    "_cuda",
    "context",
    "_primitives",
    "_compiler",
    "_ops",
    "_mpi",
    "_autograd",
    "_graph",
    "_formats",
    "attribute autograd base engine error log name operator profiler recordio registry runtime util",
    "nd ndarray numpy random",
    "symbol",
    "executor",
    "image io",
    "numpy_extension visualization",
    "initializer lr_scheduler metric model monitor",
    "callback optimizer",
    "kvstore",
    "gluon module",
    "contrib executor_manager rnn test_utils",
    "_stubs _switch",
    "__init__ __main__",
]
HEIGHTS = {name: at for at, names in enumerate(LAYERS) for name in names.split()}


def imported_parts(text):
    found = re.findall(r"^\s*(?:from|import) ndgrad\.(\w+)", text, re.M)
    for names in re.findall(r"^\s*from ndgrad import (\([^)]*\)|.*)", text, re.M):
        found += re.findall(r"(?:^|[(,])\s*(\w+)", names)
    return set(found) - {"_stubs"}  # only type checkers import those


def test_imports_point_down():
    upward = []
    for package in ROOT / "ndgrad", ROOT / "pyx/ndgrad":
        for path in package.rglob("*"):
            if path.suffix in (".py", ".pyx", ".pxd"):
                own = HEIGHTS[path.relative_to(package).parts[0].split(".")[0]]
                upward += [(path.name, name) for name in imported_parts(path.read_text()) if HEIGHTS[name] > own]
    assert upward == []


def imported_modules(path, known):
    """Also those that a function imports when it runs."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from [each.name for each in node.names]
        elif isinstance(node, ast.ImportFrom):
            yield from [name if (name := f"{node.module}.{each.name}") in known else node.module for each in node.names]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            yield getattr(node.args[0], "value", None)


def test_imports_form_no_cycle():
    paths = [path for package in ("ndgrad", "bench") for path in (ROOT / package).rglob("*.py")]
    modules = {".".join(x.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): x for x in paths}
    imports = {name: set(imported_modules(path, modules)) & modules.keys() - {name} for name, path in modules.items()}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(modules)


def is_internal(value):
    if inspect.ismodule(value):
        return not re.fullmatch(r"ndgrad(\.[a-z]\w*)*", value.__name__)
    return str(getattr(value, "__module__", "")).startswith(
        ("typing", "collections", "contextlib", "ndgrad._base.errors")
    )


def test_a_public_module_hides_what_it_imports():
    public = [each.name for each in pkgutil.walk_packages(ndgrad.__path__, "ndgrad.") if "._" not in each.name]
    shown = [
        f"{module.__name__}.{name}"
        for module in map(importlib.import_module, public)
        for name, value in vars(module).items()
        if name[0] != "_" and name not in getattr(module, "__all__", ()) and is_internal(value)
    ]
    assert shown == []


def test_numpy_is_the_only_dependency():
    script = "import sys; print(*{name.split('.')[0] for name in sys.modules} - sys.stdlib_module_names)"
    loaded = {name for name in run_alone(script).split() if not re.match("_|cython_runtime|sitecustomize", name)}
    assert loaded == {"ndgrad", "numpy"}


def test_an_unbuilt_checkout_says_what_to_run(tmp_path):
    shutil.copytree(ROOT / "ndgrad", tmp_path / "ndgrad", ignore=shutil.ignore_patterns("*.so"))
    assert "make build" in run_python("-c", "import ndgrad", cwd=tmp_path).stderr.splitlines()[-1]


def test_the_digits_example_learns():
    pytest.importorskip("sklearn")
    done = run_python("-m", "examples.digits")
    assert done.returncode == 0, done.stderr
    assert float(re.search(r"held-out digits: ([\d.]+)%", done.stdout)[1]) >= 97
