"""The file itself: an uncompressed zip, whose member `tidycv.json` gives the format version and a checksum.

Nothing in it is compressed, so no member can take more memory than the file takes on disk.
"""

import hashlib
import json
import os
import secrets
import shutil
import zipfile
from pathlib import Path
from typing import BinaryIO

from tidycv.core.checks import InputError

VERSION = 2
_HEADER = "tidycv.json"
_FOREIGN = {
    b"PAR1": "a Parquet file; read it with pl.read_parquet",
    b"\x80": "a pickle; if you trust it, read it with pickle or joblib",
}

Members = dict[str, bytes]


class Refusal(InputError):
    """Why a file that may well be whole is not loaded. The message continues the name of the file."""


def _checksum(entries: list[zipfile.ZipInfo]) -> str:
    """zipfile checks each member against its CRC. This digest of those also notices a member that a zip tool edited."""
    listed = sorted([entry.filename, entry.file_size, entry.CRC] for entry in entries if entry.filename != _HEADER)
    return hashlib.sha256(json.dumps(listed).encode()).hexdigest()


def write_archive(members: Members, path: Path) -> None:
    """Write a temporary file beside `path`, and rename it only once all of it is on disk."""
    temporary = path.with_name(f".{path.name[:40]}.{secrets.token_hex(6)}.tmp")
    try:
        with temporary.open("xb") as file:
            if path.exists():
                shutil.copymode(path, temporary)
            with zipfile.ZipFile(file, "w") as archive:
                for name, content in members.items():
                    archive.writestr(zipfile.ZipInfo(name), content)  # with a fixed date, so that saving is repeatable
                header = {"format_version": VERSION, "checksum": _checksum(archive.infolist())}
                archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header))
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def read_archive(file: BinaryIO) -> tuple[Members, int]:
    """The members of a file and its format version, once those, its sizes and its checksum have been checked."""
    start, size = file.read(4), file.seek(0, os.SEEK_END)
    if not b"PK\x03\x04".startswith(start):
        known = [f"; it looks like {hint}" for magic, hint in _FOREIGN.items() if start.startswith(magic)]
        raise Refusal(f"was not written by tc.save{''.join(known)}")
    with zipfile.ZipFile(file) as archive:
        if _HEADER not in archive.namelist():
            raise Refusal(f"was not written by tc.save; it is a zip file without a {_HEADER}")
        entries = archive.infolist()
        if archive.getinfo(_HEADER).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("its header is compressed")  # Python expands the other methods without a limit
        with archive.open(_HEADER) as member:
            header = json.loads(member.read(1000))
        if header["format_version"] > VERSION:
            raise Refusal(
                f"has format version {header['format_version']}, which is newer than this tidycv reads ({VERSION}); "
                "upgrade tidycv"
            )
        if any(entry.compress_type != zipfile.ZIP_STORED for entry in entries):
            raise ValueError("it has been compressed")
        if sum(max(entry.file_size, entry.compress_size) for entry in entries) > size:
            raise ValueError("its members claim more bytes than it has")
        if header["format_version"] < 1 or header["checksum"] != _checksum(entries):
            raise ValueError("its contents do not match their checksum")
        members = {entry.filename: archive.read(entry) for entry in entries if entry.filename != _HEADER}
        return members, header["format_version"]
