"""Train an LSTM to predict the next character of a text file, and let it write some text of its own."""

import argparse
import codecs
import math
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import ndgrad as mx
from ndgrad import autograd, gluon, nd

STEPS, BATCH, LAYERS, EMBEDDING = 35, 32, 2, 64
LARGEST_FILE = 100 * 2**20
# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-8-sig": (codecs.BOM_UTF8,),
}


def likely_encodings(data: bytes) -> list[str]:
    if marked := [name for name, marks in MARKS.items() if data.startswith(marks)]:
        return marked[:1]
    if b"\0" in data:  # the high bytes of wide characters
        order = "le" if data[1::2].count(0) > data[::2].count(0) else "be"
        return [f"utf-32-{order}", f"utf-16-{order}"] if b" " in data or b"\n" in data else []
    return ["utf-8", "cp1252"]


def is_text(text: str) -> bool:
    controls = sum(text.count(chr(code)) for code in range(32) if chr(code) not in "\t\n\v\f\r\x1b")
    return "\0" not in text and controls <= len(text) / 100


def read_text(path: Path, encoding: str | None = None) -> str:
    """The file's characters, with one kind of line ending."""
    with path.open("rb") as file:
        data = file.read(LARGEST_FILE + 1)
    if len(data) > LARGEST_FILE:
        raise ValueError(f"it is larger than the limit of {LARGEST_FILE // 2**20} MiB")
    for name in [encoding] if encoding else likely_encodings(data):
        try:
            text = data.decode(name).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        except UnicodeError:
            continue
        if not text.strip():
            raise ValueError("it is empty")
        if is_text(text):
            if len(text) <= STEPS:
                raise ValueError(f"it is too short: it has {len(text)} characters, and training needs {STEPS + 1}")
            print(f"Read {len(text):,} characters as {name}")
            return text
    raise ValueError(f"it is not {encoding} text" if encoding else "it is binary, or its encoding needs --encoding")


class Model(gluon.HybridBlock):
    def __init__(self, characters: int, hidden: int) -> None:
        super().__init__()
        with self.name_scope():
            self.embedding = gluon.nn.Embedding(characters, EMBEDDING, weight_initializer=mx.init.Normal(1))
            self.lstm = gluon.rnn.LSTM(hidden, LAYERS, dropout=0.1, input_size=EMBEDDING)
            self.scores = gluon.nn.Dense(characters, flatten=False)

    def hybrid_forward(self, F: Any, codes: Any, states: Any) -> Any:
        outputs, states = self.lstm(self.embedding(codes), states)
        return self.scores(outputs), states


def train(model: Model, codes: np.ndarray, updates: int) -> None:
    """Each column of the batch reads its own stretch of the text, and starts again at the end."""
    batch = min(BATCH, (len(codes) - 1) // STEPS)
    length = (len(codes) - 1) // batch
    places = np.arange(STEPS + 1)[:, None] + length * np.arange(batch)
    trainer = gluon.Trainer(model.collect_params(), "adam", {"learning_rate": 0.003})
    cross_entropy, losses, started = gluon.loss.SoftmaxCrossEntropyLoss(), [], time.perf_counter()
    for update in range(updates):
        start = update % (length // STEPS) * STEPS
        if start == 0:
            states = model.lstm.begin_state(batch)
        window = nd.array(codes[places + start])
        with autograd.record():
            scores, states = model(window[:-1], [each.detach() for each in states])
            loss = cross_entropy(scores, window[1:]).mean()
        loss.backward()
        gluon.utils.clip_global_norm([each.grad() for each in model.collect_params().values()], 1)
        trainer.step(1)
        losses.append(float(loss))
        if update % 25 == 0 or update == updates - 1:
            bits, seconds = np.mean(losses) / math.log(2), time.perf_counter() - started
            print(f"update {update + 1:5}/{updates}  {bits:.3f} bits per character  {seconds:.0f} s", flush=True)
            losses.clear()


def continuation(model: Model, start: np.ndarray, count: int) -> list[int]:
    codes, states, written = nd.array(start[:, None]), model.lstm.begin_state(1), []
    for _ in range(count):
        scores, states = model(codes, states)
        written.append(int(nd.random.multinomial(nd.softmax(scores[-1], temperature=0.7)).asscalar()))
        codes = nd.array([written[-1:]])
    return written


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, got {text}")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--encoding", help="needed unless the file is UTF-8, UTF-16, UTF-32 or Windows-1252")
    parser.add_argument("--updates", type=positive, default=1000)
    parser.add_argument("--hidden", type=positive, default=256, help="units in each layer")
    parser.add_argument("--sample", type=positive, default=400, help="characters to write")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--gpu", type=int, nargs="?", const=0, metavar="NUMBER", help="train on this GPU (default 0)")
    options = parser.parse_args()
    try:
        text = read_text(options.file, options.encoding)
    except (OSError, ValueError, LookupError) as error:
        sys.exit(f"Cannot train on {options.file}: {getattr(error, 'strerror', None) or error}")
    points = np.frombuffer(text.encode("utf-32-le"), "<u4")
    alphabet = np.unique(points)
    codes = alphabet.searchsorted(points)
    mx.random.seed(options.seed)
    with mx.cpu() if options.gpu is None else mx.gpu(options.gpu):
        model = Model(len(alphabet), options.hidden)
        try:
            model.initialize(mx.init.Xavier())
        except mx.MXNetError as error:  # such as a missing GPU
            sys.exit(str(error))
        model.hybridize()
        train(model, codes, options.updates)
        sample = text[:STEPS] + "".join(map(chr, alphabet[continuation(model, codes[:STEPS], options.sample)]))
    encoding = sys.stdout.encoding  # a terminal may lack some of the characters
    print("\nSample:\n" + sample.encode(encoding, "replace").decode(encoding))


if __name__ == "__main__":
    main()
