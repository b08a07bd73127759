"""What can be imitated of Windows: files that are held open, and access lists in place of modes."""

import importlib.util
import os
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from common import files, private_files
from common.errors import ConsiliumError

ME, SYSTEM, USERS = "S-1-5-21-1-2-3-1001", "S-1-5-18", "S-1-5-32-545"
ALLOW, DENY = 0, 1


@pytest.fixture
def held(monkeypatch):
    """For each path, how many more times replacing it fails."""
    times, replace = {}, Path.replace

    def as_on_windows(draft, path):
        if times.get(path, 0) > 0:
            times[path] -= 1
            raise PermissionError(13, "Access is denied")
        return replace(draft, path)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(files, "time", SimpleNamespace(sleep=lambda _: None))
    return times


def contents(folder):
    return {path.name: path.read_text(encoding="utf-8-sig").strip() for path in folder.iterdir()}


def test_a_file_that_a_scanner_holds_briefly_is_replaced(tmp_path, held):
    held[path := tmp_path / "budget.json"] = 3
    files.write_atomically(path, "new")
    assert contents(tmp_path) == {"budget.json": "new"}


def test_a_table_that_excel_holds_is_written_beside_it_and_a_record_is_not(tmp_path, held):
    for name in ("table.csv", "budget.json"):
        (tmp_path / name).write_text("old")
        held[tmp_path / name] = 100
    files.write_csv(tmp_path / "table.csv", ["new"], [])
    with pytest.raises(ConsiliumError, match=r"budget\.json is open in another program"):
        files.write_atomically(tmp_path / "budget.json", "new")
    assert contents(tmp_path) == {"table.csv": "old", "table (2).csv": "new", "budget.json": "old"}


@pytest.fixture
def windows(monkeypatch):
    """The module as Windows loads it, on a stand-in for pywin32."""
    stand_ins = {name: MagicMock() for name in ("msvcrt", "pywintypes", "win32api", "win32file", "win32security")}
    security = stand_ins["win32security"]
    security.configure_mock(ACCESS_ALLOWED_ACE_TYPE=ALLOW, ConvertSidToStringSid=str)
    security.GetTokenInformation.return_value = (ME, 0)
    spec = importlib.util.spec_from_file_location("on_windows", private_files.__file__)
    module = importlib.util.module_from_spec(spec)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        for name, stand_in in stand_ins.items():
            patch.setitem(sys.modules, name, stand_in)
        spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize(
    ("entries", "is_private"),
    [
        ([(ALLOW, ME), (ALLOW, SYSTEM)], True),
        ([(DENY, USERS), (ALLOW, ME)], True),
        ([(ALLOW, ME), (ALLOW, USERS)], False),
        (None, False),
    ],
)
def test_a_key_is_judged_by_its_access_list_and_not_its_mode(tmp_path, windows, entries, is_private):
    (key := tmp_path / "identity.key").touch()
    key.chmod(0o666)
    listed = entries and SimpleNamespace(
        GetAceCount=entries.__len__, GetAce=lambda place: ((entries[place][0], 0), 0x1F01FF, entries[place][1])
    )
    windows.win32security.GetFileSecurity.return_value.GetSecurityDescriptorDacl.return_value = listed
    if is_private:
        assert windows.require_private(key) is None
    else:
        with pytest.raises(ConsiliumError, match=f"can be read by other users.*icacls.*{ME}"):
            windows.require_private(key)


def test_a_key_is_created_with_a_list_that_inherits_nothing(tmp_path, windows):
    windows.win32security.ConvertStringSecurityDescriptorToSecurityDescriptor = lambda text, _: text
    windows.create_private(tmp_path / "identity.key")
    path, _, _, attributes, *_ = windows.win32file.CreateFile.call_args.args
    assert path == os.fspath(tmp_path / "identity.key")
    assert f"D:P(A;;FA;;;{ME})(A;;FA;;;{SYSTEM})(A;;FA;;;S-1-5-32-544)" == attributes.SECURITY_DESCRIPTOR
