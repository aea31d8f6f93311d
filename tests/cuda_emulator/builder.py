"""Builds the stand-in driver and compiler, once for each state of their sources and tools."""

import fcntl
import hashlib
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from toolkit import SETTINGS, driver_declarations, driver_errors, driver_functions, find_gxx, include_folders, output_of

HERE = Path(__file__).resolve().parent
BUILDS = HERE.parents[1] / "build" / "cuda-emulator"
SOURCES = ["builder.py", "compiler.py", "toolkit.py", "translate.py", "driver/*pp", "prelude/*pp"]

# Control flow protection and fortified longjmp both object to switching stacks.
COMMON_FLAGS = ["-std=c++17", "-fPIC", "-fvisibility=hidden", "-fcf-protection=none", "-U_FORTIFY_SOURCE", "-pipe"]
DRIVER_FLAGS = [*COMMON_FLAGS, "-O2", "-Wall", "-Wextra", "-Wno-deprecated-declarations", "-pthread"]
KERNEL_FLAGS = [
    *COMMON_FLAGS,
    *["-O1", "-w", "-fwrapv", "-fno-strict-aliasing", "-fno-math-errno", "-fno-plt"],
    *["-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics", "-fno-gnu-unique", "-fno-stack-protector"],
    *["-fno-asynchronous-unwind-tables", "-fsanitize=alignment,bounds-strict", "-fno-sanitize-recover=all"],
]
# nvcc fuses a product with the sum that follows it. At -O1, g++ does so only with the last of these.
FUSING_FLAGS = ["-mfma", "-mf16c", "-ffp-contract=fast", "-fexpensive-optimizations"]
LAUNCHER = """#!/bin/sh
exec "${CUDA_EMULATOR_PYTHON:-python3}" -E -S "$(dirname "$0")/../compiler.py" "$@"
"""


def can_fuse() -> bool:
    return "fma" in Path("/proc/cpuinfo").read_text().split()


def build(nvcc: str) -> Path:
    """The folder that holds bin/nvcc and lib/libcuda.so.1."""
    gxx = find_gxx()
    sources = {path.relative_to(HERE): path.read_bytes() for name in SOURCES for path in sorted(HERE.glob(name))}
    tools = [(tool, output_of(tool, "--version")) for tool in (nvcc, gxx)]
    key = hashlib.sha256(repr((sources, tools, can_fuse())).encode()).hexdigest()[:16]
    home = BUILDS / key
    if not (home / SETTINGS).exists():
        BUILDS.mkdir(parents=True, exist_ok=True)
        with open(BUILDS / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (home / SETTINGS).exists():
                _build_into(home, sources, nvcc, gxx)
    return home


def _build_into(home: Path, sources: dict[Path, bytes], nvcc: str, gxx: str) -> None:
    shutil.rmtree(home, ignore_errors=True)  # what an interrupted build left
    for folder in "bin", "lib", "driver", "prelude":
        (home / folder).mkdir(parents=True)
    for name, text in sources.items():  # copied, so that an edit cannot reach a command that is running
        (home / name).write_bytes(text)
    (home / "bin/nvcc").write_text(LAUNCHER)
    (home / "bin/nvcc").chmod(0o755)

    folders = include_folders(nvcc)
    includes = [f"-I{folder}" for folder in folders]
    declarations = driver_declarations(folders[0])
    (home / "stubs.cpp").write_text(_stubs(driver_functions(declarations)))
    (home / "driver/errors.inc").write_text(_error_table(driver_errors(declarations)))
    # As one unit the driver parses the standard headers once.
    parts = [f'#include "{name}"\n' for name in sources if name.suffix == ".cpp"]
    (home / "driver.cpp").write_text("".join(parts))

    driver = [gxx, *DRIVER_FLAGS, *includes, f'-DBUILD_KEY="{home.name}"', home / "driver.cpp", home / "stubs.cpp"]
    driver += ["-shared", "-Wl,-soname,libcuda.so.1,-Bsymbolic,-z,nodelete", "-ldl", "-o", home / "lib/libcuda.so.1"]
    kernel_compiler = [gxx, *KERNEL_FLAGS, *FUSING_FLAGS * can_fuse(), *includes]
    prelude = [*kernel_compiler, "-xc++-header", home / "prelude/prelude.hpp"]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda command: output_of(*command), [driver, prelude]))

    (home / "settings.tmp").write_text(json.dumps(dict(nvcc=nvcc, gxx=kernel_compiler)))
    (home / "settings.tmp").rename(home / SETTINGS)


def _stubs(functions: list[str]) -> str:
    """Every entry point must exist for PyCUDA to load. These are weak, so the driver's own replace them."""
    head = 'extern "C" int cuda_emulator_unsupported(const char*);\n'
    start = 'extern "C" __attribute__((weak, visibility("default"))) int'
    return head + "".join(f'{start} {name}() {{ return cuda_emulator_unsupported("{name}"); }}\n' for name in functions)


def _error_table(errors: dict[str, int]) -> str:
    words = {name: name.removeprefix("CUDA_").removeprefix("ERROR_").replace("_", " ").lower() for name in errors}
    return "".join(f'{{{code}, "{name}", "{words[name]}"}},\n' for name, code in errors.items())
