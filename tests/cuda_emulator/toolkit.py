"""Finds the CUDA toolkit and reads the driver's interface from its headers."""

import os
import re
import shutil
import subprocess
from pathlib import Path

SETTINGS = "cuda-emulator.json"  # marks a folder that holds a built emulator


class ToolError(Exception):
    """A tool is missing or has failed."""


def output_of(*command: str | Path, stdin: str = "") -> str:
    """What a command prints on both streams."""
    try:
        done = subprocess.run(command, input=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    except OSError as error:
        raise ToolError(f"cannot run {command[0]}: {error.strerror}") from None
    if done.returncode:
        raise ToolError(f"{' '.join(map(str, command))} failed:\n{done.stdout}")
    return done.stdout


def find_nvcc() -> str:
    """The real nvcc, also where the emulator's comes first on PATH."""
    folders = [folder for folder in os.get_exec_path() if not os.path.exists(Path(folder, "..", SETTINGS))]
    name = os.environ.get("CUDA_EMULATOR_NVCC") or "nvcc"
    found = shutil.which(name, path=os.pathsep.join(folders))
    if not found:
        raise ToolError(f"{name} was not found: install the CUDA toolkit and put its nvcc on PATH")
    return os.path.abspath(found)


def find_gxx() -> str:
    found = shutil.which("g++")
    if not found:
        raise ToolError("g++ was not found: install it and put it on PATH")
    return os.path.abspath(found)


def include_folders(nvcc: str) -> list[Path]:
    """The toolkit's header folders, that of cuda.h first. The nvcc on PATH may be a wrapper, so it is asked."""
    plan = output_of(nvcc, "--dryrun", "--cubin", "probe.cu")
    settings = " ".join(re.findall(r"^#\$ (?:SYSTEM_)?INCLUDES=(.*)", plan, re.MULTILINE))
    folders = [Path(folder).resolve() for folder in re.findall(r'"(?:-I)?(/[^"]+)"', settings)]
    folders = folders or [Path("/usr/include")]  # a distribution's toolkit names none
    if not (folders[0] / "cuda.h").exists():
        raise ToolError(f"{nvcc} has no cuda.h in {folders[0]}")
    return folders


def driver_declarations(include: Path) -> str:
    """The driver's headers, preprocessed, so that functions have their versioned names."""
    headers = "".join(f"#include <{name}>\n" for name in ("cuda.h", "cudaProfiler.h") if (include / name).exists())
    return output_of(find_gxx(), "-E", "-P", "-w", f"-I{include}", "-xc", "-", stdin=headers)


def driver_functions(declarations: str) -> list[str]:
    return sorted(set(re.findall(r"\bCUresult\s+(cu\w+)\s*\(", declarations)))


def driver_errors(declarations: str) -> dict[str, int]:
    return {name: int(code) for name, code in re.findall(r"\b(CUDA_(?:SUCCESS|ERROR_\w+))\s*=\s*(\d+)", declarations)}
