"""A pytest plugin that marks the tests which need Temporal, Postgres or a browser, and keeps all others from them."""

import os
import tempfile
from pathlib import Path

import pytest

from tests.support.no_services import sitecustomize


@pytest.fixture(scope="session")
def needs_services():
    """A fixture that starts a service asks for this one, and so marks each test that uses it as `services`."""


def pytest_itemcollected(item):
    if "needs_services" in item.fixturenames:
        item.add_marker("services")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    if item.get_closest_marker("services"):
        return (yield)
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv(sitecustomize.REPORT_VARIABLE, str(Path(folder, "refused")))
        patch.setenv("PYTHONPATH", str(Path(sitecustomize.__file__).parent), prepend=os.pathsep)
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown():
    report = os.environ.get(sitecustomize.REPORT_VARIABLE)
    yield
    if report and Path(report).exists():
        pytest.fail(f"it tried to start {Path(report).read_text()}: use `needs_services` in the fixture that does so")
