import io
import subprocess
import sys
import zipfile
from dataclasses import replace

import pytest

from kancha.core.errors import UnavailableError
from kancha.knowledge.parsers import Block, limits
from tests.documents import docx_bytes, eml_bytes, encrypted_office_bytes, pdf_bytes, png_bytes, pptx_bytes, xlsx_bytes

EXTENSIONS = ["csv", "docx", "eml", "htm", "html", "markdown", "md", "pdf", "pptx", "tsv", "txt", "xlsx"]
OFFICE = ["docx", "pptx", "xlsx"]
BUILDERS = {
    "csv": lambda text: f"{text},{text}\n".encode(),
    "docx": lambda text: docx_bytes(text, [[text, text]]),
    "eml": lambda text: eml_bytes(text, text),
    "html": lambda text: f"<table><tr><td>{text}<td>{text}</table>".encode(),
    "pdf": lambda text: pdf_bytes(text, text),
    "pptx": lambda text: pptx_bytes([text], [text]),
    "xlsx": lambda text: xlsx_bytes(Sheet=[[text, text]]),
}


def test_support_goes_by_extension_in_any_case(parsers):
    assert all(parsers.supports(f"a.b.{extension.upper()}") for extension in EXTENSIONS)
    assert not any(map(parsers.supports, ["a.exe", "pdf", "a.pdf.bak", ""]))


@pytest.mark.parametrize("filename", ["photo.jpg", "Makefile"])
def test_an_unknown_type_is_refused_with_the_known_ones(refusal, filename):
    error = refusal(filename, "text")
    assert error.code == "unsupported_file"
    assert "csv, docx" in error.message


def test_importing_the_package_loads_no_parsing_library():
    code = "import sys, kancha.knowledge.parsers; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    libraries = {"charset_normalizer", "docx", "markdown_it", "pptx", "pypdfium2", "python_calamine", "selectolax"}
    assert not loaded & libraries


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_an_empty_file_is_called_empty(refusal, extension):
    assert "empty" in refusal(f"file.{extension}", b"").message.lower()


@pytest.mark.parametrize("extension", ["csv", "docx", "html", "pdf", "pptx", "xlsx"])
def test_a_document_with_no_text_is_called_empty(refusal, extension):
    assert "empty" in refusal(f"blank.{extension}", BUILDERS[extension](" ")).message


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_a_picture_under_another_name_is_called_corrupt(refusal, extension):
    assert "corrupt" in refusal(f"picture.{extension}", png_bytes()).message


@pytest.mark.parametrize("extension", ["pdf", *OFFICE])
def test_half_a_file_is_called_corrupt(refusal, extension):
    data = BUILDERS[extension]("Leave")
    assert "corrupt" in refusal(f"half.{extension}", data[: len(data) // 2]).message


@pytest.mark.parametrize(("real", "named"), [("xlsx", "docx"), ("docx", "pptx"), ("pptx", "xlsx")])
def test_one_office_format_is_not_taken_for_another(refusal, real, named):
    assert f"not really a .{named}" in refusal(f"other.{named}", BUILDERS[real]("Leave")).message


@pytest.mark.parametrize("extension", OFFICE)
def test_encrypted_and_old_office_files_are_told_apart(refusal, extension):
    assert "encrypted" in refusal(f"locked.{extension}", encrypted_office_bytes()).message
    assert "97-2003" in refusal(f"old.{extension}", encrypted_office_bytes()[:512]).message


@pytest.mark.parametrize(
    ("limit", "extension"),
    [
        ("FILE_BYTES", "pdf"),
        ("TEXT_BYTES", "csv"),
        ("TEXT_BYTES", "eml"),
        *(("CHARACTERS", extension) for extension in BUILDERS),
        ("PAGES", "pdf"),
        ("PAGES", "pptx"),
        *((limit, extension) for limit in ("UNPACKED_BYTES", "XML_BYTES") for extension in OFFICE),
        *(("CELLS", extension) for extension in ("csv", "docx", "html", "xlsx")),
    ],
)
def test_each_limit_is_enforced(refusal, monkeypatch, limit, extension):
    monkeypatch.setattr(limits, limit, replace(getattr(limits, limit), most=1))
    assert refusal(f"big.{extension}", BUILDERS[extension]("Leave")).code == "too_large"


def test_an_archive_that_understates_its_size_is_corrupt(refusal):
    stream = io.BytesIO(docx_bytes("Leave"))
    with zipfile.ZipFile(stream, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/more.xml", " " * 100_000)
        archive.getinfo("word/more.xml").file_size = 10
    assert "corrupt" in refusal("bomb.docx", stream.getvalue()).message


def test_a_missing_blob_is_not_blamed_on_the_document(parsers, tmp_path):
    with pytest.raises(UnavailableError):
        parsers.parse(tmp_path / "gone", "a.txt")


def test_invisible_characters_do_not_split_words(parse):
    assert parse("a.txt", "hol\xadi\u200bday\x07 \xa0 pay") == [Block("text", "holiday pay")]
