"""What the operators that average over regions of interest share."""

from ndgrad._core.array import NDArray
from ndgrad._ops.shared import boxes
from ndgrad._ops.shared.interpolation import check_images, in_pieces, trailing
from ndgrad._primitives import elementwise, index, layout
from ndgrad._primitives.matmul_no_nan import matmul_no_nan

GATHER_COST = 32  # of an element, in the multiplications of a matrix product


def checked(data: NDArray, rois: NDArray, fields: int = 5) -> tuple[NDArray, NDArray]:
    """Both in the dtype to compute with."""
    data, rois = boxes.floats(data=data, rois=rois)
    check_images(data=data)
    if rois.ndim != 2 or rois.shape[1] != fields:
        raise ValueError(f"rois must have shape (regions, {fields}), got {rois.shape}")
    if not data.shape[0]:
        raise ValueError("needs at least one image")
    return data, rois


def unpacked(data: NDArray, rois: NDArray, fields: int = 5) -> tuple[NDArray, NDArray, list[NDArray]]:
    """The data to compute with, each region's image or -1 if the batch has no such, and the regions' other fields."""
    data, rois = checked(data, rois, fields)
    image, *others = boxes.fields(rois)
    image = layout.stop_gradient(image)
    present = elementwise.greater(image, -1) * elementwise.less(image, data.shape[0])
    return data, boxes.select(present, index.as_index(image, data.shape[0], "clip"), -1), others


def _over_all_images(down: NDArray, image: NDArray, images: int) -> NDArray:
    """(regions, bins, height) weights as (regions, bins, images * height), with zeros for the other images."""
    count, bins, height = down.shape
    own = elementwise.equal(trailing(image, 3), index.positions((1, 1, images, 1), 2, image))
    return layout.reshape(
        boxes.select(own, layout.reshape(down, (count, bins, 1, height)), 0), (count, bins, images * height)
    )


def product_cost(data: NDArray, bins: int) -> int:
    """The work of `weighted` for each region and channel, in multiplications."""
    images, _, height, width = data.shape
    return height * width * min(images * bins, 2 * GATHER_COST + bins) + bins * bins * width


def weighted(data: NDArray, image: NDArray, down: NDArray, across: NDArray) -> NDArray:
    """Sums over each region's image, by (regions, bins, length) weights for its rows and for its columns."""
    images, channels, height, width = data.shape
    rows, columns = down.shape[1], across.shape[1]
    pixels = layout.reshape(layout.transpose(data, (0, 2, 3, 1)), (images * height, width * channels))
    copies = images * rows > 2 * GATHER_COST + rows

    def piece(image: NDArray, down: NDArray, across: NDArray) -> NDArray:
        count = image.shape[0]
        if copies:
            own = index.gather(layout.reshape(pixels, (images, height, width * channels)), elementwise.relu(image), 0)
            strips = matmul_no_nan(boxes.select(trailing(image + 1, 2), down, 0), own, sparse_a=True)
        else:
            down = layout.reshape(_over_all_images(down, image, images), (count * rows, images * height))
            strips = matmul_no_nan(down, pixels, sparse_a=True)
        across = layout.broadcast_to(layout.reshape(across, (count, 1, columns, width)), (count, rows, columns, width))
        bins = matmul_no_nan(across, layout.reshape(strips, (count, rows, width, channels)), sparse_a=True)
        return layout.transpose(bins, (0, 3, 1, 2))

    return in_pieces(piece, max(rows, height * copies) * width * channels, image, down, across)


def weighted_by_position(data: NDArray, image: NDArray, down: NDArray, across: NDArray) -> NDArray:
    """`weighted` where each bin has its own maps: `data` is (images, channels, rows, columns, height, width)."""
    images, channels, rows, columns, height, width = data.shape
    line = columns * channels * width
    pixels = layout.reshape(layout.transpose(data, (2, 0, 4, 3, 1, 5)), (rows, images * height, line))

    def piece(image: NDArray, down: NDArray, across: NDArray) -> NDArray:
        count = image.shape[0]
        down = layout.transpose(_over_all_images(down, image, images), (1, 0, 2))
        strips = matmul_no_nan(down, pixels, sparse_a=True)
        across = layout.broadcast_to(trailing(across), (rows, count, columns, width, 1))
        bins = matmul_no_nan(layout.reshape(strips, (rows, count, columns, channels, width)), across, sparse_b=True)
        return layout.transpose(layout.reshape(bins, bins.shape[:-1]), (1, 3, 0, 2))

    return in_pieces(piece, rows * line, image, down, across)
