"""A check of values does not wait. Its error comes at the next wait, and nothing is updated meanwhile."""

import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad._core.device import device_of
from tests.core.support import assert_values, in_threads, run_alone, run_python
from tests.gpu.support import needs_two_gpus

pytestmark = pytest.mark.late_errors


def look_up(index):
    return nd.take(nd.arange(5), nd.array([1, index, 9]), mode="raise")


@pytest.mark.parametrize(
    "wait",
    [
        lambda x: x.asnumpy(),
        lambda x: x.wait_to_read(),
        lambda x: nd.waitall(),
        lambda x: x.as_in_context(mx.cpu()),
        lambda x: x.__dlpack__(),
        pytest.param(lambda x: x.as_in_context(mx.gpu(1)), marks=needs_two_gpus),
    ],
)
def test_the_next_wait_names_the_first_operator_and_its_value_once(wait):
    x = look_up(7) + nd.pick(nd.ones((3, 2)), nd.array([0, float("nan"), 1]))
    with pytest.raises(
        mx.MXNetError, match=r"^take: index 7.0 is out of range for an axis of length 5\. gpu"
    ) as raised:
        wait(x)
    assert not isinstance(raised.value, IndexError | ValueError)
    assert_values(nd.take(nd.arange(5), nd.array([4]), mode="raise"), [4])


def test_a_parameter_of_a_draw():
    nd.random.gamma(nd.array([1, float("nan")]), nd.ones(2))
    with pytest.raises(mx.MXNetError, match=r"gamma: .*got nan"):
        nd.waitall()


@pytest.mark.parametrize("hybridize", [False, True])
def test_no_weight_is_updated_from_a_step_that_was_refused(hybridize, monkeypatch):
    net, loss = gluon.nn.HybridSequential(), gluon.loss.SoftmaxCrossEntropyLoss()
    net.add(gluon.nn.Embedding(4, 3), gluon.nn.Dense(2))
    net.initialize()
    net.hybridize(hybridize)
    trainer, gpu = gluon.Trainer(net.collect_params(), "adam"), device_of(mx.gpu())

    def step(word, label):
        with autograd.record():
            losses = loss(net(nd.array([[0, word]])), nd.array([label]))
        losses.backward()
        trainer.step(1)

    def weights():
        return [each.data().asnumpy().tolist() for each in net.collect_params().values()]

    step(1, 1)
    with monkeypatch.context() as patch:
        patch.setattr(gpu.driver, "memcpy_dtoh_async", None)  # a step reads nothing back
        step(1, 1)
    for word, label, cause in (4, 1, "^Embedding: index 4"), (1, 2, "pick_label: index 2"):
        before = weights()
        step(word, label)
        step(1, 1)
        with pytest.raises(mx.MXNetError, match=cause):
            nd.waitall()
        assert weights() == before
    step(1, 1)
    assert weights() != before


def test_a_write_waits_for_the_checks_before_it():
    x = nd.zeros(3)
    for write in (
        lambda: x.__setitem__(nd.array([3]), 1),
        lambda: x.__iadd__(look_up(7)),
        lambda: x.__setitem__(look_up(7) > -1, 5.0),
        lambda: nd.sgd_update(x, look_up(7), lr=0.1),
    ):
        with pytest.raises(mx.MXNetError):
            write()
    assert_values(x, [0, 0, 0])


def test_a_graph_that_waits_does_not_swallow_an_earlier_error():
    block, x = gluon.nn.HybridLambda(lambda F, x: F.linalg.inverse(x)), nd.eye(2)
    block.hybridize()
    block(x)
    look_up(7)
    with pytest.raises(mx.MXNetError, match="take: index 7"):
        block(x)


def test_a_constant_index_is_refused_at_every_call():
    block = gluon.nn.HybridLambda(lambda F, x: F.take(x, F.arange(4), mode="raise"))
    block.hybridize()
    for _ in range(3):
        block(nd.ones(3))
        with pytest.raises(mx.MXNetError, match="take: index 3"):
            nd.waitall()


def test_other_threads_hear_at_the_call_and_cannot_take_the_main_threads_error():
    def attempt(_):
        with pytest.raises(IndexError, match=r"^take\(.*index 6"):
            look_up(6)
        with pytest.raises(mx.MXNetError, match=r"^take: index 7"):
            x.asnumpy()

    x = look_up(7)
    in_threads(attempt, range(2))
    with pytest.raises(mx.MXNetError, match=r"^take: index 7"):
        x.asnumpy()


def test_a_variable_brings_the_error_back_to_the_call():
    script = """
        try:
            nd.take(nd.arange(5), nd.array([7]), mode="raise")
        except IndexError as error:
            print(error)
    """
    assert run_alone(script, NDGRAD_GPU_WAIT="1").startswith("take(float32[5], ")


@pytest.mark.parametrize("length", [-1, 4, float("nan")])
def test_an_index_that_follows_from_a_refused_value_stays_in_bounds(length):
    before, x = nd.full((2, 1024), 7), nd.ones((3, 2, 1024))
    x.attach_grad()
    with autograd.record():
        last = nd.SequenceLast(x, nd.array([length, 2]), use_sequence_length=True)
    last.backward()
    with pytest.raises(mx.MXNetError, match=r"^SequenceLast: index"):
        nd.waitall()
    assert before.min().asscalar() == before.max().asscalar() == 7


def test_a_loop_over_a_dataset_does_not_take_the_error_for_its_end():
    with pytest.raises(mx.MXNetError, match="take: index 7"):
        for _ in gluon.data.SimpleDataset([nd.ones(1)] * 3).transform(lambda x: x.asscalar()):
            look_up(7)


@pytest.mark.parametrize("grad_req, optimizer", [("add", mx.optimizer.SGD), ("write", mx.optimizer.LBSGD)])
def test_a_refused_gradient_joins_no_sum(grad_req, optimizer):
    table = gluon.nn.Embedding(3, 1, weight_initializer="ones")
    table.initialize()
    table.weight.grad_req = grad_req
    trainer = gluon.Trainer(table.collect_params(), optimizer() if grad_req == "add" else optimizer(batch_scale=2))

    def step(word):
        with autograd.record():
            loss = table(nd.array([word]))
        loss.backward()
        trainer.step(1)
        nd.waitall()

    with pytest.raises(mx.MXNetError, match="Embedding: index 3"):
        step(3)
    step(1)
    step(1)
    weights = table.weight.data().asnumpy().ravel()
    assert weights[0] == weights[2] == 1 > weights[1]


def test_a_blocks_look_at_its_attributes_does_not_swallow_the_error():
    class Scaled(gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            return x * len(self.extra)

    block, x = Scaled(), nd.ones(1)
    block.extra = [nd.ones(1)]
    block.hybridize()
    block(x)
    block.extra[0] = nd.ones(1)
    look_up(7)
    with pytest.raises(mx.MXNetError, match="take: index 7"):
        block(x)
        nd.waitall()


def test_an_error_that_is_left_at_exit_is_printed():
    script = "from ndgrad import gpu, nd; nd.take(nd.ones(2, gpu()), nd.full(1, 7, gpu()), mode='raise')"
    assert "take: index 7" in run_python("-c", script).stderr


@pytest.mark.parametrize("hybridize", [False, True])
def test_a_refused_id_does_not_reach_running_statistics(hybridize):
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Embedding(3, 2), gluon.nn.BatchNorm())
    net.initialize()
    net.hybridize(hybridize)
    net(nd.array([1, 2]))
    with pytest.raises(mx.MXNetError, match="Embedding: index 7"), autograd.record():
        net(nd.array([1, 7]))
    assert_values(net[1].running_mean.data(), [0, 0])
