"""What DOCX, PPTX and XLSX share: a ZIP archive of XML parts."""

from io import BytesIO
from zipfile import BadZipFile, ZipFile

from kancha.core.errors import DocumentError
from kancha.knowledge.parsers import limits

_COMPOUND_FILE = bytes.fromhex("d0cf11e0a1b11ae1")
_ENCRYPTED_STREAM = "EncryptedPackage".encode("utf-16-le")


def checked_archive(data: bytes) -> BytesIO:
    """The file as a stream, once it is known to be a whole archive of a safe size."""
    if data.startswith(_COMPOUND_FILE):
        if _ENCRYPTED_STREAM in data:
            raise DocumentError("The file is encrypted. Save a copy without the password.")
        raise DocumentError("The file is in the Office 97-2003 format. Open it and save it in the current format.")
    with ZipFile(BytesIO(data)) as archive:
        parts = archive.infolist()
        if any(part.flag_bits & 1 for part in parts):
            raise DocumentError("The file is encrypted. Save a copy without the password.")
        limits.UNPACKED_BYTES.check(sum(part.file_size for part in parts))
        limits.XML_BYTES.check(sum(part.file_size for part in parts if part.filename.endswith((".xml", ".rels"))))
        # The sizes above are only claims until the checksums agree.
        if damaged := archive.testzip():
            raise BadZipFile(damaged)
    return BytesIO(data)
