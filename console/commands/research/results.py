from pathlib import Path
from typing import Annotated

import typer

from console.options import Data, End, Start, date_of
from console.terminal import note
from steadyhand.errors import UserError
from steadyhand.research.search import Search

_DEFAULTS = Search(test_days=365, candidates=12)


def results(
    data: Data,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The Markdown page to write.")],
    start: Start = None,
    end: End = None,
    presets: Annotated[list[str] | None, typer.Option("--preset", metavar="NAME", help="Default: all.")] = None,
    universes: Annotated[
        list[Path] | None,
        typer.Option(
            "--universe",
            metavar="DIR",
            help="The candles for a preset that chooses its coins, if not --data. Further ones are shown beside it.",
        ),
    ] = None,
    train_days: Annotated[int, typer.Option(help="The days that walk-forward chooses on.")] = _DEFAULTS.train_days,
    test_days: Annotated[int, typer.Option(help="The days that it then trades.")] = _DEFAULTS.test_days,
    candidates: Annotated[int, typer.Option(help="The most sets of parameters that it tries.")] = _DEFAULTS.candidates,
    jobs: Annotated[int | None, typer.Option(min=1, max=256, metavar="N", help="Default: one for each core.")] = None,
) -> None:
    """Write one page of every preset's results: by year, at two exchanges' fees, walked forward, with intervals."""
    import shlex

    from steadyhand.research import results as study
    from steadyhand.research.results_page import TITLE, results_page
    from steadyhand.settings.presets import PRESETS

    search, names = Search(train_days, test_days, candidates), list(dict.fromkeys(presets or ()))
    try:
        # Before the run, so that a wrong path neither wastes the run nor overwrites a file.
        out.parent.mkdir(parents=True, exist_ok=True)
        if out.exists() and (text := out.read_bytes()) and not text.startswith(TITLE.encode()):
            raise UserError(f"{out} is not a results page, and is left as it is; name another file")
    except OSError as error:
        raise UserError(f"cannot write {out}: {error.strerror}") from None
    folders = universes or []
    studies = study.results(names or list(PRESETS), data, date_of(start), date_of(end), search, jobs, note, folders)

    words = ["steadyhand", "research", "results", "--data", "DIR", "--out", out.name if out.is_absolute() else str(out)]
    options = [("start", start), ("end", end), *(("preset", name) for name in names)]
    options += [("universe", f"COINS{number}") for number in range(1, len(folders) + 1)]
    for key in ("train_days", "test_days", "candidates"):
        if getattr(search, key) != getattr(_DEFAULTS, key):
            options.append((key.replace("_", "-"), str(getattr(search, key))))
    words += [word for key, value in options if value for word in (f"--{key}", value)]
    try:
        out.write_text(results_page(studies, shlex.join(words)), encoding="utf-8")
    except OSError as error:
        raise UserError(f"cannot write {out}: {error.strerror}") from None
    note(f"Wrote {out}")
