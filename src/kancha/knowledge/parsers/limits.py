"""The most that one file may ask of us. Each limit is checked before the work that it bounds."""

from dataclasses import dataclass

from kancha.core.errors import DocumentError

MB = 1_000_000


@dataclass(frozen=True, slots=True)
class Limit:
    most: int
    refusal: str

    def check(self, amount: int) -> None:
        if amount > self.most:
            raise DocumentError(self.refusal.format(most=self.most, mb=self.most // MB), code="too_large")


FILE_BYTES = Limit(200 * MB, "The file is larger than {mb} MB. Split it into smaller files.")
TEXT_BYTES = Limit(20 * MB, "The file holds more than {mb} MB of text. Split it into smaller files.")
CHARACTERS = Limit(50 * MB, "The file holds more than {most:,} characters. Split it into smaller files.")
PAGES = Limit(5_000, "The file has more than {most:,} pages. Split it into smaller files.")
UNPACKED_BYTES = Limit(500 * MB, "The file unpacks to more than {mb} MB. Split it, or remove its media.")
XML_BYTES = Limit(100 * MB, "The file unpacks to more than {mb} MB of XML. Split it into smaller files.")
CELLS = Limit(2_000_000, "The file's tables span more than {most:,} cells. Split it, or delete far-off cells.")
HTML_DEPTH = Limit(256, "The markup is nested more than {most} deep. Close its open tags, or save it as text.")
MAIL_DEPTH = Limit(20, "The mail is nested more than {most} deep. Save the inner messages as files of their own.")
