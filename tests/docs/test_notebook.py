"""The example notebook, in a real Jupyter kernel."""

import os

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell

from tests.support.backtests import EXAMPLES

STOPS = """
import os, signal, threading, time

class Breakout(Breakout):
    def propose(self, view):
        if interrupts:
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        time.sleep(600)

for interrupts, seconds in ((False, 0.2), (True, 60)):
    health = {"agent_timeout_seconds": seconds, "failures_to_open": 1}
    try:
        steadyhand.backtest(config | {"health": health}, data, "2023-12-01", strategies=[Breakout])
    except (steadyhand.StrategyError, KeyboardInterrupt) as error:
        print(type(error).__name__)
"""


@pytest.mark.slow
def test_the_notebook_runs_quietly_and_its_kernel_outlives_a_hang_and_an_interrupt(tmp_path):
    notebook = nbformat.read(EXAMPLES / "backtest.ipynb", 4)
    shipped = [cell for cell in notebook.cells if cell.cell_type == "code"]
    notebook.cells += [new_code_cell(STOPS), new_code_cell("import asyncio\nawait asyncio.sleep(0.01, 'alive')")]
    folders = dict.fromkeys(("IPYTHONDIR", "JUPYTER_RUNTIME_DIR"), str(tmp_path))
    environment = os.environ | folders | {"PYTHONPATH": str(EXAMPLES.parent)}
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute(env=environment)

    outputs = [output for cell in shipped for output in cell.outputs]
    assert [output for output in outputs if output.output_type == "stream" and "font cache" not in output.text] == []
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert "new high" in (tmp_path / "report.html").read_text()
    stops, alive = notebook.cells[-2:]
    assert "".join(output.text for output in stops.outputs).split() == ["StrategyError", "KeyboardInterrupt"]
    assert alive.outputs[0].data["text/plain"] == "'alive'"
