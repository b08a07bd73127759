"""Files that only their owner can read: by their mode, or on Windows by their access list."""

import os
import sys
from pathlib import Path
from typing import cast

from common.errors import ConsiliumError

if sys.platform == "win32":
    import msvcrt

    import pywintypes
    import win32api
    import win32file
    import win32security

    _ADMINISTRATION = ("S-1-5-18", "S-1-5-32-544")
    """The system and the administrators, who can take any file anyway."""

    def _user() -> str:
        token = win32security.OpenProcessToken(win32api.GetCurrentProcess(), win32security.TOKEN_QUERY)
        return win32security.ConvertSidToStringSid(win32security.GetTokenInformation(token, win32security.TokenUser)[0])

    def create_private(path: Path) -> int:
        """A descriptor to write to. The list is there from the start, and inherits nothing from the folder."""
        entries = "".join(f"(A;;FA;;;{who})" for who in (_user(), *_ADMINISTRATION))
        attributes = pywintypes.SECURITY_ATTRIBUTES()
        attributes.SECURITY_DESCRIPTOR = win32security.ConvertStringSecurityDescriptorToSecurityDescriptor(
            f"D:P{entries}", win32security.SDDL_REVISION_1
        )
        path.unlink(missing_ok=True)
        try:
            handle = win32file.CreateFile(
                str(path), win32file.GENERIC_WRITE, 0, attributes, win32file.CREATE_NEW, 0, None
            )
        except pywintypes.error as error:
            raise OSError(0, error.strerror, str(path), error.winerror) from None
        return msvcrt.open_osfhandle(cast(int, handle.Detach()), os.O_WRONLY)

    def require_private(path: Path) -> None:
        path.stat()
        entries = win32security.GetFileSecurity(
            str(path), win32security.DACL_SECURITY_INFORMATION
        ).GetSecurityDescriptorDacl()
        # With no list, as on a FAT disk, everyone may read it.
        listed = [entries.GetAce(place) for place in range(entries.GetAceCount())] if entries else None
        if listed is None or any(
            entry[0][0] == win32security.ACCESS_ALLOWED_ACE_TYPE
            and win32security.ConvertSidToStringSid(entry[-1]) not in (_user(), *_ADMINISTRATION)
            for entry in listed
        ):
            raise ConsiliumError(
                f'{path} can be read by other users. On an NTFS disk, run: icacls "{path}" /reset, and then: '
                f'icacls "{path}" /inheritance:r /grant:r *{_user()}:F'
            )

else:

    def create_private(path: Path) -> int:
        """A descriptor to write to."""
        path.unlink(missing_ok=True)
        return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)

    def require_private(path: Path) -> None:
        if path.stat().st_mode & 0o077:
            raise ConsiliumError(f"{path} can be read by other users. Run: chmod 600 {path}")
