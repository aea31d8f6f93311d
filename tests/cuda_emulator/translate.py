"""Rewrites the CUDA keywords that no macro can turn into C++. The text is preprocessed, and keeps its lines."""

import re

LINE_MARKER = re.compile(r'^# \d+ ".*$', re.MULTILINE)
ATTRIBUTE = re.compile(r"\b(?:__attribute__|alignas)\s*\((?:[^()]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*\)")
DYNAMIC_SHARED = re.compile(
    r"\b(?:extern\b([^;{}]*?)\b__shared__|__shared__\s+extern)\b([^;]*?)(\w+)\s*\[\s*\]([^;]*);"
)
STATIC_SHARED = re.compile(r"\b(?:static\s+((?:volatile\s+)?))?__shared__\b(?:\s+static\b)?")
PTX = re.compile(r'\basm volatile\("([a-z][\w.]*)(?:[^"]*"\s*")*[^"]*"([^;]*)\)(?=\s*;)')
KERNEL_HEAD = re.compile(r"\b__global__\b([^;{]*)")


def translate(text: str) -> str:
    heads = [ATTRIBUTE.sub("", LINE_MARKER.sub("", head)) for head in KERNEL_HEAD.findall(text)]
    names = dict.fromkeys(name for head in heads for name in re.findall(r"(\w+)\s*\(", head)[:1])
    text = re.sub(r"\b__global__\b", "", text)
    text = PTX.sub(_as_call, text)
    text = DYNAMIC_SHARED.sub(_dynamic_shared, text)
    text = STATIC_SHARED.sub(r"static \1", text)
    first, *others = re.split(r"\b__grid_constant__\b", text)
    text = first + "".join(map(_by_reference, others))

    entries = "".join(f'::cuda_emulator::describe("{name}", &::{name}),\n' for name in names)
    table = f"const ::cuda_emulator::Kernel cuda_emulator_kernels[] = {{\n{entries}{{}}}};\n"
    return f'{text}\nextern "C" __attribute__((visibility("default"))) {table}'


def _as_call(match: re.Match[str]) -> str:
    """Of prelude/ptx.hpp, with the instruction's operands in their order."""
    parts = re.split(r'"[^"]*"', LINE_MARKER.sub("", match[2]))[1:]
    operands = filter(None, [each.strip(" ,:\n") for each in parts])
    return f"::cuda_emulator::ptx::{match[1].replace('.', '_')}({', '.join(operands)})"


def _dynamic_shared(match: re.Match[str]) -> str:
    before, after, name, extents = match.groups("")
    element = ATTRIBUTE.sub("", f"{before} {after} {extents}")
    return f"static auto& {name} = ::cuda_emulator::dynamic_shared<{element}>();"


def _by_reference(text: str) -> str:
    """Make a reference of the parameter that `text` begins with, so that no thread copies it."""
    parentheses = angles = 0
    for token in re.finditer(r"[(),<>]", text):
        if token[0] in ",)" and parentheses == angles == 0:
            named = re.fullmatch(r"(.*\w.*[\s>*])(\w+\s*)", text[: token.start()], re.DOTALL)
            if named and named[1].strip() != "const":
                return f"{named[1]}&{named[2]}{text[token.start() :]}"
            break
        parentheses += (token[0] == "(") - (token[0] == ")")
        if parentheses == 0:
            angles += (token[0] == "<") - (token[0] == ">")
    return text
