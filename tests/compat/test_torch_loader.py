"""RecordIO within the workers of PyTorch's DataLoader, as face-recognition code reads its images."""

import numpy as np

from ndgrad import recordio
from tests.core.support import run_python

PROGRAM = """
import sys
import mxnet as mx
import torch


class Faces(torch.utils.data.Dataset):
    def __init__(self, prefix):
        self.records = mx.recordio.MXIndexedRecordIO(prefix + ".idx", prefix + ".rec", "r")
        header, _ = mx.recordio.unpack(self.records.read_idx(0))
        self.keys = torch.arange(1, int(header.label[0])).numpy()

    def __len__(self):
        return len(self.keys)

    def __getitem__(self, at):
        header, data = mx.recordio.unpack(self.records.read_idx(self.keys[at]))
        return mx.image.imdecode(data).asnumpy(), int(header.label)


if __name__ == "__main__":
    faces, square = Faces(sys.argv[1]), mx.nd.ones((256, 256))
    mx.nd.dot(square, square)  # so that the parent has threads when it forks
    for method in "fork", "spawn":
        loader = torch.utils.data.DataLoader(faces, 4, shuffle=True, num_workers=2, multiprocessing_context=method)
        pairs = [pair for batch in loader for pair in zip(*batch)]
        print(sorted(int(label) for image, label in pairs if (image == label).all()) == list(range(1, 65)))
"""


def test_forked_and_spawned_workers_read_their_own_records(tmp_path):
    with recordio.MXIndexedRecordIO(tmp_path / "train.idx", tmp_path / "train.rec", "w") as writer:
        writer.write_idx(0, recordio.pack((0, [65, 65], 0, 0), b""))
        for key in range(1, 65):
            writer.write_idx(key, recordio.pack_img((0, key, key, 0), np.full((8, 8, 3), key, "uint8"), 1, ".png"))
    (tmp_path / "program.py").write_text(PROGRAM)
    done = run_python("-m", "ndgrad", "run", tmp_path / "program.py", tmp_path / "train", OMP_NUM_THREADS="2")
    assert done.stdout == "True\nTrue\n", done.stderr[-2000:]
