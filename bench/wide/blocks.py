"""Gluon's layers, losses, optimizers, transforms and iterators, eagerly, in the form of `shaped.py`'s rows."""

from bench.wide.shaped import IMAGES, MATRIX, Row

SEQUENCE, LINE, VOLUME = "real(T, B, C)", "real(B, C, H * W)", "real(B, C // 3, 6, H, W)"
BY_RANK = {1: LINE, 2: IMAGES, 3: VOLUME}

_LAYERS = [
    ("real(m, k)", "nn.Dense(n)", "nn.Linear(k, n)"),
    ("real(m, k)", "nn.Dense(n, 'relu')", "nn.Sequential(nn.Linear(k, n), nn.ReLU())"),
    (MATRIX, "nn.Dropout(0.3)", "nn.Dropout(0.3)"),
    ("index(m, B, T)", "nn.Embedding(m, k)", "nn.Embedding(m, k)"),
    (IMAGES, "nn.Flatten()", "nn.Flatten()"),
    (IMAGES, "nn.BatchNorm()", "nn.BatchNorm2d(C)"),
    (MATRIX, "nn.BatchNorm(1)", "nn.BatchNorm1d(n)"),
    (IMAGES, "nn.BatchNormReLU()", "nn.Sequential(nn.BatchNorm2d(C), nn.ReLU())"),
    (IMAGES, "nn.InstanceNorm(scale=True)", "nn.InstanceNorm2d(C, affine=True)"),
    (MATRIX, "nn.LayerNorm()", "nn.LayerNorm(n)"),
    ("real(B, C // 2 * 2, H, W)", "nn.GroupNorm(2)", "nn.GroupNorm(2, C // 2 * 2)"),
    (MATRIX, "nn.Activation('tanh')", "nn.Tanh()"),
    *[(MATRIX, f"nn.{x}", f"nn.{x}") for x in ("LeakyReLU(0.1)", "PReLU()", "ELU()", "SELU()", "GELU()")],
    (MATRIX, "nn.Swish()", "nn.SiLU()"),
    (IMAGES, "nn.ReflectionPad2D(2)", "nn.ReflectionPad2d(2)"),
    (IMAGES, "nn.Conv2D(C, 3, padding=1, groups=C, in_channels=C)", "nn.Conv2d(C, C, 3, padding=1, groups=C)"),
    (IMAGES, "nn.Conv2D(C, 1)", "nn.Conv2d(C, C, 1)"),
    ("real(B, C // 3 * 4, H, W)", "gluon.contrib.nn.PixelShuffle2D(2)", "nn.PixelShuffle(2)"),
    *[
        (inputs, f"nn.{ours.format(rank)}", f"nn.{theirs.format(rank, 'C // 3' if rank == 3 else 'C')}")
        for rank, inputs in BY_RANK.items()
        for ours, theirs in [
            ("Conv{}D(16, 3)", "Conv{}d({}, 16, 3)"),
            ("Conv{}DTranspose(8, 2, 2)", "ConvTranspose{}d({}, 8, 2, 2)"),
            ("MaxPool{}D()", "MaxPool{}d(2)"),
            ("AvgPool{}D(3, 2, 1)", "AvgPool{}d(3, 2, 1)"),
            ("GlobalMaxPool{}D()", "AdaptiveMaxPool{}d(1)"),
            ("GlobalAvgPool{}D()", "AdaptiveAvgPool{}d(1)"),
        ]
    ],
    *[(SEQUENCE, f"gluon.rnn.{kind}(2 * C)", f"nn.{kind}(C, 2 * C)") for kind in ("LSTM", "GRU")],
    (SEQUENCE, "gluon.rnn.RNN(2 * C, activation='tanh')", "nn.RNN(C, 2 * C)"),
]
LAYERS: list[Row] = [
    *[(ours, inputs, f"{ours} => net(a)", f"{theirs} => net(a)") for inputs, ours, theirs in _LAYERS],
    *[
        (f"{kind}Cell", "real(T, k), real(T, k)", f"gluon.rnn.{kind}Cell(k) => net(a, [{states}])",
         f"nn.{kind}Cell(k, k) => net(a, ({states}))")
        for kind, states in dict(LSTM="b, b", GRU="b", RNN="b").items()
    ],
]  # fmt: skip

_FIT, _SIGNS = "real(m, n), fixed(unit(m, n))", "real(m, n), among([-1, 1], '', m, n)"
_EACH = "reduction='none'"
_LOSSES = [
    (_FIT, "L2Loss(2)", f"F.mse_loss(a, b, {_EACH}).mean(1)"),
    (_FIT, "L1Loss()", f"F.l1_loss(a, b, {_EACH}).mean(1)"),
    (_FIT, "HuberLoss()", f"F.huber_loss(a, b, {_EACH}).mean(1)"),
    (_FIT, "SigmoidBCELoss()", f"F.binary_cross_entropy_with_logits(a, b, {_EACH}).mean(1)"),
    ("unit(m, n), fixed(unit(m, n))", "SigmoidBCELoss(True)", f"F.binary_cross_entropy(a, b, {_EACH}).mean(1)"),
    (_SIGNS, "LogisticLoss()", f"F.soft_margin_loss(a, b, {_EACH}).mean(1)"),
    ("real(m, n), index(n, m)", "SoftmaxCELoss()", f"F.cross_entropy(a, b, {_EACH})"),
    (_FIT, "SoftmaxCELoss(sparse_label=False)", f"F.cross_entropy(a, b, {_EACH})"),
    (_FIT, "KLDivLoss()", f"F.kl_div(a, b, {_EACH}).sum(1)"),
    (_SIGNS, "HingeLoss()", "(1 - a * b).relu().mean(1)"),
    (_SIGNS, "SquaredHingeLoss()", "(1 - a * b).relu().square().mean(1)"),
    (_FIT, "PoissonNLLLoss()", "F.poisson_nll_loss(a, b)"),
    ("real(T, C), real(T, C)", "SDMLLoss()", None),
]
LOSSES: list[Row] = [
    *[(ours, inputs, f"gluon.loss.{ours} => net(a, b)", theirs) for inputs, ours, theirs in _LOSSES],
    ("TripletLoss()", "real(m, n), " * 3, "gluon.loss.TripletLoss() => net(a, b, c)",
     "(((a - b).square() - (a - c).square()).sum(1) + 1).relu()"),
    ("CosineEmbeddingLoss()", "real(m, n), real(m, n), among([-1, 1], '', m)",
     "gluon.loss.CosineEmbeddingLoss() => net(a, b, c)", f"F.cosine_embedding_loss(a, b, c, {_EACH})"),
    ("CTCLoss()", "real(T, B, C), index(C - 1, B, T // 4)", "gluon.loss.CTCLoss('TNC') => net(a, b)",
     f"([T] * B, [T // 4] * B) => F.ctc_loss(a.log_softmax(2), b, *net, C - 1, {_EACH})"),
]  # fmt: skip

# PyTorch's fastest form of each that it has.
_OPTIMIZERS = dict(
    sgd=("momentum=0.9", "SGD", "momentum=0.9, fused=True"),
    nag=("momentum=0.9", "SGD", "momentum=0.9, nesterov=True, fused=True"),
    adam=("", "Adam", "fused=True"),
    adagrad=("", "Adagrad", "fused=True"),
    adadelta=("", "Adadelta", "foreach=True"),
    adamax=("", "Adamax", "foreach=True"),
    nadam=("", "NAdam", "foreach=True"),
    rmsprop=("", "RMSprop", "foreach=True"),
) | dict.fromkeys(("signum", "ftml", "ftrl", "lars", "lbsgd", "lamb", "dcasgd", "sgld"), ("", "", ""))
OPTIMIZERS: list[Row] = [
    (
        name,
        "fixed(real(m, n)), fixed(real(m, n))",
        f"setups.trainer_step(mx, {name!r}, a, b, {ours}) => net()",
        f"setups.torch_step(torch.optim.{kind}, a, b, {theirs}) => net()" if kind else None,
    )
    for name, (ours, kind, theirs) in _OPTIMIZERS.items()
]

_PICTURE = "index(256, m // 2 + 8, n // 2 + 8, 3, dtype='uint8')"
_TRANSFORMS = [
    "Cast()", "ToTensor()", "Resize((n // 3 + 2, m // 3 + 2))", "CenterCrop(n // 3 + 2)",
    "RandomResizedCrop(n // 3 + 2)", "CropResize(1, 1, 6, 6, 9, 1)", "RandomFlipLeftRight()", "RandomFlipTopBottom()",
    "RandomBrightness(0.3)", "RandomContrast(0.3)", "RandomSaturation(0.3)", "RandomHue(0.3)",
    "RandomColorJitter(0.3, 0.3, 0.3, 0.1)", "RandomLighting(0.1)",
]  # fmt: skip
TRANSFORMS: list[Row] = [
    (each, inputs, f"gluon.data.vision.transforms.{each}.__call__ => net(a)", None)
    for inputs, several in [
        (_PICTURE, _TRANSFORMS),
        (
            "fixed(unit(3, m // 2 + 8, n // 2 + 8), 'float32')",
            ["Normalize(0.4,0.2)", "Rotate(20)", "RandomRotation((0,30))"],
        ),
    ]
    for each in several
]

_SAMPLES = "fixed(real(m * 4, n // 2), 'float32'), fixed(real(m * 4), 'float32')"
ITERATORS: list[Row] = [
    *[
        (f"DataLoader shuffle={shuffle}", _SAMPLES,
         f"setups.epoch(gluon.data.DataLoader(gluon.data.ArrayDataset(a, b), 4 * B, {shuffle})) => net()",
         f"setups.epoch(torch.utils.data.DataLoader(torch.utils.data.TensorDataset(a, b), 4 * B, {shuffle})) => net()")
        for shuffle in (False, True)
    ],
    *[
        (f"NDArrayIter shuffle={shuffle}", _SAMPLES,
         f"setups.epoch(mx.io.NDArrayIter(a, b, 4 * B, {shuffle}), setups.data_of) => net()", None)
        for shuffle in (False, True)
    ],
    ("CSVIter", "fixed(real(m * 4, k // 8 + 2), 'float32')", "setups.csv_epoch(mx, host, 4 * B) => net()", None),
]  # fmt: skip
