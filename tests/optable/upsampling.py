import numpy as np

from tests.optable.spec import NUMBERS, Case, Op, Raises, normal, spaced


def upsampling(*data, scale, sample_type, multi_input_mode="concat", **_):
    height, width = np.array(data[0].shape[2:]) * scale
    if sample_type == "nearest":
        parts = [x.repeat(height // x.shape[2], 2).repeat(width // x.shape[3], 3) for x in data]
        return np.concatenate(parts, 1) if multi_input_mode == "concat" else sum(parts)
    x, weight = data
    size, pad = weight.shape[-1], scale // 2
    canvas = np.zeros((*x.shape[:2], height + size, width + size))
    for i, j in np.ndindex(size, size):
        canvas[..., i : i + height : scale, j : j + width : scale] += x * weight[:, :, i, j, None]
    return canvas[..., pad : pad + height, pad : pad + width]


NEAREST, BILINEAR = dict(sample_type="nearest"), dict(sample_type="bilinear")
IMAGE = spaced(2, 2, 2, 4)

ROWS = [
    Op(
        "UpSampling",
        upsampling,
        [
            *[Case(IMAGE, scale=scale, dtypes=NUMBERS, **NEAREST) for scale in (2, 1, 3)],
            Case(normal(0, 2, 2, 2), scale=2, **NEAREST),
            Case(IMAGE, normal(2, 3, 1, 2), scale=2, num_args=2, **NEAREST),
            Case(IMAGE, normal(2, 2, 4, 8), scale=2, multi_input_mode="sum", **NEAREST),
            Case(IMAGE, normal(2, 1, 4, 4), scale=2, num_filter=2, num_args=2, workspace=64, **BILINEAR),
            Case(IMAGE, normal(2, 1, 5, 5), scale=3, num_filter=2, **BILINEAR),
        ],
        [
            Raises("scale must", IMAGE, scale=0, **NEAREST),
            Raises("4 dimensions", normal(2, 2, 2), scale=2, **NEAREST),
            Raises("whole factors", IMAGE, normal(2, 2, 3, 3), scale=2, **NEAREST),
            Raises("same batch size", IMAGE, normal(2, 1, 2, 4), scale=2, multi_input_mode="sum", **NEAREST),
            Raises("a weight", IMAGE, scale=2, **BILINEAR),
            Raises("num_filter", IMAGE, normal(2, 1, 4, 4), scale=2, num_filter=3, **BILINEAR),
        ],
    )
]
