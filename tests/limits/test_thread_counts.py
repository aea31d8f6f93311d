"""Results are the same to the bit on 1, 2 and 5 threads. LAPACK, which runs on NumPy's threads, is left out."""

import logging
import zlib

import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad._core.kernels import KERNELS
from ndgrad._cpu.elementwise import Formula
from ndgrad._cpu.linalg import LAPACK
from ndgrad.contrib import amp
from ndgrad.contrib.quantization import quantize_net
from ndgrad.gluon import nn
from tests.graph.support import versions_of
from tests.limits.support import bits, in_child, stack_of, trainer_of, weights

pytestmark = [pytest.mark.cpu_only, pytest.mark.skipif(not mx.runtime.has_openmp(), reason="one thread only")]
IMAGES, TABLE = (7, 19, 37, 41), (297, 701)  # odd, and enough work for five threads


def convolution(shape, filters, kernel, groups=1, name="Convolution", **params):
    sides = (shape[1], filters // groups) if name == "Deconvolution" else (filters, shape[1] // groups)
    params |= dict(kernel=kernel, num_filter=filters, num_group=groups, no_bias=True)
    return lambda F, x, w: getattr(F, name)(x, w, **params), shape, sides + kernel


def recurrence(mode, gates):
    def run(F, x, weight, *states):
        return F.RNN(x, weight / 9, *states, state_size=70, num_layers=1, mode=mode)

    return run, (5, 37, 20), (gates * 70 * 92,), *[(1, 37, 70)] * (1 + (mode == "lstm"))


def regions(F, corners):
    return F.abs(corners) * (F.cumsum(F.ones_like(corners), 1) - 1) * 5


def systems(F, x, b):
    a = F.linalg.syrk(x) + 99 * F.linalg.makediag(F.ones_like(F.linalg.extractdiag(x)))
    factor = F.linalg.potrf(a)
    solved = [F.linalg.trsm(factor, b), F.linalg.trsm(factor, b, transpose=True), F.linalg.trmm(factor, b)]
    return [*solved, F.linalg.potri(factor), F.linalg.inverse(x), F.linalg.slogdet(x)[1], F.linalg.det(a / 300)]


# A function of `F` and arrays, then the shapes of those.
PROGRAMS = {
    "elementwise": (lambda F, x, y: F.tanh(F.broadcast_mul(x, y) + 1) * F.exp(x), IMAGES, (19, 1, 41)),
    "chain into a sum": (lambda F, x, y: F.sum(F.sigmoid(x) * y), TABLE, TABLE),
    "layout": (lambda F, x: F.concat(F.flip(x, 1), F.transpose(x, (0, 1, 2, 3)) * 2, dim=2).swapaxes(1, 3), IMAGES),
    "windows": (lambda F, x: F.pad(F.slice_axis(x, 2, 1, 36), "constant", (0, 0, 0, 0, 1, 2, 3, 4)), IMAGES),
    "sums": (lambda F, x: [x.sum(), x.sum(axis=(0, 2)), x.mean(axis=3), x.sum(axis=0)], IMAGES),
    "norms": (lambda F, x: [x.norm(), x.norm(axis=3), x.norm(axis=1)], IMAGES),
    "extremes": (lambda F, x: [x.max(), x.round().min(axis=0), x.round().argmax(axis=1), x.argmin(axis=0)], TABLE),
    "products": (lambda F, x: [(1 + x / 100).prod(axis=2), (1 + x / 1000).prod()], IMAGES),
    "scans": (lambda F, x: [F.cumsum(x, 1), F.cumsum(x, 3), F.cumsum(x)], IMAGES),
    "sorts": (lambda F, x: [F.sort(x), F.sort(x.reshape((-1,))), F.topk(x, k=3, ret_typ="value")], TABLE),
    "searches": (lambda F, x: F.histogram(x, 99, (-3, 3))[0], TABLE),
    "int64 ranges": (lambda F, x: F.take(x, F.arange(200001, dtype="int64"), mode="wrap"), (101,)),
    "repeated rows": (lambda F, x: F.take(x, F.arange(999) % 7), TABLE),
    "repeated elements": (lambda F, x: F.take(x, F.arange(200001) % 97), (101,)),
    "assignment": (lambda F, x: F.scatter_nd(x, (F.arange(297) % 50).reshape((1, -1)), (50, 701)), TABLE),
    "matrices": (lambda F, x, y: F.dot(x, y, transpose_b=True), TABLE, TABLE),
    "batches": (lambda F, x, y: F.batch_dot(x, y), (11, 33, 65), (11, 65, 47)),
    "systems": (systems, (301, 301), (301, 111)),
    "a few systems": (systems, (3, 150, 150), (3, 150, 1)),
    "many systems": (systems, (211, 19, 19), (211, 19, 2)),
    "dense": (lambda F, x, w, b: F.relu(F.FullyConnected(x, w, b, 65)), TABLE, (65, 701), (65,)),
    "softmax": (lambda F, x: [F.softmax(x, axis=1), F.log_softmax(x), F.softmax(x.reshape((1, -1)))], IMAGES),
    "layer norm": (lambda F, *arrays: F.LayerNorm(*arrays), TABLE, (701,), (701,)),
    "short rows": (
        lambda F, x, g: [
            F.LayerNorm(x, g, g),
            F.softmax(x),
            x.prod(1),
            x.sum(1),
            x.max(1),
            F.broadcast_mul(x, g).exp(),
        ],
        (20011, 11),
        (11,),
    ),
    "instance norm": (lambda F, *arrays: F.InstanceNorm(*arrays), IMAGES, (19,), (19,)),
    "pooling": (lambda F, x: [F.Pooling(x, (3, 3), kind, stride=(2, 2)) for kind in ("max", "avg")], IMAGES),
    "Winograd": convolution(IMAGES, 35, (3, 3)),
    "strided": convolution(IMAGES, 21, (3, 2), stride=(2, 1)),
    "depthwise, long rows": convolution(IMAGES, 19, (3, 3), 19),
    "depthwise, small images": convolution((33, 130, 7, 7), 130, (3, 3), 130),
    "transposed": convolution(IMAGES, 5, (3, 3), name="Deconvolution"),
    "resizing": (lambda F, x: F.contrib.BilinearResize2D(x, height=45, width=30), IMAGES),
    "slices": (lambda F, x: F.slice_axis(x * 2, 2, 1, 36).sum(2) + F.slice_axis(x * 2, 2, 0, 9).sum(2), IMAGES),
    "samples": (lambda F, x, grid: F.BilinearSampler(x, grid / 2), IMAGES, (IMAGES[0], 2, 33, 35)),
    "correlation": (lambda F, x, y: F.Correlation(x, y, max_displacement=2, pad_size=2), IMAGES, IMAGES),
    "enlarging": (lambda F, x: F.UpSampling(x, scale=2, sample_type="nearest"), IMAGES),
    "lstm": recurrence("lstm", 4),
    "gru": recurrence("gru", 3),
    "attention": (lambda F, *arrays: F.scaled_dot_product_attention(*arrays, causal=True), *[(2, 701, 19)] * 3),
    "dropout": (lambda F, x: F.Dropout(x), IMAGES),
    "draws": (
        lambda F, x: [
            F.random.normal(shape=TABLE) * x.astype("float32"),
            F.random.gamma(F.BlockGrad(x.abs()), x.abs()),
        ],
        TABLE,
    ),
    "suppression": (lambda F, x: F.contrib.box_nms(x.abs(), force_suppress=True), (11, 400, 6)),
    "matching": (lambda F, x: F.contrib.bipartite_matching(x, threshold=0), (11, 90, 130)),
    "CTC": (lambda F, x, label: F.CTCLoss(x, F.clip(label.abs() * 4, 1, 8).floor()), (90, 37, 9), (37, 20)),
    "regions": (lambda F, x, corners: F.ROIPooling(x, regions(F, corners), (7, 7), 1), IMAGES, (99, 5)),
    "aligned regions": (lambda F, x, at: F.contrib.ROIAlign(x, regions(F, at), (7, 7), 1), IMAGES, (99, 5)),
}
# Reached by eager training or `print_the_rest`, since no compiled graph of `nd` holds them.
EAGER_ONLY = {
    "nanmax",
    "nanmin",
    "batch_norm",
    "bounded",
    "search_left",
    "max_pick",
    "lu_solve",
    "enlarge",
    "sort",
    "cumprod",
    "cumprod_grad",
}


def show(name, arrays):
    print(name, [zlib.crc32(each) for each in bits(*arrays)])


def kernels_of(block):
    versions = versions_of(block)
    programs = [x.forward for x in versions] + [each.program for x in versions for each in x.backwards.values()]
    return {step.kernel.name for program in programs for step in program.steps}


def print_programs():
    reached = set()
    for name, (function, *shapes) in PROGRAMS.items():
        for dtype, hybrid in ("float32", False), ("float32", True), ("float64", False):
            block = nn.HybridLambda(function)
            block.hybridize(hybrid)
            inputs = [nd.random.normal(shape=shape, dtype=dtype) for shape in shapes]
            for each in inputs:
                each.attach_grad()
            with autograd.record():
                outputs = block(*inputs)
            outputs = list(outputs) if isinstance(outputs, list | tuple) else [outputs]
            autograd.backward(outputs, [nd.random.normal(shape=x.shape).astype(x.dtype) for x in outputs])
            show(f"{name}, {dtype}, {hybrid}", outputs + [each.grad for each in inputs])
            reached |= kernels_of(block)
    return reached


def print_training():
    reached = set()
    for hybrid, optimizer, dtype in (False, "adam", "float32"), (True, "nag", "float32"), (True, "lamb", "float16"):
        layers = nn.Conv2D(24, 3), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D(), nn.Dropout(0.2), nn.Dense(33)
        net, loss = stack_of(hybrid, *layers), gluon.loss.SoftmaxCrossEntropyLoss()
        net.cast(dtype)
        trainer = trainer_of(net, optimizer)
        for _ in range(3):
            with autograd.record():
                losses = loss(net(nd.random.normal(shape=IMAGES, dtype=dtype)), nd.arange(IMAGES[0]))
            losses.backward()
            trainer.step(IMAGES[0])
        show(f"training with {optimizer}", [losses, *weights(net)])
        reached |= kernels_of(net)
    return reached


def print_inference():
    """The later calls read packed weights."""
    layers = nn.Conv2D(32, 3), nn.Conv2D(32, 3, groups=32), nn.Conv2D(48, 3), nn.AvgPool2D(), nn.Conv2D(33, 3, 2)
    net, x = stack_of(True, *layers, nn.Dense(130)), nd.random.normal(shape=IMAGES)
    show("inference", [net(x) for _ in range(3)])
    return kernels_of(net)


def print_fewer_bits():
    layers = nn.Conv2D(32, 3), nn.MaxPool2D(), nn.Conv2D(32, 3, groups=32), nn.Conv2D(48, 3), nn.Dense(130)
    net, x, reached = stack_of(True, *layers), nd.random.normal(shape=IMAGES), set()
    net(x)
    blocks = [quantize_net(net), quantize_net(net, quantize_mode="weights")]
    blocks.append(quantize_net(net, calib_mode="naive", calib_data=[x], logger=logging.getLogger()))
    blocks.append(amp.convert_hybrid_block(net, "bfloat16", cast_optional_params=True))
    for block in blocks:
        block.hybridize()
        show("fewer bits", [block(x) for _ in range(3)])
        reached |= kernels_of(block)
    return reached | {"matmul_int8_weight"}  # which a chain follows


def print_the_rest():
    x = nd.random.normal(shape=IMAGES)
    x.attach_grad()
    with autograd.record():
        [slope] = autograd.grad(nd.Pooling(x, (3, 3)).square(), [x], create_graph=True)
    slope.backward()
    values = x.as_np_ndarray().reshape(-1)
    places = mx.np.searchsorted(mx.np.arange(-3, 3, 0.01), values)
    solution = mx.np.linalg.solve(*[mx.np.random.normal(size=(301, width)) for width in (301, 111)])
    factors = mx.np.random.uniform(0.99, 1.01, TABLE)
    factors.attach_grad()
    with autograd.record():
        products = mx.np.cumprod(factors, 0) + mx.np.cumprod(factors, 1)
    products.backward()
    show("running products and sorts", [products, factors.grad, mx.np.sort(factors), mx.np.sort(values)])
    gaps = mx.np.where(factors > 1, factors, float("nan"))
    show("gaps", [mx.np.nanmax(gaps), mx.np.nanmin(gaps, 0), mx.np.flatnonzero(factors > 1)])
    show("the rest", [x.grad, places, solution, mx.np.random.randint(0, places + 1)])


def print_sparse():
    matrix = nd.relu(nd.random.normal(-1.5, shape=(3000, 700))).tostype("csr")
    product = nd.dot(matrix, nd.random.normal(shape=(3000, 70)), transpose_a=True)
    weight = nd.ones(product.shape)
    mx.optimizer.get_updater(mx.optimizer.Adam())(0, product, weight)
    show("sparse", [product, nd.dot(matrix, product), matrix.sum(0), matrix.norm(axis=1), weight])
    return {"csr_matmul"}


def print_all():
    print(mx.runtime.thread_count())
    mx.random.seed(1)
    reached = print_programs() | print_training() | print_inference() | print_fewer_bits() | print_sparse() | EAGER_ONLY
    print_the_rest()
    assert not (missed := {x for x, each in KERNELS.items() if type(each) is not Formula} - {*LAPACK, *reached}), missed


def test_every_kernel_and_whole_training_steps():
    one, two, five = (in_child(print_all, OMP_NUM_THREADS=count, OMP_WAIT_POLICY="passive") for count in "125")
    assert [one[0], two[0], five[0]] == list("125")
    crowded = in_child(print_all, OMP_NUM_THREADS="32", OMP_WAIT_POLICY="passive", OMP_DYNAMIC="")
    assert one[1:] == two[1:] == five[1:] == crowded[1:]
