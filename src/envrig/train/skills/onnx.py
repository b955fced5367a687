"""A small embedding model that runs locally, without torch."""

import os
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from envrig.core.args import arg
from envrig.core.errors import InputError
from envrig.core.threads import run_in_thread
from envrig.core.types import Tokens

_GRAPHS = ("onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_MOST_TOKENS = 256


class OnnxModel:
    """A sentence encoder with mean pooling, from a folder or from a repository of the Hugging Face Hub."""

    def __init__(self, where: str) -> None:
        if not all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
            raise InputError(f"{arg('embedder', 'onnx:…')} needs an extra. Run: pip install 'envrig[onnx]'")
        import onnxruntime
        from tokenizers import Tokenizer

        local = Path(where).is_dir()
        folder = Path(where) if local else _downloaded(where)
        self.name = f"onnx:{folder.resolve().name if local else where}"
        graph = next((folder / name for name in _GRAPHS if (folder / name).is_file()), None)
        if graph is None or not (folder / _TOKENIZER).is_file():
            raise InputError(f"{arg('embedder', 'onnx:' + str(where))} needs {_TOKENIZER}, and {' or '.join(_GRAPHS)}.")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the texts are short, and the cores belong to the environments
        try:
            self._tokenizer = Tokenizer.from_file(os.fspath(folder / _TOKENIZER))
            self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # neither library has an error class of its own
            raise InputError(f"{arg('embedder', 'onnx:' + str(where))} does not load: {error!s:.300}") from None
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MOST_TOKENS)

    async def vectors(self, texts: Sequence[str]) -> tuple[list[list[float]], Tokens | None]:
        return await run_in_thread(False, lambda: [self._vector(text) for text in texts]), None

    async def close(self) -> None:
        """It holds no connection."""

    def _vector(self, text: str) -> list[float]:
        encoded = self._tokenizer.encode(text)
        known = {"input_ids": encoded.ids, "attention_mask": encoded.attention_mask, "token_type_ids": encoded.type_ids}
        feed = {needed.name: [known[needed.name]] for needed in self._session.get_inputs()}
        vector: list[float] = self._session.run(None, feed)[0][0].mean(axis=0).tolist()
        return vector


def _downloaded(repository: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(repository, _GRAPHS[0])
        return Path(hf_hub_download(repository, _TOKENIZER)).parent
    except (OSError, ValueError) as error:
        raise InputError(
            f"{arg('embedder', 'onnx:' + str(repository))} is no folder, and {_GRAPHS[0]} and {_TOKENIZER} could not "
            f"be fetched from a repository of that name: {str(error).splitlines()[0]:.200}"
        ) from None
