"""Refuses to start a service during a test that is not marked `services`.

Python imports this file into every process that such a test starts, because its folder is then on PYTHONPATH.
"""

import os
import subprocess
from pathlib import Path

REPORT_VARIABLE = "STEADYHAND_TEST_REFUSED_SERVICES"
# Playwright starts its browsers through `node`.
PROGRAMS = {"temporal", "postgres", "initdb", "node", "chromium", "google-chrome", "llama-server"}

start_process = subprocess.Popen.__init__


def start_unless_a_service(self, args, *arguments, **options):
    program = Path(os.fsdecode(args if isinstance(args, str | bytes | os.PathLike) else args[0])).name
    if program in PROGRAMS and (report := os.environ.get(REPORT_VARIABLE)):
        # The file fails the test even where this error is caught, or is raised in another process.
        Path(report).write_text(program)
        raise RuntimeError(f"{program} may be started only by a test that is marked `services`")
    start_process(self, args, *arguments, **options)


subprocess.Popen.__init__ = start_unless_a_service
