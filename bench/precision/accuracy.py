"""How far int8 moves models with real weights, on real inputs.

The photographs are those that come with scikit-image and scikit-learn, and the text is that of Python's own help.
"""

import importlib
import math
import re
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from PIL import Image

import ndgrad as mx
from bench.precision.speed import QUIET
from bench.serving import models, networks
from bench.serving.layers import SymbolLayers
from ndgrad.contrib.quantization import quantize_net

Verdict = tuple[str, str, bool]  # what was measured, its figure, and whether that meets its bar
AGREEMENT_BAR, COSINE_BAR, PERPLEXITY_BAR = 0.97, 0.99, 0.02
CROPS, CALIBRATION_CROPS, BATCH = 30, 12, 8  # of each photograph
_IN_SKIMAGE = "astronaut.png chelsea.png coffee.png rocket.jpg motorcycle_left.png camera.png coins.png brick.png"
_MEAN, _DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def _block(outputs: Any, names: list[str], weights: dict[str, Any]) -> Any:
    block = mx.gluon.SymbolBlock(outputs, list(map(mx.sym.var, names)))
    for name, parameter in block.collect_params().items():
        parameter._load_init(mx.nd.array(weights[name].numpy()), mx.cpu())
    return block


def _run(block: Any, batches: list[list[np.ndarray]]) -> list[np.ndarray]:
    return [block(*[mx.nd.array(each, dtype=each.dtype) for each in batch]).asnumpy() for batch in batches]


# ResNet.


def timm_resnet(name: str) -> Any:
    weights, F = models.pretrained_weights(name), mx.sym

    def step(x: Any, conv: str, norm: str, stride: int = 1) -> Any:
        filters, _, size, _ = weights[f"{conv}.weight"].shape
        window = dict(kernel=(size, size), stride=(stride, stride), pad=(size // 2, size // 2))
        x = F.Convolution(x, F.var(f"{conv}.weight"), num_filter=filters, no_bias=True, name=conv, **window)
        vectors = [F.var(f"{norm}.{role}") for role in ("weight", "bias", "running_mean", "running_var")]
        return F.BatchNorm(x, *vectors, eps=1e-5, fix_gamma=False)

    x = F.Pooling(step(F.var("data"), "conv1", "bn1", 2).relu(), kernel=(3, 3), stride=(2, 2), pad=(1, 1))
    for unit in sorted({key[:8] for key in weights if key.startswith("layer")}):
        depth, stride = 2 + (f"{unit}.conv3.weight" in weights), 1 + (unit[5] > "1" and unit[7] == "0")
        body = x
        for at in range(1, depth + 1):
            body = step(
                body.relu() if at > 1 else body, f"{unit}.conv{at}", f"{unit}.bn{at}", stride if at == depth - 1 else 1
            )
        if f"{unit}.downsample.0.weight" in weights:
            x = step(x, f"{unit}.downsample.0", f"{unit}.downsample.1", stride)
        x = (body + x).relu()
    pooled = F.Pooling(x, global_pool=True, pool_type="avg")
    return _block(
        F.FullyConnected(pooled, F.var("fc.weight"), F.var("fc.bias"), num_hidden=1000, name="fc"), ["data"], weights
    )


def photographs() -> list[Image.Image]:
    folder = Path(importlib.import_module("skimage.data").__file__).parent
    others = importlib.import_module("sklearn.datasets").load_sample_images().filenames
    return [Image.open(each).convert("RGB") for each in [*[folder / x for x in _IN_SKIMAGE.split()], *others]]


def crops(photos: list[Image.Image], count: int, seed: int) -> list[list[np.ndarray]]:
    """Batches of squares, each from half to all of a photograph's shorter side."""
    random, found = np.random.default_rng(seed), []
    for photo in photos * count:
        side = min(photo.size) * random.uniform(0.5, 1)
        left, top = (random.uniform(0, length - side) for length in photo.size)
        pixels = np.float32(photo.resize((224, 224), Image.BICUBIC, (left, top, left + side, top + side)))
        found.append(((pixels / 255 - _MEAN) / _DEVIATION).transpose(2, 0, 1))
    return [[np.stack(found[at : at + BATCH])] for at in range(0, len(found), BATCH)]


def resnets() -> Iterator[Verdict]:
    """Calibration sees other crops of all the photographs, or else, for each half of them, only the other half."""
    photos = photographs()
    judged = [crops(photos[at::2], CROPS, 0) for at in (0, 1)]
    others = [crops(photos[1 - at :: 2], CALIBRATION_CROPS, 1) for at in (0, 1)]
    for name in "timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k":
        net = timm_resnet(name)
        want = np.concatenate(_run(net, judged[0] + judged[1]))
        for mode, is_unseen in ("naive", False), ("entropy", False), ("naive", True):
            seen = others if is_unseen else [others[0] + others[1]]
            blocks = [quantize_net(net, calib_data=each, calib_mode=mode, logger=QUIET) for each in seen]
            got = np.concatenate(_run(blocks[0], judged[0]) + _run(blocks[-1], judged[1]))
            agreement = np.mean(got.argmax(1) == want.argmax(1))
            moved = np.linalg.norm(got - want) / np.linalg.norm(want)
            figure = f"{agreement:.1%} of {len(want)} crops agree (bar {AGREEMENT_BAR:.0%}), logits move {moved:.2%}"
            yield f"{name}, {mode}{', other photographs' * is_unseen}", figure, agreement >= AGREEMENT_BAR


# Transformers.


def _tokenizer(name: str) -> Any:
    path = importlib.import_module("huggingface_hub").hf_hub_download(name, "tokenizer.json")
    return importlib.import_module("tokenizers").Tokenizer.from_file(path).compile()


def paragraphs() -> list[str]:
    """Those that are prose."""
    found = [" ".join(each.split()) for _, text in sorted(topics.items()) for each in text.split("\n\n")]
    return [each for each in dict.fromkeys(found) if len(each) > 150 and not re.search(r"[|*=>]{2}|[|]", each)]


def _forms(net: Any, seen: list[list[np.ndarray]]) -> dict[str, Any]:
    settings = {"scaled at run time": {}, "weights alone": dict(quantize_mode="weights")}
    settings["calibrated"] = dict(calib_data=seen, calib_mode="naive", logger=QUIET)
    return {name: quantize_net(net, **each) for name, each in settings.items()}


def minilm() -> Iterator[Verdict]:
    tokenizer, names = _tokenizer(models.MINILM), models.input_names(4)
    net = _block(
        networks.minilm(SymbolLayers(mx.sym), *map(mx.sym.var, names)), names, models.pretrained_weights(models.MINILM)
    )
    texts, batches = paragraphs()[:320], []
    for at in range(0, len(texts), BATCH):
        words = np.zeros((BATCH, 64), "int32")
        for row, text in zip(words, texts[at : at + BATCH], strict=True):
            ids = [each for each in tokenizer.encode(text.partition(". ")[0]).ids if each][: len(row)]
            row[: len(ids)] = ids
        positions = np.tile(np.arange(64, dtype="int32"), (len(words), 1))
        batches.append([words, positions, 0 * words, np.float32(-1e4) * (words == 0)[:, None, None]])
    seen, judged = batches[:8], batches[8:]

    def embeddings(block: Any) -> np.ndarray:
        pooled = [
            (x * (batch[3][:, 0, 0, :, None] == 0)).sum(1) for x, batch in zip(_run(block, judged), judged, strict=True)
        ]
        return np.concatenate(pooled) / np.linalg.norm(np.concatenate(pooled), axis=1, keepdims=True)

    want = embeddings(net)
    for name, block in _forms(net, seen).items():
        cosines = (embeddings(block) * want).sum(1)
        figure = f"cosines of {len(want)} sentences have mean {cosines.mean():.4f}, least {cosines.min():.4f}"
        yield name, f"{figure} (bar {COSINE_BAR})", cosines.min() >= COSINE_BAR


class _EveryPosition(SymbolLayers):
    def last_position(self, x: Any) -> Any:
        return x


def gpt2() -> Iterator[Verdict]:
    names, length = models.input_names(3), 256
    logits = networks.gpt2_prompt(_EveryPosition(mx.sym), *map(mx.sym.var, names))[0]
    net = _block(logits, names, models.pretrained_weights(models.GPT2))
    words = np.int32(_tokenizer(models.GPT2).encode("\n\n".join(paragraphs())).ids)[: 20 * length]
    batches = [[each[None], *models.prompt(length)[1:]] for each in words.reshape(-1, length)]
    seen, judged = batches[:4], batches[4:]

    def perplexity(block: Any) -> float:
        total = 0.0
        for batch in judged:
            chances = mx.nd.log_softmax(block(*[mx.nd.array(each, dtype=each.dtype) for each in batch]))
            total += mx.nd.pick(chances[0, :-1], mx.nd.array(batch[0][0, 1:])).mean().asscalar()
        return math.exp(-total / len(judged))

    want = perplexity(net)
    for name, block in _forms(net, seen).items():
        change = perplexity(block) / want - 1
        figure = f"perplexity {want:.2f} changes by {change:+.2%} (limit {PERPLEXITY_BAR:.0%})"
        yield name, figure, abs(change) <= PERPLEXITY_BAR


PARTS = {"accuracy of ResNet": resnets, "accuracy of MiniLM": minilm, "accuracy of GPT-2": gpt2}
