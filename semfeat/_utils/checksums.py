"""Checksums of files and of stored bytes."""

import hashlib
import os
import zlib
from pathlib import Path


def compute_checksum(path: str | os.PathLike[str]) -> str:
    """Compute the SHA-256 of a file.

    Parameters
    ----------
    path : str or path-like
        The file.

    Returns
    -------
    str
        The digest, in hexadecimal.
    """
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def prepend_checksum(content: bytes, key: str) -> bytes:
    """Prefix a cache entry with a CRC of its key and its content.

    Parameters
    ----------
    content : bytes
        The entry.
    key : str
        The key under which it is stored.

    Returns
    -------
    bytes
        Four bytes of CRC, then ``content``.
    """
    return zlib.crc32(content, zlib.crc32(key.encode())).to_bytes(4) + content


def strip_checksum(stored: bytes, key: str) -> bytes:
    """Verify and remove the prefix that :func:`prepend_checksum` added.

    Parameters
    ----------
    stored : bytes
        The prefixed entry.
    key : str
        The key under which it was looked up.

    Returns
    -------
    bytes
        The content. A ValueError is raised if it is corrupt or belongs to another key.
    """
    content = stored[4:]
    if zlib.crc32(content, zlib.crc32(key.encode())).to_bytes(4) != stored[:4]:
        raise ValueError("The stored bytes do not match their checksum.")
    return content
