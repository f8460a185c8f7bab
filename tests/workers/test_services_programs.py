import io
import json
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from steadyhand.errors import UserError
from workers.services import programs

TOOL = programs.Programs("tool-1", ("tool 1.*",))


@pytest.fixture(autouse=True)
def channel(tmp_path, monkeypatch):
    """A conda channel on disk, with one package."""
    folder = tmp_path / "channel" / "noarch"
    folder.mkdir(parents=True)
    index = {"name": "tool", "version": "1.0", "build": "0", "build_number": 0, "depends": [], "subdir": "noarch"}
    paths = {"paths_version": 1, "paths": [{"_path": "bin/tool", "path_type": "hardlink"}]}
    files = {"info/index.json": json.dumps(index), "info/paths.json": json.dumps(paths), "bin/tool": "whole"}
    with tarfile.open(folder / "tool-1.0-0.tar.bz2", "w:bz2") as package:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            package.addfile(member, io.BytesIO(text.encode()))
    (folder / "repodata.json").write_text(json.dumps({"packages": {"tool-1.0-0.tar.bz2": index}}))
    monkeypatch.setattr(programs, "CHANNEL", folder.parent.as_uri())
    monkeypatch.setattr(programs, "cache", lambda: tmp_path / "cache")


def test_two_installs_at_once_download_once():
    notes = []
    with ThreadPoolExecutor() as pool:
        list(pool.map(TOOL.install, [notes.append] * 2))
    assert TOOL.path("tool").read_text() == "whole"
    assert notes.count("  1 of 1 packages installed") == 1


def test_an_interrupted_install_is_done_again():
    TOOL.path("tool").parent.mkdir(parents=True)
    TOOL.path("tool").write_text("wh")
    TOOL.install(lambda message: None)
    assert TOOL.path("tool").read_text() == "whole"


def test_a_failed_install_names_the_cause_and_the_way_round():
    with pytest.raises(UserError, match=r"(?s)Could not install tool-2.*tool 2\.\*.*DATABASE_URL"):
        programs.Programs("tool-2", ("tool 2.*",)).install(lambda message: None)
