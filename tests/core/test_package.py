import re
import shutil

import pytest

from tests.core.support import ROOT, run_alone, run_python

pytestmark = pytest.mark.cpu_only
LAYERS = [
    "_choices _collector _errors _machine _missing _nests _registry _types",
    "_core",
    "_modes _scopes",
    "_cpu",
    "_cuda",
    "context",
    "_primitives",
    "_mpi",
    "_ops",
    "_autograd",
    "_graph",
    "_compiler",
    "_formats",
]


def height(name):
    return next((at for at, names in enumerate(LAYERS) if name in names.split()), len(LAYERS))


def test_imports_point_down():
    upward = []
    for package in ROOT / "ndgrad", ROOT / "pyx/ndgrad":
        for path in package.rglob("*"):
            if path.suffix in (".py", ".pyx", ".pxd"):
                own = height(path.relative_to(package).parts[0].split(".")[0])
                imported = re.findall(r"^\s*(?:from|import) ndgrad(?:\.| import )(\w+)", path.read_text(), re.M)
                upward += [(path.name, name) for name in imported if height(name) > own]
    assert upward == []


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
