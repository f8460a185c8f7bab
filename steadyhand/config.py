"""Loads a TOML file into validated settings."""

import json
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from difflib import get_close_matches
from pathlib import Path
from typing import get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from steadyhand.errors import UserError
from steadyhand.model.text import one_line
from steadyhand.settings.council import LONGEST_INSTRUCTIONS, Instructions
from steadyhand.settings.desk import Settings
from steadyhand.settings.presets import PRESETS

MAX_CHARACTERS = 1_000_000
# These tables are one value each: a file's own replaces the preset's.
_WHOLE_TABLES = {"capital", "targets"}
_IN_TOML_TERMS = {
    "dataclass_type": "must be the name of a text file, in quotes",
    "tuple_type": "must be a list in square brackets",
    **dict.fromkeys(("dict_type", "model_type"), "must be a [table] of keys"),
    **dict.fromkeys(("decimal_parsing", "float_parsing", "int_parsing"), "must be a plain number, without a unit"),
}
_FREQTRADE_KEYS = {
    "max_open_trades": "risk.max_positions",
    "stake_amount": "sizing.stake",
    "stake_currency": "currency",
    "dry_run": "mode",
    "dry_run_wallet": "capital",
    "available_capital": "capital",
    "pair_whitelist": "symbols",
    "pair_blacklist": "universe.exclude",
    "pairlists": "[universe]",
    "stoploss": "sizing.stop_pct, in percent",
    "trailing_stop": "sizing.trailing_pct, in percent",
    "chat_id": "telegram.allowed_users",
    "authorized_users": "telegram.allowed_users",
    "enable_ws": "exchange.streams",
}


def load_settings(path: Path | None = None, preset: str | None = None, *, without: tuple[str, ...] = ()) -> Settings:
    """Loads the file's keys, except those in `without`, over its preset's. `preset` replaces the file's own."""
    keys = {} if path is None else read_keys(path, without)
    if preset is not None:
        keys["preset"] = preset
    return build_settings(keys, str(path or "the config"))


def read_keys(path: Path, without: tuple[str, ...] = ()) -> dict[str, object]:
    """Returns a file's keys, except those in `without`, with the paths in them made absolute."""
    keys = {key: value for key, value in _read(path).items() if key not in without}
    return with_absolute_paths(keys, path.parent, str(path))


def with_absolute_paths(keys: dict[str, object], base: Path, origin: str) -> dict[str, object]:
    """Resolves the paths among the keys from the folder `base`, in place."""
    folder = keys.get("strategy_folder", ".")
    if isinstance(folder, str):
        if not (base / folder).is_dir():
            raise UserError(f"{origin}: strategy_folder names no folder")
        keys["strategy_folder"] = str((base / folder).resolve())
    _resolve_path(keys, base, "council", "policies")
    _resolve_path(keys, base, "council", "news", "file")
    for table, key, _ in _instruction_files(keys):
        _resolve_path(table, base, key)
    return keys


def desk_name(path: Path | None) -> str:
    return str((_read(path) if path else {}).get("name", Settings.model_fields["name"].default))


def build_settings(keys: Mapping[str, object], origin: str = "the config") -> Settings:
    name = str(keys.get("preset", "trend"))
    if name not in PRESETS:
        raise UserError(f"there is no preset {name!r}{suggestion(name, PRESETS)}; the presets: {', '.join(PRESETS)}")
    defaults = {"capital": {str(keys.get("currency", "USDT")): 10_000}, **PRESETS[name].keys}
    if isinstance(strategies := keys.get("strategies"), list | tuple):
        for table in ("mandates", "parameters"):
            if isinstance(by_strategy := defaults.get(table), dict):
                defaults[table] = {key: value for key, value in by_strategy.items() if key in strategies}
    return _checked(_overlay(_without_replaced(defaults, keys), keys), origin)


def amend(settings: Settings, keys: Mapping[str, object], origin: str = "the config") -> Settings:
    """Returns the same settings with some keys changed, checked like a file's."""
    return _checked(_overlay(_without_replaced(settings.model_dump(), keys), keys), origin)


def differences(old: Settings, new: Settings) -> dict[str, tuple[object, object]]:
    """Returns each key that changed, as `table.key`, with its old and its new value."""
    before, after = dict(_flatten(old.model_dump())), dict(_flatten(new.model_dump()))
    return {key: (before.get(key), after.get(key)) for key in before | after if before.get(key) != after.get(key)}


def describe_differences(changes: Mapping[str, tuple[object, object]]) -> list[str]:
    """Returns a line of text for each of the `differences`."""
    return [f"{key}: {_as_written(old)} -> {_as_written(new)}" for key, (old, new) in changes.items()]


def _as_written(value: object) -> str:
    if isinstance(value, bool | tuple):
        return json.dumps(value, default=str, ensure_ascii=False)
    return "unset" if value is None else str(value)


def suggestion(word: str, known: Iterable[str]) -> str:
    nearest = get_close_matches(word, list(known), 1, 0.5)
    return f" (did you mean {nearest[0]}?)" if nearest else ""


def _read(path: Path) -> dict[str, object]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
        if len(text) > MAX_CHARACTERS:
            raise UserError(f"{path} is longer than the {MAX_CHARACTERS:,} characters that a config may have")
        return tomllib.loads(text)
    except OSError as error:
        raise UserError(f"cannot read the config {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML in UTF-8: {error}") from None


def _resolve_path(table: object, folder: Path, key: str, *deeper: str) -> None:
    """Makes a path in the config absolute, so that it is relative to the config wherever a worker runs."""
    if isinstance(table, dict) and deeper:
        _resolve_path(table.get(key), folder, *deeper)
    elif isinstance(table, dict) and isinstance(table.get(key), str):
        path = Path(table[key])
        table[key] = str(folder.resolve() / (path.expanduser() if path.parts[:1] == ("~",) else path))


def _without_replaced(under: Mapping[str, object], over: Mapping[str, object]) -> dict[str, object]:
    """Drops the `symbols` that a `[universe]` replaces, and the reverse."""
    replaced = "symbols" if over.get("universe") is not None else "universe" if over.get("symbols") else None
    return {key: value for key, value in under.items() if key != replaced}


def _overlay(under: Mapping[str, object], over: Mapping[str, object]) -> dict[str, object]:
    merged = dict(under)
    for key, value in over.items():
        below = merged.get(key)
        nested = isinstance(value, dict) and isinstance(below, dict) and key not in _WHOLE_TABLES
        merged[key] = _overlay(below, value) if nested else value  # type: ignore[arg-type]
    return merged


def _flatten(table: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        if isinstance(value, dict) and value.keys() == {"file", "text"} and key.endswith("instructions"):
            yield f"{prefix}{key}", Instructions(**value)
        elif isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _instruction_files(keys: Mapping[str, object]) -> Iterator[tuple[dict[str, object], str, str]]:
    """Yields the table, the key and the key's whole name for each file of instructions that has not been read."""
    if isinstance(council := keys.get("council"), dict):
        styles = council["styles"] if isinstance(council.get("styles"), dict) else {}
        places = [(council, key, f"council.{key}") for key in ("instructions", "shadow_instructions")]
        places += [(style, "instructions", f"council.styles.{name}.instructions") for name, style in styles.items()]
        for table, key, name in places:
            if isinstance(table, dict) and isinstance(table.get(key), str | Path):
                yield table, key, name


def _read_instructions(path: Path, name: str) -> Instructions:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(LONGEST_INSTRUCTIONS + 1)
    except OSError as error:
        raise UserError(f"{name} must name a text file: {error.strerror}: {one_line(str(path), 200)}") from None
    except ValueError:
        raise UserError(f"{name}: {one_line(str(path), 200)} is not text in UTF-8") from None
    if len(text) > LONGEST_INSTRUCTIONS:
        raise UserError(f"{name}: {path} is longer than the {LONGEST_INSTRUCTIONS:,} characters that it may have")
    if "\0" in text or not text.strip():
        raise UserError(f"{name}: {path} is {'not text in UTF-8' if text.strip() else 'empty'}")
    return Instructions(str(path), text.strip())


def _checked(keys: Mapping[str, object], origin: str) -> Settings:
    if any(_instruction_files(keys)):
        keys = deepcopy(keys)
        for table, key, name in _instruction_files(keys):
            table[key] = _read_instructions(Path(str(table[key])), f"{origin}: {name}")
    try:
        return Settings.model_validate(keys)
    except ValidationError as error:
        # A list with one bad item is also reported as too short.
        problems = [problem for problem in error.errors() if problem["type"] != "too_short"] or error.errors()
        raise UserError(f"{origin}: " + "; ".join(map(_explain, problems[:5]))) from None


def _explain(problem: ErrorDetails) -> str:
    """Words a validation error. It never repeats the value, which may be a secret pasted in the wrong place."""
    place = problem["loc"]
    key = ".".join(map(str, place))
    if problem["type"] == "extra_forbidden":
        return f"unknown key {key}{_hint(str(place[-1]), _table_at(place[:-1]))}"
    if problem["type"] == "string_pattern_mismatch" and place[0] == "symbols":
        return f"symbols: item {int(place[1]) + 1} must look like BTC/USDT or BTC/USDT:USDT, in capitals"
    if problem["type"] == "string_pattern_mismatch" and key in ("name", "task_queue"):
        return f"{key}: may have only letters, digits, _, . and -, at most 80, and begins with a letter or a digit"
    if problem["type"] == "string_pattern_mismatch" and key == "universe.quote":
        return f"{key}: must be a currency in capitals, such as USDT"
    if problem["type"] == "too_long":
        return f"{key}: may have at most {problem['ctx']['max_length']:,} items"
    if problem["type"] == "too_short":
        return f"{key}: needs at least {problem['ctx']['min_length']}"
    message = _IN_TOML_TERMS.get(problem["type"]) or problem["msg"].removeprefix("Value error, ")
    if place == ("capital",) and problem["type"] == "dict_type":
        message = "must name its currency, like capital = { USDT = 10000 }"
    return f"{key}: {message}" if key else message


def _hint(key: str, table: type[BaseModel]) -> str:
    """Suggests what an unknown key meant. In TOML a right key in the wrong table is as common as a typo."""
    if key in _FREQTRADE_KEYS:
        return f" (that is freqtrade's name; use {_FREQTRADE_KEYS[key]})"
    near = get_close_matches(key, list(table.model_fields), 1, 0.8)
    if not near and key in Settings.model_fields:
        return " (it belongs at the top of the file, above every [table])"
    for name in () if near else Settings.model_fields:
        if key in _table_at((name,)).model_fields:
            named = get_origin(Settings.model_fields[name].annotation) is dict
            return f" (it belongs under [{name}{'.<name>' if named else ''}])"
    return suggestion(key, table.model_fields)


def _table_at(place: tuple[int | str, ...]) -> type[BaseModel]:
    table: type[BaseModel] = Settings
    for part in place:
        if field := table.model_fields.get(str(part)):
            kinds = (field.annotation, *get_args(field.annotation))
            table = next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)), table)
    return table
