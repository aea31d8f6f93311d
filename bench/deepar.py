"""An epoch of GluonTS's DeepAR, with its default settings and its own data loader, on ndgrad and on MXNet."""

import json
import os
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parent.parent
COMMANDS = dict(ndgrad=[".venv-clients/bin/python", "-m", "ndgrad", "run"], mxnet=[".venv-mxnet/bin/python"])
BAR, EPOCHS, ROUNDS = 2, 4, 3


def epochs() -> list[float]:
    """The seconds that each takes: 50 batches of 32, from 100 hourly series. The first also compiles."""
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
    DeepAREstimator("h", 24, trainer=Trainer(epochs=EPOCHS, callbacks=[Clock()])).train(data, cache_data=True)
    return times


def is_installed() -> bool:
    return all((ROOT / command[0]).parents[1].joinpath("ready").exists() for command in COMMANDS.values())


def compare(threads: int) -> dict[str, Any]:
    """The libraries take turns, and each turn counts the median of its epochs."""
    environment = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))
    times: dict[str, list[float]] = {name: [] for name in COMMANDS}
    for _ in range(ROUNDS):
        for name, command in COMMANDS.items():
            done = subprocess.run([*command, "-m", __name__], cwd=ROOT, env=environment, capture_output=True, text=True)
            if done.returncode:
                raise SystemExit(f"DeepAR failed on {name}:\n{done.stderr}")
            times[name].append(statistics.median(json.loads(done.stdout)))
    ratio = statistics.median(theirs / own for own, theirs in zip(*times.values(), strict=True))
    return dict(seconds={name: statistics.median(each) for name, each in times.items()}, ratio=ratio)


if __name__ == "__main__":
    print(json.dumps(epochs()))
