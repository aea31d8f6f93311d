"""Answer a request with a SageMaker `model.tar.gz` that was made for its MXNet containers.

    python examples/sagemaker_model.py model.tar.gz '[[0.5, 1.5]]'

The archive's `code/inference.py`, if it has one, is run, so use only archives that you trust.
"""

import argparse
import json
import runpy
import sys
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ndgrad as mx

JSON = "application/json"


def exported_model(folder: str) -> Any:
    """Without a `model_fn`, the archive has a checkpoint named `model`, and its inputs in `model-shapes.json`."""
    names = [each["name"] for each in json.loads(Path(folder, "model-shapes.json").read_bytes())]
    graph, arguments, states = mx.model.load_checkpoint(f"{folder}/model", 0)
    module = mx.mod.Module(graph, names, label_names=None)

    def predict(data: mx.nd.NDArray) -> mx.nd.NDArray:
        if not module.binded:
            module.bind([(names[0], data.shape)], for_training=False)
            labels = {name for name in graph.list_arguments() if name.endswith("label")}
            if missing := set(graph.list_arguments()) - {*arguments, *names, *labels}:
                raise ValueError(f"model-0000.params lacks {', '.join(sorted(missing))}")
            module.set_params(arguments, states, allow_missing=True)
        module.forward(mx.io.DataBatch([data]))
        return module.get_outputs()[0]

    return predict


def predicted(data: mx.nd.NDArray, model: Any) -> mx.nd.NDArray:
    return model.predict(data) if isinstance(model, mx.mod.BaseModule) else model(data)


DEFAULTS = dict(
    model_fn=exported_model,
    input_fn=lambda body, content_type: mx.nd.array(json.loads(body)),
    predict_fn=predicted,
    output_fn=lambda result, accept: json.dumps(result.asnumpy().tolist()),
)


def load(archive: str, folder: str) -> Callable[[str], Any]:
    """Unpack it into `folder`. Gives a function from the body of a JSON request to that of its answer."""
    with tarfile.open(archive) as packed:
        packed.extractall(folder, filter="data")
    mx.install_as_mxnet()
    script = Path(folder, "code/inference.py")
    sys.path.insert(0, str(script.parent))
    handlers: dict[str, Any] = DEFAULTS | (runpy.run_path(str(script)) if script.exists() else {})
    model = handlers["model_fn"](folder)

    def answer(body: str) -> Any:
        if "transform_fn" in handlers:
            result = handlers["transform_fn"](model, body, JSON, JSON)
        else:
            result = handlers["output_fn"](handlers["predict_fn"](handlers["input_fn"](body, JSON), model), JSON)
        return result[0] if isinstance(result, tuple) else result  # a handler may add the content type

    return answer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("archive")
    parser.add_argument("request", help="its JSON")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print(load(options.archive, folder)(options.request))


if __name__ == "__main__":
    main()
