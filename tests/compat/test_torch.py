import pytest
import torch

from ndgrad import autograd, nd
from tests.core.support import assert_values, run_alone, variable
from tests.optable.spec import EVERY_DTYPE, normal


@pytest.mark.parametrize("dtype", EVERY_DTYPE)
def test_dlpack_shares_memory_both_ways(dtype):
    theirs, ours = torch.zeros(2, 3, dtype=getattr(torch, dtype)), nd.zeros((2, 3), dtype=dtype)
    borrowed = [nd.from_dlpack(theirs), nd.from_dlpack(torch.utils.dlpack.to_dlpack(theirs))]
    lent = [torch.from_dlpack(ours), torch.from_dlpack(ours.to_dlpack_for_write())]
    theirs[0, 0] = lent[0][0, 0] = borrowed[0][1] = ours[1] = 1
    for each in theirs, *lent, ours.asnumpy(), *(array.asnumpy() for array in borrowed):
        assert each.tolist() == [[1, 0, 0], [1, 1, 1]]


def test_a_write_by_torch_does_not_reach_backward():
    x = variable([1, 2])
    tensor = torch.from_dlpack(x)
    with autograd.record():
        y = x * x
    tensor.zero_()
    y.backward()
    assert_values(x.grad, [2, 4])


def test_both_libraries_run_threads_and_exit_holding_shared_memory():
    script = """
        import torch
        ours, theirs = nd.from_dlpack(torch.ones(1 << 20)), torch.from_dlpack(nd.ones(1 << 20))
        print(int((ours + ours).sum()) + int((theirs + theirs).sum()))
    """
    assert run_alone(script) == str(1 << 22)


def test_a_gradient_penalty_on_a_convolutional_network():
    hosts = [normal(3, 2, 8, 8), normal(4, 2, 3, 3) / 4, normal(4), normal(64), normal(64, key=1), normal(5, 64) / 8]
    x, w, b, gamma, beta, dense = ours = [variable(each, dtype="float64") for each in hosts]
    with autograd.record():
        y = nd.tanh(nd.Convolution(x, w, b, kernel=(3, 3), pad=(1, 1), num_filter=4))
        y = nd.LayerNorm(nd.Pooling(y, (2, 2), "max", stride=(2, 2)).flatten(), gamma, beta)
        loss = nd.log_softmax(nd.dot(y, dense, transpose_b=True))[:, 0].sum()
        loss = loss + nd.square(autograd.grad(loss, x, create_graph=True)[0]).sum()
    loss.backward()

    functional = torch.nn.functional
    x, w, b, gamma, beta, dense = theirs = [torch.tensor(each, requires_grad=True) for each in hosts]
    y = functional.max_pool2d(functional.conv2d(x, w, b, padding=1).tanh(), 2).flatten(1)
    loss = (functional.layer_norm(y, (64,), gamma, beta) @ dense.T).log_softmax(1)[:, 0].sum()
    (loss + torch.autograd.grad(loss, x, create_graph=True)[0].square().sum()).backward()
    for array, tensor in zip(ours, theirs, strict=True):
        assert_values(array.grad, tensor.grad.numpy(), rtol=1e-8, atol=1e-11)
