"""Loading batches of images, on ndgrad and on MXNet.

`handover` is the CPU time that the training process spends to get a batch from its workers, read it once and drop it.
The others are epochs of decoding with ImageNet's usual augmentation, with a thread or a worker for each core.
MXNet's `ImageRecordIter` may use fewer threads than it is given: on two cores it decodes on one.
"""

import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parent.parent
PYTHONS = dict(ndgrad=sys.executable, mxnet=str(ROOT / ".venv-mxnet/bin/python"))
BARS = dict(handover=1, ImageRecordIter=1.2, DataLoader=1.2)  # MXNet's seconds over ours
SHAPE, LARGE_BATCH, HANDOVERS = (3, 224, 224), 256, 8
PHOTOGRAPHS, RECORDS, BATCH, EPOCHS, ROUNDS = 48, 768, 32, 2, 2
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def photograph(draws: np.random.Generator) -> np.ndarray:
    """Noise at every scale, stronger at the coarse ones, and of about the sizes of ImageNet's pictures."""
    from PIL import Image

    long = int(draws.integers(320, 720))
    width, height = (long, int(long * draws.uniform(0.6, 0.9)))[:: 1 if draws.random() < 0.7 else -1]
    pixels = np.full((height, width, 3), 120, np.float32)
    for cell in 128, 32, 8, 2:
        coarse = height // cell + 2, width // cell + 2
        noise = 128 + 30 * draws.normal(size=(*coarse, 1)) + 10 * draws.normal(size=(*coarse, 3))
        layer = Image.fromarray(noise.clip(0, 255).astype(np.uint8)).resize((width, height), Image.Resampling.BICUBIC)
        pixels += (np.asarray(layer, np.float32) - 128) * (cell / 128) ** 0.25
    return pixels.clip(0, 255).astype(np.uint8)


def write_records(stem: str) -> None:
    from ndgrad import recordio

    draws, header = np.random.default_rng(0), recordio.IRHeader(0, 1, 0, 0)
    packed = [recordio.pack_img(header, photograph(draws), quality=90) for _ in range(PHOTOGRAPHS)]
    writer = recordio.MXIndexedRecordIO(f"{stem}.idx", f"{stem}.rec", "w")
    for key in range(RECORDS):
        writer.write_idx(key, packed[key % PHOTOGRAPHS])
    writer.close()


def handover(mx: Any, workers: int) -> float:
    sample = mx.nd.ones(SHAPE)
    sample.wait_to_read()
    dataset = mx.gluon.data.SimpleDataset([(sample, 0)] * LARGE_BATCH * HANDOVERS)
    loader = mx.gluon.data.DataLoader(dataset, LARGE_BATCH, num_workers=workers)
    start = time.process_time()
    for images, _ in loader:
        # A value from every page, since a mapping costs little until it is read. A sum would time the sum.
        assert images.reshape((-1, 1024))[:, :1].asnumpy().all()
    del images
    mx.nd.waitall()
    return (time.process_time() - start) / HANDOVERS


def record_iter(mx: Any, stem: str, workers: int) -> float:
    colours = {
        f"{name}_{channel}": 255 * value
        for name, values in dict(mean=MEAN, std=STD).items()
        for channel, value in zip("rgb", values, strict=True)
    }
    start = time.perf_counter()  # both read ahead from the moment that they are made
    batches = mx.io.ImageRecordIter(
        path_imgrec=f"{stem}.rec", path_imgidx=f"{stem}.idx", data_shape=SHAPE, batch_size=BATCH, shuffle=True,
        preprocess_threads=workers, rand_mirror=True, random_resized_crop=True, min_random_area=0.08,
        max_random_area=1, min_aspect_ratio=3 / 4, max_aspect_ratio=4 / 3, **colours,
    )  # fmt: skip
    for epoch in range(EPOCHS):
        if epoch:
            batches.reset()
        for batch in batches:
            batch.data[0].wait_to_read()
    return (time.perf_counter() - start) / EPOCHS


def data_loader(mx: Any, stem: str, workers: int) -> float:
    vision = mx.gluon.data.vision
    T = vision.transforms
    prepare = T.Compose([T.RandomResizedCrop(SHAPE[1]), T.RandomFlipLeftRight(), T.ToTensor(), T.Normalize(MEAN, STD)])
    dataset = vision.ImageRecordDataset(f"{stem}.rec").transform_first(prepare)
    loader = mx.gluon.data.DataLoader(dataset, BATCH, shuffle=True, num_workers=workers)
    start = time.perf_counter()
    for _ in range(EPOCHS):
        for images, _ in loader:
            images.wait_to_read()
    return (time.perf_counter() - start) / EPOCHS


def measure(library: str, stem: str, workers: int) -> dict[str, float]:
    mx = importlib.import_module(library)
    return dict(
        handover=handover(mx, workers),
        DataLoader=data_loader(mx, stem, workers),
        ImageRecordIter=record_iter(mx, stem, workers),
    )


def is_installed() -> bool:
    return (ROOT / ".venv-mxnet/ready").exists()


def run(library: str, stem: str, workers: int) -> dict[str, float]:
    command = [PYTHONS[library], "-m", "bench.loading", library, stem, str(workers)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"loading failed on {library}:\n{done.stderr}")
    return dict(json.loads(done.stdout))


def compare(threads: int | None = None) -> dict[str, Any]:
    """Each job's seconds, and MXNet's over ours. The libraries take turns."""
    workers = threads or len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder:
        write_records(stem := f"{folder}/photographs")
        rounds = [{library: run(library, stem, workers) for library in PYTHONS} for _ in range(ROUNDS)]
    return {
        job: dict(
            seconds={library: statistics.median(each[library][job] for each in rounds) for library in PYTHONS},
            ratio=statistics.median(each["mxnet"][job] / each["ndgrad"][job] for each in rounds),
        )
        for job in BARS
    }


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(measure(sys.argv[1], sys.argv[2], int(sys.argv[3]))))
    else:
        print(json.dumps(compare(), indent=2))
