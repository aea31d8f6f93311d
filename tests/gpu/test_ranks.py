"""Where MPI finds a GPU's arrays. `tests/distributed` sums them between real ranks."""

from tests.distributed.support import job, needs_mpi, succeeded


@needs_mpi
def test_a_bucket_is_staged_in_pinned_memory_unless_mpi_can_read_the_gpu():
    source = """
        from ndgrad._mpi.buckets import _Bucket, world

        arrays = [nd.arange(3, ctx=mx.gpu()), nd.ones(2, mx.gpu())]
        world().is_cuda_aware = False
        staged = _Bucket(arrays, np.float32)
        assert type(staged.staging.base).__name__ == "PagelockedHostAllocation"
        staged.memory.view("float32")[:] *= 2
        assert [each.asnumpy().tolist() for each in staged.results()] == [[0, 2, 4], [2, 2]]
        assert _Bucket(arrays, np.float32).staging is staged.staging

        world().is_cuda_aware = True
        direct = _Bucket(arrays, np.float32)
        assert direct.staging is None and direct.memory.address == direct.flat.__cuda_array_interface__["data"][0]
    """
    succeeded(job(0, source))
