"""A reader's two terminals: one for `steadyhand run`, and one for the commands that end."""

import re
import signal
import subprocess
import time

PATIENCE = 400


def wait_for(condition, describe):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, describe()
        time.sleep(0.05)


class Terminals:
    def __init__(self, folder, environment):
        self.folder, self.environment = folder, environment
        self.running = None
        self._output = ""
        self._log = folder.parent / "run.log"

    @property
    def log(self):
        """What the latest `run` has printed."""
        return self._log.read_text()

    def enter(self, line, prints=""):
        assert self._gives(line, prints), f"{line}\n{self._output}"
        return self._output

    def repeat_until(self, line, prints):
        """For a command that only looks at a desk, which may still be at work."""
        wait_for(lambda: self._gives(line, prints), lambda: f"{line}\n{self._output}")

    def change_environment(self, line):
        self.environment = dict(
            pair.split("=", 1) for pair in self.enter(f"set -e; {line}\nenv -0").split("\0") if pair
        )

    def leave_running(self, line):
        assert self.running is None or self.running.poll() is not None, f"the first terminal is busy: {line}"
        with self._log.open("w") as log:
            self.running = self._start(f"exec {line}", log)
        self.wait_until(lambda: "is running" in self.log)

    def wait_until(self, condition):
        def holds():
            assert self.running.poll() is None, self.log
            return condition()

        wait_for(holds, lambda: self.log)

    def interrupt(self):
        self.running.send_signal(signal.SIGINT)
        assert self.running.wait(PATIENCE) == 0 and "Traceback" not in self.log, self.log

    def close(self):
        if self.running:
            self.running.kill()
            self.running.wait()

    def _gives(self, line, prints):
        process = self._start(line, subprocess.PIPE)
        try:
            self._output, _ = process.communicate(timeout=PATIENCE)
        finally:
            process.kill()
        assert "Traceback" not in self._output, f"{line}\n{self._output}"
        return process.returncode == 0 and re.search(prints, self._output, re.S)

    def _start(self, line, output):
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": subprocess.STDOUT}
        return subprocess.Popen(["bash", "-c", line], cwd=self.folder, env=self.environment, text=True, **streams)
