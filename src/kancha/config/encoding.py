"""The encodings in which editors save a config or a secret."""

import codecs


def decode(raw: bytes) -> str:
    """UTF-8, with or without a byte order mark, or the UTF-16 of Notepad and PowerShell."""
    return raw.decode("utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
