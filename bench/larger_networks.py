"""A GRU, a GPT and a U-Net, each written for Gluon, for PyTorch and for JAX, as in `networks`."""

import functools
import math
from typing import Any

from bench.networks import Network, chained, dense_jax, joined, max_pool_jax, normed_jax, normed_torch


def gru(words: int, embedded: int, width: int, depth: int) -> Network:
    def gluon(mx: Any) -> Any:
        nn = mx.gluon.nn
        return chained(
            mx, nn.Embedding(words, embedded), mx.gluon.rnn.GRU(width, depth), nn.Dense(words, flatten=False)
        )

    def torch(torch: Any) -> Any:
        nn = torch.nn
        parts = nn.Embedding(words, embedded), nn.GRU(embedded, width, depth), nn.Linear(width, words)
        return joined(torch, lambda _, x, embed, layers, scores: scores(layers(embed(x))[0]), *parts)

    def jax(jax: Any, new: Any, x: Any, _train: bool) -> Any:
        def step(weight: Any, bias: Any, h: Any, fed: Any) -> Any:
            of_input, of_state = (jax.numpy.split(each, 3, axis=1) for each in (fed, h @ weight.T + bias))
            reset, update = (jax.nn.sigmoid(of_input[at] + of_state[at]) for at in range(2))
            h = (1 - update) * jax.numpy.tanh(of_input[2] + reset * of_state[2]) + update * h
            return h, h

        x = new(words, embedded)[x.astype("int32")]
        for _ in range(depth):
            feeding, recurrent = new(3 * width, x.shape[-1]), new(3 * width, width)
            fed, zeros = x @ feeding.T + new(3 * width), jax.numpy.zeros((x.shape[1], width))
            x = jax.lax.scan(functools.partial(step, recurrent, new(3 * width)), zeros, fed)[1]
        return dense_jax(new, x, words)

    return Network(gluon, torch, jax)


def gpt(words: int, length: int, width: int, heads: int, depth: int) -> Network:
    """As GPT-2 is laid out, but with weights of its own for the scores. Gluon's attention is spelled out."""

    def decode(attend: Any, gelu: Any, x: Any, norm: Any, project: Any, mix: Any, last: Any, up: Any, down: Any) -> Any:
        x = x + mix(attend(project(norm(x))))
        return x + down(gelu(up(last(x))))

    def gluon(mx: Any) -> Any:
        nn, dense = mx.gluon.nn, functools.partial(mx.gluon.nn.Dense, flatten=False)

        def embed(F: Any, x: Any, word: Any, place: Any) -> Any:
            return F.broadcast_add(word(x), place(F.arange(length)).expand_dims(0))

        def attend(F: Any, projected: Any) -> Any:
            stacked = projected.reshape((0, 0, 3, heads, -1)).transpose((2, 0, 3, 1, 4)).reshape((3, -3, 0, 0))
            q, k, v = F.split(stacked, 3, axis=0, squeeze_axis=True)
            places = F.arange(length)
            is_later = F.broadcast_greater(places.reshape((1, 1, -1)), places.reshape((1, -1, 1)))
            scores = F.batch_dot(q, k, transpose_b=True) / math.sqrt(width // heads)
            mixed = F.batch_dot(F.softmax(F.broadcast_add(scores, is_later * -1e9)), v)
            return mixed.reshape((-4, -1, heads, 0, 0)).transpose((0, 2, 1, 3)).reshape((0, 0, -1))

        def block(F: Any, x: Any, *parts: Any) -> Any:
            return decode(functools.partial(attend, F), functools.partial(F.LeakyReLU, act_type="gelu"), x, *parts)

        layers = [joined(mx, embed, nn.Embedding(words, width), nn.Embedding(length, width))]
        for _ in range(depth):
            parts = nn.LayerNorm(), dense(3 * width), dense(width), nn.LayerNorm(), dense(4 * width), dense(width)
            layers.append(joined(mx, block, *parts))
        return chained(mx, *layers, nn.LayerNorm(), dense(words))

    def torch(torch: Any) -> Any:
        nn, dense = torch.nn, torch.nn.Linear

        def embed(_: Any, x: Any, word: Any, place: Any) -> Any:
            return word(x) + place(torch.arange(length, device=x.device))

        def attend(projected: Any) -> Any:
            q, k, v = projected.unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
            return nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)

        layers = [joined(torch, embed, nn.Embedding(words, width), nn.Embedding(length, width))]
        for _ in range(depth):
            parts = [nn.LayerNorm(width), dense(width, 3 * width), dense(width, width)]
            parts += nn.LayerNorm(width), dense(width, 4 * width), dense(4 * width, width)
            layers.append(joined(torch, lambda _, x, *parts: decode(attend, nn.functional.gelu, x, *parts), *parts))
        return nn.Sequential(*layers, nn.LayerNorm(width), dense(width, words))

    def jax(jax: Any, new: Any, x: Any, _train: bool) -> Any:
        def norm(x: Any) -> Any:
            return jax.nn.standardize(x, algorithm="stable") * new(width) + new(width)

        def dense(units: int) -> Any:
            return lambda x: dense_jax(new, x, units)

        def attend(projected: Any) -> Any:
            q, k, v = projected.reshape(-1, length, 3, heads, width // heads).transpose(2, 0, 1, 3, 4)
            return jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(-1, length, width)

        gelu = functools.partial(jax.nn.gelu, approximate=False)
        x = new(words, width)[x.astype("int32")] + new(length, width)
        for _ in range(depth):
            x = decode(attend, gelu, x, norm, dense(3 * width), dense(width), norm, dense(4 * width), dense(width))
        return dense_jax(new, norm(x), words)

    return Network(gluon, torch, jax)


def unet(channels: int, widths: tuple[int, ...], classes: int) -> Network:
    """Each level has two convolutions on the way down, and two more after it has joined the level below."""

    def gluon(mx: Any) -> Any:
        nn = mx.gluon.nn

        def normed(width: int) -> list[Any]:
            return [nn.Conv2D(width, 3, padding=1, use_bias=False), nn.BatchNorm(), nn.Activation("relu")]

        def skipped(F: Any, x: Any, below: Any) -> Any:
            return F.concat(x, below(x), dim=1)

        def level(width: int, *deeper: int) -> Any:
            layers = [*normed(width), *normed(width)]
            if deeper:
                below = chained(mx, nn.MaxPool2D(), level(*deeper), nn.Conv2DTranspose(width, 2, 2))
                layers += joined(mx, skipped, below), *normed(width), *normed(width)
            return chained(mx, *layers)

        return chained(mx, level(*widths), nn.Conv2D(classes, 1))

    def torch(torch: Any) -> Any:
        nn = torch.nn

        def normed(before: int, width: int) -> list[Any]:
            return [*normed_torch(nn, before, width, 3, 1), nn.ReLU(True)]

        def skipped(_: Any, x: Any, below: Any) -> Any:
            return torch.cat([x, below(x)], 1)

        def level(before: int, width: int, *deeper: int) -> Any:
            layers = [*normed(before, width), *normed(width, width)]
            if deeper:
                below = nn.Sequential(
                    nn.MaxPool2d(2), level(width, *deeper), nn.ConvTranspose2d(deeper[0], width, 2, 2)
                )
                layers += joined(torch, skipped, below), *normed(2 * width, width), *normed(width, width)
            return nn.Sequential(*layers)

        return nn.Sequential(level(channels, *widths), nn.Conv2d(widths[0], classes, 1))

    def jax(jax: Any, new: Any, x: Any, train: bool) -> Any:
        def normed(x: Any, width: int) -> Any:
            return jax.nn.relu(normed_jax(jax, new, x, train, width, 3))

        def enlarged(x: Any, width: int) -> Any:
            """A transposed convolution whose windows do not overlap."""
            batch, before, rows, columns = x.shape
            x = jax.numpy.einsum("bchw,cfij->bfhiwj", x, new(before, width, 2, 2))
            return x.reshape(batch, width, 2 * rows, 2 * columns) + new(width)[:, None, None]

        def level(x: Any, width: int, *deeper: int) -> Any:
            x = normed(normed(x, width), width)
            if not deeper:
                return x
            below = enlarged(level(max_pool_jax(jax, x, 2, 0), *deeper), width)
            return normed(normed(jax.numpy.concatenate([x, below], 1), width), width)

        x = jax.lax.conv(level(x, *widths), new(classes, widths[0], 1, 1), (1, 1), "VALID")
        return x + new(classes)[:, None, None]

    return Network(gluon, torch, jax)
