"""Turns a prepared study into files that hold all that its trials need, and no path of this machine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path

from pydantic_core import to_json

from steadyhand.cycle.roster import assemble, file_of
from steadyhand.errors import UserError
from steadyhand.model.candles import Funding
from steadyhand.research.study.objective import load_objective
from steadyhand.research.study.plan import StudyPlan
from steadyhand.research.study.prepared import PreparedStudy
from steadyhand.research.study.remote.manifest import POLICIES, Manifest, SymbolFile
from steadyhand.research.study.remote.market_files import symbol_file
from steadyhand.research.study.remote.users_files import installed_modules, source_files
from steadyhand.research.study.remote.versions import versions
from steadyhand.settings.council import NewsSettings
from steadyhand.settings.desk import Settings
from steadyhand.settings.operation import AlertSettings
from steadyhand.settings.telegram import TelegramSettings

MOST_CANDLE_BYTES = 8 * 10**9
MOST_USERS_BYTES = 10**9


@dataclass(frozen=True, slots=True)
class StudyPackage:
    plan: StudyPlan
    manifest: str
    """The manifest's hash."""
    files: dict[str, bytes]
    """Each file's content by its hash, the manifest's too."""
    users_files: list[str]


def package_study(study: PreparedStudy, also: Sequence[Path] = ()) -> StudyPackage:
    """Packs the market and the user's code. `also` are other files in the strategies' folder that the code reads."""
    plan, market, files = study.plan, study.market, dict[str, bytes]()
    settings, folder = plan.settings, Path(plan.settings.strategy_folder or ".").resolve()

    def add(content: bytes) -> str:
        files[digest := sha256(content).hexdigest()] = content
        return digest

    symbols, size = [], 0
    for symbol, bars in (market.series | market.references).items():
        content = symbol_file(bars, market.rates.get(symbol, Funding()))
        _check_size(size := size + len(content), MOST_CANDLE_BYTES, "candles")
        symbols.append(SymbolFile(symbol, add(content), symbol in market.references, market.jump_times(symbol)))

    entries, paths = _entry_files([*settings.strategies, plan.goal.objective], folder)
    beside = [*source_files(paths.values(), folder), *(_checked(path, folder) for path in also)]
    paths |= {path.relative_to(folder).as_posix(): path for path in beside}
    if settings.council.gate == "ppo" and settings.council.policies:
        paths |= {f"{POLICIES}/{path.name}": path for path in settings.council.policies.glob("gate-*.json")}
    try:
        _check_size(sum(path.stat().st_size for path in paths.values()), MOST_USERS_BYTES, "own files")
        users_files = {name: add(paths[name].read_bytes()) for name in sorted(paths)}
    except OSError as error:
        raise UserError(f"cannot read {error.filename}: {error.strerror}") from None

    loaded = [*map(type, assemble(settings).agents), load_objective(plan.goal.objective, settings)]
    goal = replace(plan.goal, objective=entries[-1])
    portable = replace(plan, settings=_portable(settings, entries[:-1]), goal=goal, trials=1, holdout=None)
    manifest = Manifest(portable, versions(), symbols, market.breaks, users_files, installed_modules(loaded, folder))
    return StudyPackage(plan, add(to_json(manifest)), files, list(users_files))


def _entry_files(entries: Sequence[str], folder: Path) -> tuple[list[str], dict[str, Path]]:
    """Returns the entries as a worker must read them, and the files that they name by their paths there."""
    portable, paths = [], {}
    for index, entry in enumerate(entries):
        if ":" in entry and (file := file_of(entry, str(folder))).is_file():
            is_inside = file.is_relative_to(folder) and ".." not in file.parts
            name = file.relative_to(folder).as_posix() if is_inside else f".outside/{index}/{file.name}"
            paths[name] = file
            module, _, attribute = entry.rpartition(":")
            entry = f"{name}:{attribute}" if module.endswith(".py") or not is_inside else entry
        portable.append(entry)
    return portable, paths


def _checked(given: Path, folder: Path) -> Path:
    path = given.parent.resolve() / given.name
    if not path.is_file():
        raise UserError(f"cannot send {given}: there is no such file")
    if not path.is_relative_to(folder):
        raise UserError(f"cannot send {given}: it must be inside the strategies' folder, {folder}")
    if path.name.startswith(".env") or path.suffix == ".env":
        raise UserError(f"cannot send {given}: it may hold secrets, and a study's files are stored in the database")
    return path


def _check_size(size: int, most: int, what: str) -> None:
    if size > most:
        raise UserError(f"a study on Temporal takes at most {most / 1e9:g} GB of {what}, and this one has more")


def _portable(settings: Settings, strategies: Sequence[str]) -> Settings:
    """Leaves out the paths, and the addresses, which may hold a token. No trial uses them."""
    policies = settings.council.policies and Path(POLICIES)
    return settings.model_copy(
        update={
            "strategies": tuple(strategies),
            "strategy_folder": None,
            "alerts": AlertSettings(),
            "telegram": TelegramSettings(),
            "exchange": settings.exchange.model_copy(update={"base_url": None}),
            "council": settings.council.model_copy(update={"news": NewsSettings(), "policies": policies}),
        }
    )
