"""Builds the Cython modules, and the vector loops once for each instruction set."""

import copy
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

AVX2 = ["-mavx2", "-mfma", "-mf16c"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512vl", "-mavx512bw", "-mavx512dq", "-mprefer-vector-width=512"]
X86 = {"baseline": [], "avx2": AVX2, "avx512": AVX512}
ARM = {"neon": []}
INSTRUCTION_SETS = {"x86_64": X86, "aarch64": ARM, "arm64": ARM}.get(platform.machine(), {"baseline": []})

COMMON_FLAGS = ["-g0", "-fwrapv", *["-fno-plt"] * (sys.platform == "linux")]
# The two -fno flags on maths change no value: they let the compiler vectorise sqrt and selects.
SIMD_FLAGS = [
    "-std=c++17", "-O3", "-fopenmp-simd", "-fno-math-errno", "-fno-trapping-math",
    "-fno-strict-aliasing", "-fno-exceptions", "-fno-rtti", "-fvisibility=hidden",
    "-Wno-psabi", "-Wno-parentheses", "-Wno-bitwise-instead-of-logical", "-Wno-pass-failed",
]  # fmt: skip
# The first keeps GCC from turning a select between constants into a branch, which leaves the loop scalar.
# Clang refuses it, and fuses multiply-adds without the second. A short loop across two cache lines runs at half speed.
GCC_SIMD_FLAGS = ["-fno-tree-pre", "-ffp-contract=fast", "-falign-loops=64"]
FORMULAS = "ndgrad/_formulas"
# Where the C headers that both Cython and C++ read are found: the dtype table, and the jobs.
INCLUDE_DIRS = ["pyx/simd", FORMULAS, "ndgrad/_cuda/kernels"]
OPENMP_MODULE = "ndgrad._cpu.parallel"
JOBS = min(os.cpu_count() or 1, 8)

# tools/sanitize names one instruction set here, and makes each error fatal at run time.
SANITIZED_SET = os.environ.get("NDGRAD_SANITIZE")
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fsanitize-recover=address"]


def files(pattern: str) -> list[str]:
    return sorted(str(path) for path in Path().glob(pattern))


def headers(suffix: str) -> list[str]:
    return [path for folder in INCLUDE_DIRS for path in files(f"{folder}/**/*.{suffix}")]


def simd_extensions() -> list[Extension]:
    return [
        Extension(
            f"ndgrad._cpu.simd_{name}",
            files("pyx/simd/*.cpp"),
            depends=["setup.py", *headers("h"), *headers("hpp")],
            include_dirs=INCLUDE_DIRS,
            define_macros=[("MODULE_INIT", f"PyInit_simd_{name}")],
            extra_compile_args=[*COMMON_FLAGS, *SIMD_FLAGS, *flags],
            language="c++",
        )
        for name, flags in INSTRUCTION_SETS.items()
        if name == (SANITIZED_SET or name)
    ]


def cython_extensions() -> list[Extension]:
    modules = [
        Extension(
            ".".join(Path(source).with_suffix("").parts[1:]),
            [source],
            depends=headers("h"),
            include_dirs=INCLUDE_DIRS,
            extra_compile_args=[*COMMON_FLAGS, "-O2"],
        )
        for source in files("pyx/ndgrad/*/*.pyx")
    ]
    directives = {"language_level": 3, "cdivision": True, "auto_pickle": False}
    return cythonize(modules, include_path=["pyx"], build_dir="build", compiler_directives=directives)


def sanitized(extension: Extension) -> Extension:
    # Higher levels take far longer to compile. GCC fuses multiply-adds only with the second flag.
    level = ["-O1", "-fexpensive-optimizations"] if extension.language == "c++" else ["-O0"]
    extension.extra_compile_args += [*SANITIZERS, *level, "-g1", "-fno-omit-frame-pointer"]
    extension.extra_link_args += SANITIZERS
    extension.define_macros.append(("CYTHON_USE_FREELISTS", "0"))  # they would hide a use after free
    return extension


class BuildExtensions(build_ext):
    def build_extensions(self) -> None:
        self.parallel = self.parallel or JOBS
        if self.accepts(GCC_SIMD_FLAGS[0], "int main(void) { return 0; }"):
            for extension in self.extensions:
                if extension.language == "c++":
                    extension.extra_compile_args.extend(GCC_SIMD_FLAGS)
        if self.accepts("-fopenmp", "#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }"):
            [module] = [extension for extension in self.extensions if extension.name == OPENMP_MODULE]
            module.extra_compile_args.append("-fopenmp")
            module.extra_link_args.append("-fopenmp")
        else:
            print("ndgrad: the compiler has no OpenMP; building single-threaded kernels", file=sys.stderr)
        super().build_extensions()

    def run(self) -> None:
        super().run()
        folder = Path(self.get_ext_fullpath("ndgrad.module")).resolve().parents[1]
        # A module for another processor, or under a sanitizer, cannot be imported here.
        if SANITIZED_SET or subprocess.run([sys.executable, "-Bm", "ndgrad._stubs"], cwd=folder).returncode:
            print("ndgrad: this build has no signatures for editors", file=sys.stderr)

    def build_extension(self, extension: Extension) -> None:
        # The instruction sets share their sources, so each needs its own folder of objects.
        builder = copy.copy(self)
        builder.build_temp = os.path.join(self.build_temp, extension.name)
        build_ext.build_extension(builder, extension)

    def accepts(self, flag: str, program: str) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text(program)
            try:
                objects = self.compiler.compile([str(source)], folder, extra_postargs=[flag])
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=[flag])
            except (CompileError, LinkError):
                return False
        return True


extensions = simd_extensions() + cython_extensions()
if SANITIZED_SET:
    extensions = [sanitized(each) for each in extensions]
setup(ext_modules=extensions, cmdclass={"build_ext": BuildExtensions})
