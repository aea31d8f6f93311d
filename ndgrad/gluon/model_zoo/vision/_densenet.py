"""DenseNet (Huang, Liu, van der Maaten and Weinberger, 2016)."""

from collections.abc import Sequence
from typing import Any

from ndgrad.gluon._hybrid import HybridBlock
from ndgrad.gluon.model_zoo.vision._parts import Branches, Classifier, Layers, chain, conv, norm_relu, stem
from ndgrad.gluon.nn._dense import Dense, Dropout, Flatten
from ndgrad.gluon.nn._pool import AvgPool2D


class Identity(HybridBlock):
    def __repr__(self) -> str:
        return type(self).__name__

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return x


class DenseNet(Classifier):
    """Stages of `block_config[i]` units, for images of 224 x 224.

    Each unit appends `growth_rate` channels to its input, which it computes from `bn_size` times as many.
    """

    def __init__(
        self,
        num_init_features: int,
        growth_rate: int,
        block_config: Sequence[int],
        bn_size: int = 4,
        dropout: float = 0,
        classes: int = 1000,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)

        def unit() -> HybridBlock:
            new = [*norm_relu(), conv(bn_size * growth_rate, 1), *norm_relu(), conv(growth_rate, 3)]
            return chain([Identity(), chain([*new, Dropout(dropout)] if dropout else new)], kind=Branches)

        def stages(width: int) -> Layers:
            for number, depth in enumerate(block_config, 1):
                if number > 1:
                    width //= 2
                    yield chain([*norm_relu(), conv(width, 1), AvgPool2D()])
                yield chain((unit() for _ in range(depth)), f"stage{number}_")
                width += depth * growth_rate

        with self.name_scope():
            body = [*stem(num_init_features), *stages(num_init_features), *norm_relu()]
            self.features = chain([*body, AvgPool2D(7), Flatten()])
            self.output = Dense(classes)
