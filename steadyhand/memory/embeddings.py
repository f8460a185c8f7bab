"""Text as unit vectors, from a small model that runs on the CPU."""

import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import platformdirs
from numpy.typing import NDArray

from steadyhand.errors import Unavailable

if TYPE_CHECKING:
    from fastembed import TextEmbedding

MODEL = "Xenova/all-MiniLM-L6-v2"
DIMENSIONS = 384
Vector = NDArray[np.float32]
Embed = Callable[[Sequence[str]], list[Vector]]

_loading = threading.Lock()


def embed(texts: Sequence[str]) -> list[Vector]:
    """The first call loads the model, and downloads its 90 MB if this machine does not have them."""
    with _loading:
        model = _model()
    # One at a time: padding in a batch changes the last bits, and with them which of two close lessons comes first.
    return [np.asarray(vector, dtype=np.float32) for vector in model.embed(list(texts), batch_size=1)]


@cache
def _model() -> "TextEmbedding":
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    if all(known["model"] != MODEL for known in TextEmbedding.list_supported_models()):
        TextEmbedding.add_custom_model(MODEL, PoolingType.MEAN, True, ModelSource(hf=MODEL), DIMENSIONS)
    try:
        return TextEmbedding(MODEL, cache_dir=str(platformdirs.user_cache_path("steadyhand") / "embeddings"), threads=1)
    except Exception as error:
        raise Unavailable(f"the embedding model {MODEL} could not be loaded: {error}") from error
