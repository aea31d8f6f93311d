"""The served networks. Each takes the layers of one library and its inputs, and gives a list of outputs."""

from typing import Any


def mlp(L: Any, x: Any) -> list[Any]:
    return [L.dense(L.relu(L.dense(L.relu(L.dense(x, 128)), 64)), 10)]


def _normed(L: Any, x: Any, *conv: int, gain: float = 1) -> Any:
    """A small `gain` at the end of a residual branch keeps random weights from blowing the values up."""
    return L.batch_norm(L.conv(x, *conv), gain)


def _resnet(L: Any, x: Any, depths: tuple[int, ...], widening: int) -> list[Any]:
    x = L.max_pool(L.relu(_normed(L, x, 64, 7, 2)), 3, 2, 1)
    for stage, depth in enumerate(depths):
        for at in range(depth):
            width, stride = 64 << stage, 2 if stage and not at else 1
            if widening == 1:
                body = _normed(L, L.relu(_normed(L, x, width, 3, stride)), width, 3, gain=0.3)
            else:
                body = L.relu(_normed(L, L.relu(_normed(L, x, width, 1, stride)), width, 3))
                body = _normed(L, body, width * widening, 1, gain=0.3)
            projects = not at and (stage or widening > 1)
            x = L.relu(body + (_normed(L, x, width * widening, 1, stride) if projects else x))
    return [L.dense(L.global_pool(x), 1000)]


def resnet18(L: Any, x: Any) -> list[Any]:
    return _resnet(L, x, (2, 2, 2, 2), 1)


def resnet50(L: Any, x: Any) -> list[Any]:
    """Version 1, as in Gluon's zoo: a stage's stride is in its first pointwise layer."""
    return _resnet(L, x, (3, 4, 6, 3), 4)


# Each stage's expansion, channels, blocks and first stride.
_MOBILENET = (1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)


def mobilenet_v2(L: Any, x: Any) -> list[Any]:
    x, before = L.relu6(_normed(L, x, 32, 3, 2)), 32
    for expansion, width, depth, first_stride in _MOBILENET:
        for at in range(depth):
            wide = before * expansion
            body = L.relu6(_normed(L, x, wide, 1)) if expansion > 1 else x
            body = _normed(L, L.relu6(_normed(L, body, wide, 3, 1 if at else first_stride, wide)), width, 1, gain=0.5)
            x, before = body + x if at else body, width
    return [L.dense(L.global_pool(L.relu6(_normed(L, x, 1280, 1))), 1000)]


def squeezenet(L: Any, x: Any) -> list[Any]:
    x = L.relu(L.conv(x, 64, 3, 2, bias=True))
    for widths in (16, 16), (32, 32), (48, 48, 64, 64):
        x = L.max_pool(x, 3)
        for width in widths:
            x = L.relu(L.conv(x, width, 1, bias=True))
            x = L.concat(*[L.relu(L.conv(x, 4 * width, size, bias=True)) for size in (1, 3)])
    return [L.global_pool(L.relu(L.conv(x, 1000, 1, bias=True)))]


def densenet121(L: Any, x: Any) -> list[Any]:
    def layer(x: Any, width: int, size: int) -> Any:
        return L.conv(L.relu(L.batch_norm(x)), width, size)

    x = L.max_pool(L.relu(_normed(L, x, 64, 7, 2)), 3, 2, 1)
    for stage, depth in enumerate((6, 12, 24, 16)):
        if stage:
            x = L.mean_pool(layer(x, 64 << stage, 1))
        for _ in range(depth):
            x = L.concat(x, layer(layer(x, 128, 1), 32, 3))
    return [L.dense(L.global_pool(L.relu(L.batch_norm(x))), 1000)]


def unet(L: Any, x: Any) -> list[Any]:
    def twice(x: Any, width: int) -> Any:
        return L.relu(_normed(L, L.relu(_normed(L, x, width, 3)), width, 3))

    skipped = []
    for width in 32, 64, 128:
        skipped.append(twice(x, width))
        x = L.max_pool(skipped[-1], 2)
    x = twice(x, 256)
    for width in 128, 64, 32:
        x = twice(L.concat(L.deconv(x, width), skipped.pop()), width)
    return [L.conv(x, 2, 1, bias=True)]


def face_network(L: Any, x: Any) -> list[Any]:
    """ArcFace's ResNet-18, which has PReLU, and a BatchNorm before each block."""
    x = L.prelu(_normed(L, x, 64, 3))
    for width in 64, 128, 256, 512:
        for stride in 2, 1:
            body = _normed(L, L.prelu(_normed(L, L.batch_norm(x), width, 3)), width, 3, stride, gain=0.3)
            x = body + (_normed(L, x, width, 1, 2) if stride == 2 else x)
    return [L.batch_norm(L.dense(L.flatten(L.batch_norm(x)), 512))]


def detector(L: Any, x: Any) -> list[Any]:
    """YOLOv3-tiny, up to the raw boxes and scores of its two scales."""

    def layer(x: Any, width: int, size: int) -> Any:
        return L.leaky(_normed(L, x, width, size))

    for width in 16, 32, 64, 128:
        x = L.max_pool(layer(x, width, 3), 2)
    fine = layer(x, 256, 3)
    coarse = layer(layer(L.max_pool(layer(L.max_pool(fine, 2), 512, 3), 3, 1, 1), 1024, 3), 256, 1)
    heads = layer(coarse, 512, 3), layer(L.concat(L.upsample(layer(coarse, 128, 1)), fine), 256, 3)
    return [L.concat(*[L.by_pixel(L.conv(each, 255, 1, bias=True)) for each in heads])]


def tagger(L: Any, words: Any, zeros: Any) -> list[Any]:
    return [L.dense(L.lstm(L.lstm(L.embed(words, 10000, 128), 256, zeros), 256, zeros), 50)]


def minilm(L: Any, words: Any, positions: Any, types: Any, bias: Any) -> list[Any]:
    tables = (words, 30522, "word"), (positions, 512, "position"), (types, 2, "token_type")
    a, b, c = (L.embed(x, size, 384, f"embeddings.{name}_embeddings") for x, size, name in tables)
    x = L.layer_norm(a + b + c, 1e-12, "embeddings.LayerNorm")
    for at in range(6):
        layer = f"encoder.layer.{at}"
        q, k, v = (L.by_head(L.dense(x, 384, f"{layer}.attention.self.{n}"), 12) for n in ("query", "key", "value"))
        x = x + L.dense(L.attend(q, k, v, bias), 384, f"{layer}.attention.output.dense")
        x = L.layer_norm(x, 1e-12, f"{layer}.attention.output.LayerNorm")
        x = x + L.dense(L.gelu(L.dense(x, 1536, f"{layer}.intermediate.dense")), 384, f"{layer}.output.dense")
        x = L.layer_norm(x, 1e-12, f"{layer}.output.LayerNorm")
    return [x]


def _gpt2(L: Any, words: Any, positions: Any, bias: Any, cache: tuple[Any, ...]) -> list[Any]:
    """The next word's logits, and then each layer's keys and values."""
    x, new_cache = L.embed(words, 50257, 768, "wte") + L.embed(positions, 1024, 768, "wpe"), []
    for at in range(12):
        projected = L.dense(L.layer_norm(x, 1e-5, f"h.{at}.ln_1"), 2304, f"h.{at}.attn.c_attn")
        q, k, v = (L.by_head(each, 12) for each in L.split(projected, 3))
        if cache:
            k, v = L.concat(cache[2 * at], k, axis=2), L.concat(cache[2 * at + 1], v, axis=2)
        new_cache += k, v
        x = x + L.dense(L.attend(q, k, v, bias), 768, f"h.{at}.attn.c_proj")
        hidden = L.tanh_gelu(L.dense(L.layer_norm(x, 1e-5, f"h.{at}.ln_2"), 3072, f"h.{at}.mlp.c_fc"))
        x = x + L.dense(hidden, 768, f"h.{at}.mlp.c_proj")
    return [L.dense(L.layer_norm(L.last_position(x), 1e-5, "ln_f"), 50257, "wte", bias=False), *new_cache]


def gpt2_prompt(L: Any, words: Any, positions: Any, bias: Any) -> list[Any]:
    return _gpt2(L, words, positions, bias, ())


def gpt2_step(L: Any, word: Any, position: Any, *cache: Any) -> list[Any]:
    return _gpt2(L, word, position, None, cache)
