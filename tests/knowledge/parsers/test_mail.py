from email import message_from_bytes, policy

import pytest

from kancha.knowledge.parsers import Block
from tests.documents import eml_bytes, encrypted_pdf_bytes, pdf_bytes, png_bytes


def test_the_envelope_comes_before_the_body(parse):
    assert parse("a.eml", eml_bytes("Año nuevo", "Closed on Monday.\n\n> Are we open\n> next week?")) == [
        Block("heading", "Año nuevo", level=1),
        Block("text", "From: Ana Quispe <ana@example.com>"),
        Block("text", "Date: Mon, 04 Mar 2024 09:30:00 +0000"),
        Block("text", "Closed on Monday."),
        Block("text", "Are we open next week?"),
    ]


@pytest.mark.parametrize(("html", "body"), [("<p>Rich</p>", "Rich"), ("<img src=a.png>", "Plain")])
def test_one_alternative_is_read(texts, html, body):
    assert texts("a.eml", eml_bytes("Hi", "Plain", html=html))[3:] == [body]


@pytest.mark.parametrize(
    ("label", "encoding"), [("koi8-r", "koi8-r"), ("iso-2022-jp", "iso2022_jp"), ("us-ascii", "utf-8")]
)
def test_the_body_is_read_in_its_charset(texts, label, encoding):
    assert texts("a.eml", f"Content-Type: text/plain; charset={label}\n\nОтпуск".encode(encoding)) == ["Отпуск"]


@pytest.mark.parametrize("newline", ["\r\n", "\r", " \n"])
def test_soft_line_breaks_are_mended(texts, newline):
    assert texts("a.eml", f"Subject: Hi\nContent-Transfer-Encoding: quoted-printable \n\nCa={newline}f=C3=A9") == [
        "Hi",
        "Café",
    ]


def test_attachments_go_through_their_own_parsers(parse):
    mail = eml_bytes("Hi", "See this.", attachments={"leave.pdf": pdf_bytes(["# Leave", "You have 25 days."])})
    assert parse("a.eml", mail)[4:] == [
        Block("heading", "Attachment: leave.pdf", level=2),
        Block("heading", "Leave", 1, level=3),
        Block("text", "You have 25 days.", 1),
    ]


def test_an_unreadable_attachment_is_noted_and_the_rest_is_read(texts):
    attachments = {"pay.pdf": encrypted_pdf_bytes(), "logo.png": png_bytes(), "note.txt": b"Still here."}
    locked, picture, _, note = texts("a.eml", eml_bytes("Hi", "See these.", attachments=attachments))[4:]
    assert locked.startswith("The attachment pay.pdf was not read. The PDF is encrypted.")
    assert picture == "The attachment logo.png was not read. Its type is not supported."
    assert note == "Still here."


def test_a_forwarded_message_is_a_section(parse):
    mail = message_from_bytes(eml_bytes("Fwd", "See below."), policy=policy.default)
    mail.add_attachment(message_from_bytes(eml_bytes("Original", "The news."), policy=policy.default))
    blocks = parse("a.eml", mail.as_bytes())
    assert (blocks[4], blocks[-1]) == (Block("heading", "Original", level=2), Block("text", "The news."))


def test_deep_parts_are_refused(refusal):
    assert "nested" in refusal("a.eml", "Content-Type: message/rfc822\n\n" * 2000).message


def test_mail_attached_as_files_stops_at_the_same_depth(texts):
    mail = "Subject: Inner\n\nSecret"
    for _ in range(21):
        mail = f"Content-Type: application/octet-stream; name=inner.eml\n\n{mail}"
    assert "nested more than 20" in texts("a.eml", mail)[-1]


def test_encrypted_mail_is_called_encrypted(refusal):
    mail = "Subject: Pay\nContent-Type: application/pkcs7-mime; smime-type=enveloped-data\n\nMIAG"
    assert "encrypted" in refusal("a.eml", mail).message
