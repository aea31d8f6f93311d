"""Where MPI finds a GPU's arrays. `tests/distributed` sums them between real ranks."""

from types import SimpleNamespace

from ndgrad._mpi import world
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


@needs_mpi
def test_pinned_memory_outlives_the_thread_that_opened_the_gpu():
    source = """
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor() as pool:
            pool.submit(lambda: kv.init(0, nd.ones(2, mx.gpu()))).result()
        mx._mpi.buckets._pinned.clear()  # as the interpreter's end may
    """
    done = job(0, source)
    assert (done.returncode, done.stderr) == (0, "")


def test_only_mpich_is_given_gpu_memory(monkeypatch):
    monkeypatch.setattr(world.ctypes, "CDLL", lambda _: SimpleNamespace(MPIX_Query_cuda_support=lambda: 1))
    for vendor, reads in ("MPICH", True), ("Open MPI", False):
        assert world._reads_gpus(SimpleNamespace(__file__="", get_vendor=lambda name=vendor: (name, ()))) is reads
