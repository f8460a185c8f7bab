"""Text as unit vectors, from a small model that runs on the CPU."""

import threading
import time
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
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

_RETRY_SECONDS = 600
_loading = threading.Lock()


def embed(texts: Sequence[str]) -> list[Vector]:
    """Embeds the texts. The first call loads the model, and downloads its 90 MB if this machine lacks them."""
    with _loading:
        model = _load_once_per_period(time.monotonic() // _RETRY_SECONDS)
    if isinstance(model, str):
        raise Unavailable(f"the embedding model {MODEL} could not be loaded: {model}")
    # One at a time: padding in a batch changes the last bits, and with them which of two close lessons comes first.
    return [np.asarray(vector, dtype=np.float32) for vector in model.embed(list(texts), batch_size=1)]


@lru_cache(maxsize=1)
def _load_once_per_period(period: float) -> "TextEmbedding | str":
    """Returns the model, or why it cannot be loaded. A failing download is slow, so it is tried once a period."""
    try:
        return _model()
    except Exception as error:
        return str(error)


@cache
def _model() -> "TextEmbedding":
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    if all(known["model"] != MODEL for known in TextEmbedding.list_supported_models()):
        TextEmbedding.add_custom_model(MODEL, PoolingType.MEAN, True, ModelSource(hf=MODEL), DIMENSIONS)
    return TextEmbedding(MODEL, cache_dir=str(platformdirs.user_cache_path("steadyhand") / "embeddings"), threads=1)
