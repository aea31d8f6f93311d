"""Small files for the iterators."""

import struct

import numpy as np

from ndgrad import recordio

PIXELS = np.random.RandomState(0).randint(0, 256, (7, 12, 16, 3)).astype("uint8")  # RGB
BOXES = [[2, 5] + [at, 0.1, 0.2, 0.5, 0.6] * (1 + at % 3) for at in range(7)]
SAVINGS = {
    "plain": lambda text: text.encode(),
    "mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "unmarked utf-16": lambda text: text.encode("utf-16-be"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "unfinished": lambda text: text.rstrip().encode(),
}
LAYOUTS = {
    "commas": ",".join,
    "spaces": " ".join,
    "tabs": "\t".join,
    "semicolons": ";".join,
    "padded": lambda cells: " " + " , ".join(cells) + " ",
    "quoted": lambda cells: ",".join(f'"{cell}"' for cell in cells),
    "quoted between tabs": lambda cells: "\t".join(f'"{cell}"' for cell in cells),
    "trailing": lambda cells: ";".join(cells) + ";",
}


def write_records(stem, labels=range(7), images=PIXELS):
    with recordio.MXIndexedRecordIO(f"{stem}.idx", f"{stem}.rec", "w") as file:
        for at, (label, image) in enumerate(zip(labels, images, strict=True)):
            file.write_idx(at, recordio.pack_img((0, label, at, 0), image[..., ::-1], 1, ".png"))


def write_all():
    write_records("a")
    write_records("pairs", [[at, at + 0.5] for at in range(7)])
    write_records("boxes", BOXES)
    np.savetxt("data.csv", np.arange(14).reshape(7, 2), "%d", ",")
    np.savetxt("labels.csv", np.arange(7), "%d")
    with open("images", "wb") as images, open("labels", "wb") as labels, open("a.lst", "w") as listed:
        images.write(struct.pack(">4I", 2051, 10, 2, 2) + bytes(range(0, 240, 6)))
        labels.write(struct.pack(">2I", 2049, 10) + bytes(range(10)))
        for at in range(7):
            listed.write(f"{at}\t{at + 10}\t{at}.png\n")
    for at in range(7):
        with open(f"{at}.png", "wb") as file:
            file.write(recordio.unpack(recordio.pack_img((0, 0, 0, 0), PIXELS[at, ..., ::-1], 1, ".png"))[1])


def epochs(batches, count):
    """Each batch's labels and pad."""
    found = []
    for _ in range(count):
        found.append([(batch.label[0].asnumpy().tolist(), batch.pad) for batch in batches])
        batches.reset()
    return found
