"""The traits of CTCLoss."""

from ndgrad._graph.traits import OLD_NAMES, describe

describe(
    "CTCLoss",
    uses=dict(data_lengths=lambda p: p.use_data_lengths, label_lengths=lambda p: p.use_label_lengths),
    outputs=lambda p: ["output0"],
    hidden=2,
    apart=("label", "data_lengths", "label_lengths"),
)
OLD_NAMES.update(_contrib_CTCLoss="CTCLoss", _contrib_ctc_loss="CTCLoss")
