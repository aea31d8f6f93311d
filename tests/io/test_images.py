import numpy as np
import pytest

import ndgrad as mx
from tests.io.samples import PIXELS, epochs, write_records

pytestmark = pytest.mark.usefixtures("samples")
MIDDLE = PIXELS[:, 2:10, 4:12].transpose(0, 3, 1, 2)


def records(**options):
    return mx.io.ImageRecordIter(**{"path_imgrec": "a.rec", "data_shape": (3, 8, 8), "batch_size": 7, **options})


def first(batches):
    return batches.next().data[0].asnumpy()


def test_mnist_keeps_pixels_with_their_labels():
    batches = mx.io.MNISTIter(image="images", label="labels", batch_size=4, flat=True, input_shape=(4,))
    found = [(batch.data[0].asnumpy()[:, 0], batch.label[0].asnumpy()) for batch in batches]
    assert len(found) == 2
    assert all(np.array_equal(pixels * 256, labels * 24) for pixels, labels in found)


def test_normalizing_and_the_mean_image():
    expected = (MIDDLE - np.array([10, 0, 0])[:, None, None]) * 0.5 / np.array([1, 2, 1])[:, None, None]
    assert np.array_equal(first(records(mean_r=10, std_g="2", scale=0.5, mirror=True)), expected[..., ::-1])
    assert np.allclose(first(records(mean_img="mean.bin", scale=2)), 2 * (MIDDLE - MIDDLE.mean(0)), atol=1e-4)
    assert np.allclose(mx.nd.load("mean.bin")["mean_img"].asnumpy(), MIDDLE.mean(0))


@pytest.mark.parametrize(
    "options",
    [dict.fromkeys([name], 0.5) for name in ("brightness", "contrast", "saturation", "pca_noise", "max_shear_ratio")]
    + [dict.fromkeys([name], 30) for name in ("random_h", "random_s", "random_l", "max_rotate_angle")]
    + [dict(rand_crop=True), dict(rand_mirror=True), dict(random_resized_crop=True, min_random_area=0.2)]
    + [dict(min_crop_size=4, max_crop_size=12), dict(min_random_scale=0.5), dict(shuffle=True)],
    ids=str,
)
def test_draws_follow_the_seed_and_not_the_threads(options):
    drawn = first(records(preprocess_threads=1, **options))
    assert not np.array_equal(drawn, MIDDLE)
    assert np.array_equal(drawn, first(records(preprocess_threads=2, **options)))
    assert not np.array_equal(drawn, first(records(seed=1, **options)))


def test_hue_turns_from_red_to_both_neighbours():
    write_records("red", range(40), np.tile(np.uint8([255, 0, 0]), (40, 8, 8, 1)))
    red, green, blue = first(records(path_imgrec="red.rec", batch_size=40, random_h=30))[..., 0, 0].T
    assert (red == 255).all() and not (green * blue).any() and min(green.max(), blue.max()) > 128


def test_parts_cover_every_record_once():
    parts = [epochs(records(batch_size=1, num_parts=3, part_index=at, shuffle=True), 1)[0] for at in range(3)]
    assert sorted(label for part in parts for (label,), _ in part) == [*range(7)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (dict(path_imgrec="pairs.rec"), "record 0: it has 2 labels"),
        (dict(path_imgrec="data.csv"), "not a RecordIO file"),
        (dict(dtype="uint8", mean_r=1), "uint8"),
        (dict(rand_corp=True), "rand_corp"),
        (dict(resize=1.5), "resize"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(mx.MXNetError, match=cause):
        records(**options)


def test_a_subclass_replaces_steps():
    class Negative(mx.image.ImageIter):
        def augmentation_transform(self, data):
            return -super().augmentation_transform(data)

    batches = Negative(7, (3, 8, 8), imglist=[[at, f"{at}.png"] for at in range(7)], path_root=".")
    assert np.array_equal(first(batches), -1.0 * MIDDLE)


def test_hard_reset_forgets_what_rolled_over():
    batches = mx.image.ImageIter(4, (3, 8, 8), path_imglist="a.lst", last_batch_handle="roll_over")
    assert epochs(batches, 2) == [[([10, 11, 12, 13], 0)], [([14, 15, 16, 10], 1), ([11, 12, 13, 14], 0)]]
    batches.hard_reset()
    assert epochs(batches, 1) == [[([10, 11, 12, 13], 0)]]


def test_label_shapes_are_synchronized():
    train = mx.image.ImageDetIter(2, (3, 8, 8), "boxes.rec")
    test = mx.image.detection.ImageDetIter(1, (3, 8, 8), imglist=[[[2, 5, 4, 0, 0, 1, 1], "0.png"]])
    assert train.sync_label_shape(test).next().label[0].asnumpy().tolist() == [[[4, 0, 0, 1, 1], [-1] * 5, [-1] * 5]]
    with pytest.raises(ValueError, match="3 or more"):
        train.reshape(label_shape=(2, 5))


def test_boxes_follow_their_pixels():
    image = np.zeros((40, 60, 3), "uint8")
    image[8:24, 6:30] = 255
    write_records("white", [[2, 5, 1, 0.1, 0.2, 0.5, 0.6]] * 20, [image] * 20)
    options = dict(rand_mirror_prob=0.5, rand_pad_prob=0.5, max_pad_scale=2, fill_value=0, rand_crop_prob=0.8)
    options |= dict(num_crop_sampler=2, min_crop_scales=0.3, min_crop_overlaps=(0.1, 0.5), max_crop_aspect_ratios=2)
    batch = mx.io.ImageDetRecordIter(path_imgrec="white.rec", data_shape=(3, 50, 50), batch_size=20, **options).next()
    labels = batch.label[0].asnumpy()
    assert len(np.unique(labels, axis=0)) > 10
    for pixels, label in zip(batch.data[0].asnumpy(), labels, strict=True):
        rows, columns = np.nonzero(pixels[0] > 127)
        assert np.allclose(label[7:] * 50, [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=1)
