"""The stand-in nvcc. With --cubin it makes an image for the stand-in driver; other work goes to the real nvcc."""

import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from toolkit import SETTINGS, ToolError, output_of
from translate import translate

HOME = Path(__file__).resolve().parent

# The options that g++ must know of too, long name to short.
OPTIONS = {
    "--define-macro": "-D",
    "--undefine-macro": "-U",
    "--include-path": "-I",
    "--system-include": "-isystem",
    "--pre-include": "-include",
    "--std": "-std",
    "--output-file": "-o",
    "--fmad": "-fmad",
}


def parse(arguments: list[str]) -> tuple[dict[str, list[str]], list[str]]:
    """The values of each of OPTIONS, and the arguments without the output file."""
    values: dict[str, list[str]] = {short: [] for short in OPTIONS.values()}
    kept = []
    remaining = iter(arguments)
    for argument in remaining:
        words = [argument]
        name, _, value = argument.partition("=")
        name = OPTIONS.get(name, name)
        if name not in values and argument[:2] in ("-D", "-U", "-I"):
            name, value = argument[:2], argument[2:]
        if name in values:
            if not value:
                value = next(remaining, "")
                words.append(value)
            values[name] += [value] if name == "-o" else value.split(",")
        if name != "-o":
            kept += words
    return values, kept


def compile_for_host(gxx: list[str], source: Path, options: dict[str, list[str]], scratch: Path) -> bytes:
    """A shared object with the source's kernels."""
    # Macros come after the prelude, which they would otherwise change and keep from being precompiled.
    lines = [f'#include "{HOME}/prelude/prelude.hpp"']
    for macro in options["-D"]:
        name, equals, value = macro.partition("=")
        lines.append(f"#define {name} {value if equals else 1}")
    lines += [f"#undef {name}" for name in options["-U"]]
    lines += [f'#include "{name}"' for name in ["assert.h", *options["-include"], source.resolve()]]
    (scratch / "unit.cpp").write_text("\n".join(lines) + "\n", "utf-8")

    gxx = [*gxx, *(f"-std={standard}" for standard in options["-std"])]
    gxx += ["-ffp-contract=off"] * (options["-fmad"][-1:] == ["false"])
    folders = ["-iquote.", *(f"-I{folder}" for folder in options["-I"] + options["-isystem"])]
    unit = scratch / "unit.ii"
    output_of(*gxx, *folders, "-E", "-fpch-preprocess", scratch / "unit.cpp", "-o", unit)
    unit.write_text(translate(unit.read_text("latin-1")), "latin-1")
    # Without the default libraries, the sanitizer's checks call the driver and not libubsan.
    libraries = ["-nodefaultlibs", HOME / "lib/libcuda.so.1", "-lm", "-lc", "-lgcc"]
    output_of(*gxx, unit, "-shared", "-s", "-Wl,-z,defs", *libraries, "-o", scratch / "unit.so")
    return (scratch / "unit.so").read_bytes()


def describe_kernels(log: str, ptx: str) -> list[str]:
    """For each kernel: its name, registers, static shared bytes and largest block, as the real compiler gives them."""
    bounds = dict(re.findall(r"\.entry (\w+)\([^)]*\)[^{]*?\.maxntid (\d+)", ptx))
    rows = []
    for name, registers, rest in re.findall(r"entry function '(\w+)'.*?Used (\d+) registers([^\n]*)", log, re.DOTALL):
        if name.startswith("_Z"):
            raise ToolError(f'kernel {name} must be extern "C"')
        shared = re.search(r"(\d+) bytes smem", rest)
        rows.append(f"{name} {registers} {shared[1] if shared else 0} {bounds.get(name, 1024)}\n")
    return rows


def keep_report(source: Path, macros: list[str], said: str) -> None:
    """For tests/gpu/test_compile.py, which then need not compile the same source again."""
    key = hashlib.sha256(source.read_bytes() + "".join(macros).encode()).hexdigest()
    (HOME / "reports").mkdir(exist_ok=True)
    fresh = HOME / "reports" / f"{key}.{os.getpid()}"
    fresh.write_text(said)
    fresh.replace(fresh.with_name(key))


def compile_image(nvcc: str, gxx: list[str], arguments: list[str], scratch: Path) -> int:
    options, arguments = parse(arguments)
    sources = [Path(argument) for argument in arguments if argument.endswith(".cu") and argument[0] != "-"]
    if len(sources) != 1:
        raise ToolError(f"--cubin needs one .cu file, not {len(sources)}")
    source = sources[0]

    real = [nvcc, *arguments, "-Xptxas=-v", "--keep", f"--keep-dir={scratch}", "-o", scratch / "real.cubin"]
    failure = None
    with open(scratch / "log", "w") as log, subprocess.Popen(real, stdout=log, stderr=log) as process:
        try:
            library = compile_for_host(gxx, source, options, scratch)
        except ToolError as error:
            failure = error
    said = (scratch / "log").read_text(errors="replace")
    # PyCUDA warns of any output, so the statistics that were asked for here stay here.
    sys.stderr.write(re.sub(r"^(ptxas info|\s+\d+ bytes stack frame).*\n", "", said, flags=re.MULTILINE))
    if process.returncode:
        return process.returncode
    keep_report(source, options["-D"], said)
    rows = describe_kernels(said, (scratch / f"{source.stem}.ptx").read_text("latin-1"))
    if failure:
        raise ToolError(f"nvcc accepts this source, but the emulator cannot build it. {failure}")

    # driver/modules.cpp reads this. The build's key is the format's version.
    header = f"cuda-emulator {HOME.name} {len(rows)} {len(library)}\n{''.join(rows)}\0"
    Path(options["-o"][-1] if options["-o"] else f"{source.stem}.cubin").write_bytes(header.encode() + library)
    return 0


def main(arguments: list[str]) -> int:
    settings = json.loads((HOME / SETTINGS).read_text())
    nvcc = settings["nvcc"]
    if "--version" in arguments or "-V" in arguments:
        # PyCUDA's cache key includes this text, which keeps these images apart from real ones.
        print(f"{output_of(nvcc, '--version')}CUDA emulator {HOME.name}")
        return 0
    if {"--cubin", "-cubin"}.isdisjoint(arguments) or "--dryrun" in arguments:
        os.execv(nvcc, [nvcc, *arguments])
    with tempfile.TemporaryDirectory(prefix="cuda-emulator-") as scratch:
        return compile_image(nvcc, settings["gxx"], arguments, Path(scratch))


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except ToolError as error:
        sys.exit(f"cuda emulator: {error}")
