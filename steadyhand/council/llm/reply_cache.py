"""A cache of replies on disk, so that backtests and replays pay for each prompt once."""

import hashlib
import json
from pathlib import Path
from uuid import uuid4

from pydantic import TypeAdapter, ValidationError

from steadyhand.council.llm.calls import Completion
from steadyhand.council.llm.prompt import Prompt
from steadyhand.settings.council import ModelSettings

_COMPLETION = TypeAdapter(Completion)


class ReplyCache:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, model: ModelSettings, prompt: Prompt) -> Completion | None:
        try:
            return _COMPLETION.validate_json(self._path(model, prompt).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def put(self, model: ModelSettings, prompt: Prompt, completion: Completion) -> None:
        path = self._path(model, prompt)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{uuid4().hex}")
        draft.write_bytes(_COMPLETION.dump_json(completion))
        draft.replace(path)

    def _path(self, model: ModelSettings, prompt: Prompt) -> Path:
        question = [
            [model.protocol, model.base_url, model.model, model.label, model.effort, model.max_tokens],
            [prompt.instructions, prompt.message, prompt.chart and prompt.chart.digest],
            list(prompt.reply_type.model_fields),
        ]
        digest = hashlib.sha256(json.dumps(question).encode()).hexdigest()
        return self._folder / digest[:2] / f"{digest}.json"
