"""An epoch of GluonTS's DeepAR, with its default settings and its own data loader, on ndgrad and on MXNet."""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from bench.memory import peak_bytes

ROOT = Path(__file__).parent.parent
COMMANDS = dict(ndgrad=[".venv-clients/bin/python", "-m", "ndgrad", "run"], mxnet=[".venv-mxnet/bin/python"])
BAR, BATCH, EPOCHS, ROUNDS = 2, 32, 4, 3


def epochs(batch: int) -> list[float]:
    """The seconds that each takes: 50 batches, from 100 hourly series. The first also compiles."""
    from gluonts.dataset.common import ListDataset
    from gluonts.mx import DeepAREstimator, Trainer
    from gluonts.mx.trainer.callback import Callback

    times = []

    class Clock(Callback):  # type: ignore[misc]
        def on_train_epoch_start(self, *args: Any, **kwargs: Any) -> None:
            times.append(-time.perf_counter())

        def on_train_epoch_end(self, *args: Any, **kwargs: Any) -> bool:
            times[-1] += time.perf_counter()
            return True

    series = 5 + np.sin(np.arange(2000) * np.pi / 12) + np.random.RandomState(0).normal(0, 0.3, (100, 2000))
    data = ListDataset([dict(start="2020-01-01", target=each) for each in series], "h")
    trainer = Trainer(epochs=EPOCHS, callbacks=[Clock()])
    DeepAREstimator("h", 24, batch_size=batch, trainer=trainer).train(data, cache_data=True)
    return times


def is_installed() -> bool:
    return all((ROOT / command[0]).parents[1].joinpath("ready").exists() for command in COMMANDS.values())


def run(library: str, threads: int, times: int = 1) -> list[float]:
    """The median seconds of an epoch with `times` the usual batch, and the peak in bytes."""
    environment = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))
    command = [*COMMANDS[library], "-m", __name__, str(BATCH * times)]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"DeepAR failed on {library}:\n{done.stderr}")
    return list(json.loads(done.stdout))


def compare(threads: int) -> dict[str, Any]:
    """The libraries take turns."""
    rounds = [[run(library, threads)[0] for library in COMMANDS] for _ in range(ROUNDS)]
    seconds = dict(zip(COMMANDS, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    return dict(seconds=seconds, ratio=statistics.median(theirs / own for own, theirs in rounds))


if __name__ == "__main__":
    print(json.dumps([statistics.median(epochs(int(sys.argv[1]))), peak_bytes()]))
