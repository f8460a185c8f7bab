"""`make check` leaves out each test that needs a service, and none of the others can start one."""

import os
import subprocess
import sys
from pathlib import Path

TESTS = """
import subprocess, sys
import pytest

@pytest.fixture
def database(needs_services):
    subprocess.run(["./postgres", "declared"])

def test_declares_it(database): pass

def test_needs_nothing(): pass

def test_hides_the_refusal():
    with pytest.raises(RuntimeError):
        subprocess.run(["./postgres", "hidden"])

def test_leaves_it_to_a_child():
    subprocess.run([sys.executable, "-c", "import subprocess; subprocess.run(['./postgres', 'child'])"])
"""


def test_only_a_test_whose_fixture_declares_a_service_can_start_one(tmp_path):
    (tmp_path / "test_them.py").write_text(TESTS)
    (tmp_path / "postgres").write_text('#!/bin/sh\necho "$1" >> started\n')
    (tmp_path / "postgres").chmod(0o755)
    environment = {
        "PYTHONPATH": str(Path(__file__).parents[1]),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PATH": os.defpath,
    }

    def run(markers):
        command = [sys.executable, "-m", "pytest", "-p", "tests.support.service_marker", "-o", "markers=services"]
        return subprocess.run([*command, "-m", markers], cwd=tmp_path, env=environment, capture_output=True, text=True)

    without, with_services = run("not services"), run("services")

    assert "ERROR test_them.py::test_hides_the_refusal" in without.stdout
    assert "ERROR test_them.py::test_leaves_it_to_a_child" in without.stdout
    assert "1 deselected, 2 errors" in without.stdout
    assert "1 passed, 3 deselected" in with_services.stdout
    assert (tmp_path / "started").read_text() == "declared\n"
