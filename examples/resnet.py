"""Load timm's trained ResNet-18 into Gluon, check it against PyTorch, and fine-tune it.

It needs safetensors and Pillow, huggingface_hub unless --weights is given, and scikit-learn unless --images is.
The default data are the UCI handwritten digits, by E. Alpaydin and C. Kaynak.
"""

import argparse
import importlib.util
import math
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad.gluon.model_zoo import vision

REPOSITORY, FILE = "timm/resnet18.a1_in1k", "model.safetensors"
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
TOLERANCE = 1e-3
BATCH = 32

Weights = dict[str, nd.NDArray]
Data = tuple[np.ndarray, np.ndarray]  # RGB images as bytes, channels last, and their labels


def read_weights(folder: Path | None) -> Weights:
    if folder is not None:
        return nd.load(folder / FILE if folder.is_dir() else folder)
    try:
        from huggingface_hub import hf_hub_download

        path = hf_hub_download(REPOSITORY, FILE)
    except Exception as error:
        raise OSError(f"cannot fetch {FILE} of {REPOSITORY} ({error}); name its folder with --weights") from error
    return nd.load(path)


def gluon_name(name: str) -> str:
    """Where Gluon keeps what timm calls `name`."""
    path, _, leaf = name.rpartition(".")
    if "bn" in path or path.endswith("downsample.1"):
        leaf = {"weight": "gamma", "bias": "beta"}.get(leaf, leaf)
    if found := re.fullmatch(r"layer(\d)\.(\d)\.(.+)", path):
        part = {"conv1": "body.0", "bn1": "body.1", "conv2": "body.3", "bn2": "body.4"}.get(found[3], found[3])
        return f"features.{int(found[1]) + 3}.{found[2]}.{part}.{leaf}"
    return f"{dict(conv1='features.0', bn1='features.1', fc='output').get(path, path)}.{leaf}"


def build(weights: Weights) -> gluon.HybridBlock:
    net = vision.resnet18_v1()
    named = {gluon_name(name): array for name, array in weights.items() if not name.endswith("num_batches_tracked")}
    with tempfile.TemporaryDirectory() as folder:
        nd.save(Path(folder, "resnet18_v1.params"), named)
        net.load_parameters(Path(folder, "resnet18_v1.params"))
    net.hybridize()
    return net


def torch_logits(weights: Weights, images: np.ndarray) -> np.ndarray:
    """The same network in PyTorch's functions, on the CPU, under timm's names."""
    import torch
    from torch.nn import functional

    tensors = {name: torch.from_numpy(array.asnumpy()) for name, array in weights.items()}

    def step(x: torch.Tensor, conv: str, norm: str, stride: int = 1) -> torch.Tensor:
        kernel = tensors[f"{conv}.weight"]
        statistics = [tensors[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")]
        return functional.batch_norm(functional.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2), *statistics)

    x = functional.max_pool2d(step(torch.from_numpy(images), "conv1", "bn1", 2).relu(), 3, 2, 1)
    for unit in [f"layer{stage}.{at}" for stage in (1, 2, 3, 4) for at in (0, 1)]:
        shrinks = f"{unit}.downsample.0.weight" in tensors
        change = step(x, f"{unit}.conv1", f"{unit}.bn1", 2 if shrinks else 1).relu()
        kept = step(x, f"{unit}.downsample.0", f"{unit}.downsample.1", 2) if shrinks else x
        x = (kept + step(change, f"{unit}.conv2", f"{unit}.bn2")).relu()
    return functional.linear(x.mean((2, 3)), tensors["fc.weight"], tensors["fc.bias"]).numpy()


def logit_difference(net: gluon.HybridBlock, weights: Weights, images: np.ndarray) -> float:
    """The largest between ndgrad's and PyTorch's, on these images at the size that the weights were trained for."""
    batch = normalized(np.stack([resized(Image.fromarray(each), 224) for each in images]))
    return float(np.abs(net(nd.array(batch)).asnumpy() - torch_logits(weights, batch)).max())


def resized(image: Image.Image, size: int) -> np.ndarray:
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return np.asarray(ImageOps.fit(image.convert("RGB"), (size, size)))


def normalized(images: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(((images / np.float32(255) - MEAN) / DEVIATION).transpose(0, 3, 1, 2))


def read_digits(size: int) -> Data:
    from sklearn.datasets import load_digits

    digits = load_digits()
    images = [resized(Image.fromarray((each * 255 / 16).astype(np.uint8)), size) for each in digits.images]
    return np.stack(images), digits.target


def read_folder(folder: Path, size: int) -> Data:
    """Each folder within `folder` holds the images of one class."""
    suffixes = {suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    found = [
        [path for path in sorted(each.rglob("[!.]*")) if path.suffix.lower() in suffixes]
        for each in sorted(folder.glob("[!.]*/"))
    ]
    classes = [paths for paths in found if paths]
    if len(classes) < 2 or sum(map(len, classes)) < 5:
        raise ValueError(f"{folder} needs a folder of images for each of two or more classes, and five images in all")
    images = []
    for path in [path for paths in classes for path in paths]:
        try:
            with Image.open(path) as image:
                images.append(resized(ImageOps.exif_transpose(image), size))
        except OSError as error:
            raise OSError(f"cannot read the image {path}: {error}") from error
    return np.stack(images), np.repeat(np.arange(len(classes)), [len(paths) for paths in classes])


def accuracy(net: gluon.HybridBlock, data: Data) -> float:
    images, labels = data
    scores = [net(nd.array(normalized(images[at : at + BATCH]))).asnumpy() for at in range(0, len(labels), BATCH)]
    return float(np.mean(np.concatenate(scores).argmax(1) == labels))


def fine_tune(net: gluon.HybridBlock, data: Data, epochs: int, seed: int) -> float:
    """Give `net` a new last layer and train all of it. Returns the accuracy on a random fifth that is held out."""
    mx.random.seed(seed)
    random, (images, labels) = np.random.default_rng(seed), data
    held_out, training = np.split(random.permutation(len(labels)), [len(labels) // 5])
    net.output = gluon.nn.Dense(int(labels.max()) + 1, prefix="classes_")
    net.output.initialize(mx.init.Xavier())
    trainer, cross_entropy = gluon.Trainer(net.collect_params(), "adam"), gluon.loss.SoftmaxCrossEntropyLoss()
    steps = math.ceil(len(training) / BATCH)
    for epoch in range(epochs):
        for step, batch in enumerate(np.array_split(random.permutation(training), steps), 1):
            trainer.set_learning_rate(1e-3 * (1 - (epoch * steps + step - 1) / (epochs * steps)))
            with autograd.record():
                loss = cross_entropy(net(nd.array(normalized(images[batch]))), nd.array(labels[batch]))
            loss.backward()
            trainer.step(len(batch))
            if step % 5 == 0 or step == steps:
                print(f"epoch {epoch + 1}/{epochs}  step {step:3}/{steps}  loss {float(loss.mean()):.4f}", flush=True)
    return accuracy(net, (images[held_out], labels[held_out]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", type=Path, metavar="FOLDER", help=f"holds {FILE}; by default it is downloaded")
    parser.add_argument("--images", type=Path, metavar="FOLDER", help="holds a folder of images for each class")
    parser.add_argument("--size", type=int, default=64, help="the side that images are scaled to (default 64)")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--gpu", type=int, nargs="?", const=0, metavar="NUMBER", help="train on this GPU (default 0)")
    options = parser.parse_args()
    started = time.perf_counter()
    with mx.cpu() if options.gpu is None else mx.gpu(options.gpu) as context:
        try:
            data = read_folder(options.images, options.size) if options.images else read_digits(options.size)
            weights = read_weights(options.weights)
            net = build(weights)
        except (OSError, ValueError, mx.MXNetError) as error:
            sys.exit(str(error))
        print(f"Loaded ResNet-18 on {context}, and {len(data[1])} images of {data[1].max() + 1} classes", flush=True)
        if importlib.util.find_spec("torch"):
            difference = logit_difference(net, weights, data[0][:4])
            print(f"Largest difference from PyTorch's logits: {difference:.1e}", flush=True)
            if not difference <= TOLERANCE:
                sys.exit(f"that is more than {TOLERANCE}")
        else:
            print("PyTorch is not installed, so the logits are not compared")
        score = fine_tune(net, data, options.epochs, options.seed)
    print(f"Accuracy on held-out images: {score:.1%}, after {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    main()
