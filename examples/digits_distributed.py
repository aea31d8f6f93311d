"""Train on the handwritten digits with several processes: mpiexec -n 2 python -m examples.digits_distributed

Rank 0 saves a checkpoint after each epoch. Run the command again, and all ranks resume from the last one.
"""

import argparse
import re
from pathlib import Path

import ndgrad as mx
from examples.digits import load
from ndgrad import autograd, gluon
from ndgrad.gluon import nn

BATCH = 48  # over all ranks


def network() -> gluon.HybridBlock:
    net = nn.HybridSequential()
    net.add(*[nn.Conv2D(width, 3, padding=1, activation="relu") for width in (16, 32)])
    net.add(nn.MaxPool2D(), nn.Dense(64, "relu"), nn.Dense(10))
    return net


def last_epoch(folder: Path) -> int:
    """The states are saved second, so a checkpoint that has them is whole."""
    return max([int(each.stem) for each in folder.glob("*.states") if re.fullmatch(r"\d+", each.stem)], default=0)


def train(epochs: int, folder: Path, on_gpu: bool) -> None:
    store = mx.kv.create("dist_sync")
    context = mx.gpu(store.local_rank) if on_gpu else mx.cpu()
    mx.random.seed(store.rank)
    training, (images, labels) = load(seed=0)
    share = max(1, BATCH // store.num_workers)
    sampler = gluon.data.ShardedSampler(len(training[0]), store.num_workers, store.rank, shuffle=True)
    loader = gluon.data.DataLoader(gluon.data.ArrayDataset(*training), share, sampler=sampler, last_batch="discard")

    net, loss = network(), gluon.loss.SoftmaxCrossEntropyLoss()
    if done := last_epoch(folder):
        net.load_parameters(folder / f"{done}.params", context)
    else:
        net.initialize(mx.init.Xavier(), context)
    net.hybridize()
    trainer = gluon.Trainer(net.collect_params(), "adam", dict(learning_rate=0.003), kvstore=store)
    if done:
        trainer.load_states(folder / f"{done}.states")
    if store.rank == 0:
        folder.mkdir(parents=True, exist_ok=True)
        print(
            f"{store.num_workers} rank(s) of {mx.runtime.thread_count()} thread(s), after {done} epoch(s)", flush=True
        )

    sampler.epoch = done
    for epoch in range(done + 1, epochs + 1):
        for x, y in loader:
            with autograd.record():
                losses = loss(net(x.as_in_context(context)), y.as_in_context(context))
            losses.backward()
            trainer.step(share * store.num_workers)
        if store.rank == 0:
            net.save_parameters(folder / f"{epoch}.params")
            trainer.save_states(folder / f"{epoch}.states")
            guesses = net(images.as_in_context(context)).argmax(axis=1).as_in_context(labels.context)
            print(f"epoch {epoch}/{epochs}  held-out {float((guesses == labels).mean()):.1%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument(
        "--checkpoints", type=Path, default=Path("build/digits"), help="a folder that all ranks can read"
    )
    parser.add_argument("--gpu", action="store_true", help="give each rank a GPU of its machine")
    options = parser.parse_args()
    train(options.epochs, options.checkpoints, options.gpu)


if __name__ == "__main__":
    main()
