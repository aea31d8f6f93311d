"""`install_as_mxnet` and `python -m ndgrad run`, each in an interpreter of its own."""

import pkgutil
import textwrap

import pytest

import ndgrad
from tests.core.support import ROOT, run_alone, run_python

pytestmark = pytest.mark.cpu_only
PUBLIC = [each.name for each in pkgutil.walk_packages(ndgrad.__path__, "ndgrad.") if "._" not in each.name]


def switched(source):
    return run_alone("import ndgrad\nndgrad.install_as_mxnet()\n" + textwrap.dedent(source))


def run(folder, *arguments, **files):
    for name, text in files.items():
        (folder / f"{name}.py").write_text(textwrap.dedent(text))
    return run_python("-m", "ndgrad", "run", *arguments, cwd=folder, PYTHONPATH=str(ROOT))


def test_every_module_is_ndgrads_own():
    source = f"""
        from importlib import import_module
        for name in {PUBLIC}:
            module = import_module(name.replace("ndgrad", "mxnet"))
            assert module is import_module(name) and module.__spec__.name == name
        print(import_module("mxnet").__version__, ndgrad.__version__)
    """
    assert switched(source) == f"1.9.1 {ndgrad.__version__}"


def test_the_import_does_what_mxnets_does():
    source = """
        import multiprocessing, sys, urllib
        assert "mxnet" not in sys.modules and "ndgrad.gluon" not in sys.modules
        import mxnet
        assert sys.modules["mxnet.ndarray"] is mxnet.nd and sys.modules["mxnet.symbol.symbol"] is mxnet.sym
        assert sys.modules["mxnet.gluon.nn"] is vars(mxnet)["gluon"].nn and "mxnet.contrib.amp" not in sys.modules
        import mxnet.gluon.model_zoo.vision.alexnet
        print(callable(mxnet.gluon.model_zoo.vision.alexnet), multiprocessing.pool.__name__, urllib.request.__name__)
    """
    assert switched(source) == "True multiprocessing.pool urllib.request"


def test_each_form_of_import():
    source = """
        import mxnet.gluon.nn, mxnet.ndarray as F
        from mxnet import *
        from mxnet.ndarray.ndarray import NDArray
        from mxnet.numpy.multiarray import ndarray as np_array
        from mxnet.symbol.symbol import Symbol
        ndgrad.install_as_mxnet()
        assert NDArray is F.NDArray is mxnet.nd.ndarray.NDArray is ndgrad.nd.NDArray and np_array is ndgrad.np.ndarray
        print(gluon.nn.Dense is mxnet.gluon.nn.Dense, Symbol is sym.Symbol, "nd" in dir(mxnet))
    """
    assert switched(source) == "True True True"


@pytest.mark.parametrize(
    "statement, error, text",
    [
        ("import mxnet.rtc", "ModuleNotFoundError", "ndgrad does not have it"),
        ("from mxnet import rtc", "ImportError", "'rtc'"),
        ("mxnet.rtc", "AttributeError", "ndgrad does not have it"),
        ("mxnet.sym.contrib.edge_id", "AttributeError", "ndgrad does not have it"),
    ],
)
def test_a_missing_name_says_so(statement, error, text):
    assert text in switched(f"import mxnet\ntry:\n    {statement}\nexcept {error} as error:\n    print(error)")


def test_the_real_mxnet_loses_unless_it_is_already_imported(tmp_path):
    (tmp_path / "mxnet.py").write_text("__version__ = 'real'")
    switch = "import ndgrad; ndgrad.install_as_mxnet(); import mxnet; print(mxnet.__version__)"
    assert run_python("-c", switch, PYTHONPATH=str(tmp_path)).stdout == "1.9.1\n"
    done = run_python("-c", f"import mxnet; {switch}", PYTHONPATH=str(tmp_path))
    assert f"the real MXNet is already imported, from {tmp_path}" in done.stderr


def test_a_script_runs_as_python_would_run_it(tmp_path):
    (tmp_path / "inner").mkdir()
    script = """
        import os, sys, beside, mxnet
        print(__name__, sys.argv, os.path.basename(sys.path[0]), beside.VERSION)
        sys.exit(3)
    """
    files = {"inner/script": script, "inner/beside": "from mxnet import __version__ as VERSION"}
    done = run(tmp_path, "inner/script.py", "-m", "--help", "--", "x", **files)
    assert (done.returncode, done.stdout) == (
        3,
        "__main__ ['inner/script.py', '-m', '--help', '--', 'x'] inner 1.9.1\n",
    )


def test_a_module_runs_and_so_do_its_subprocesses(tmp_path):
    module = """
        import subprocess, sys
        subprocess.run([sys.executable, "-c", f"import mxnet; print(mxnet.nd.ones({sys.argv[1]}).shape)"])
    """
    assert run(tmp_path, "-m", "tool", "4", tool=module).stdout == "(4,)\n"


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_are_switched(method, tmp_path):
    script = f"""
        import multiprocessing
        import mxnet as mx

        def load(at):
            from mxnet.ndarray import full
            return full(1, at)

        if __name__ == "__main__":
            with multiprocessing.get_context({method!r}).Pool(1) as pool:
                print(pool.apply(load, (5,)).asscalar())
            data = mx.gluon.data.SimpleDataset([1, 2]).transform(load)
            print([each.asscalar().item() for each in mx.gluon.data.DataLoader(data, 1, num_workers=2)])
    """
    done = run(tmp_path, "script.py", script=script)
    assert done.stdout == "5.0\n[1.0, 2.0]\n", done.stderr


def test_the_program_is_still_main_at_exit(tmp_path):
    script = "import atexit, pickle\nclass Own: ...\natexit.register(lambda: print(bool(pickle.dumps(Own()))))"
    assert run(tmp_path, "script.py", script=script).stdout == "True\n"


def test_a_traceback_starts_in_the_program(tmp_path):
    done = run(tmp_path, "script.py", script="1 / 0")
    assert done.returncode == 1
    assert done.stderr.splitlines()[1].endswith('script.py", line 1, in <module>')


@pytest.mark.parametrize("arguments", [["absent.py"], ["-m", "absent"], ["-m", "absent.inner"]])
def test_a_missing_program(arguments, tmp_path):
    assert run(tmp_path, *arguments).stderr.startswith("ndgrad run: there is no")
