"""A script: `download.py MARK CHANNEL PACKAGE...` installs into MARK's folder, and writes MARK last."""

import asyncio
import shutil
import sys
from pathlib import Path

import rattler
from filelock import FileLock


def report(message: str) -> None:
    print(f"progress: {message}", flush=True)


class ProgressReporter:
    """Reports each quarter of the packages. Rattler calls whichever of its hooks a reporter has."""

    def __init__(self, total: int) -> None:
        self.total = total
        self.done = 0

    def on_transaction_operation_complete(self, operation: int) -> None:
        self.done += 1
        if 4 * self.done // self.total > 4 * (self.done - 1) // self.total:
            report(f"{self.done} of {self.total} packages installed")


async def download(prefix: Path, scratch: Path, channel: str, packages: list[str]) -> None:
    report("reading the package index")
    records = await rattler.solve(
        [channel],
        packages,
        gateway=rattler.Gateway(cache_dir=scratch / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    report(f"downloading {sum(record.size or 0 for record in records) / 1e6:.0f} MB")
    await rattler.install(
        records,
        prefix,
        cache_dir=scratch / "packages",
        show_progress=False,
        reporter=ProgressReporter(len(records)),  # type: ignore[arg-type]
    )


def install(mark: Path, channel: str, packages: list[str]) -> None:
    prefix = mark.parent
    scratch = prefix.with_name(f"{prefix.name}.download")
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(prefix.with_name(f"{prefix.name}.lock")):
        if mark.exists():
            return
        # The programs have their folder's name built in, so they cannot be prepared elsewhere and renamed.
        for unfinished in (prefix, scratch):
            shutil.rmtree(unfinished, ignore_errors=True)
        asyncio.run(download(prefix, scratch, channel, packages))
        shutil.rmtree(scratch, ignore_errors=True)
        mark.touch()


if __name__ == "__main__":
    try:
        install(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
    except Exception as error:  # Rattler's errors share no base class.
        sys.exit(str(error))
