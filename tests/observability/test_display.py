import re

from kancha.observability.activity import Progress
from kancha.observability.display import ProgressDisplay


def test_a_long_label_leaves_room_for_the_bar_and_the_amount(monkeypatch, capsys):
    for name, value in {"COLUMNS": "80", "TERM": "xterm", "TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1"}.items():
        monkeypatch.setenv(name, value)
    with ProgressDisplay() as display:
        display(Progress("Downloading " + "owner/repo/" * 9, 123_400_000, 269_100_000, "bytes"))
        display(Progress("Loading", 0, None, "steps"))
    drawn = re.sub(r"\x1b\[[\d;?]*\w", "", capsys.readouterr().err)
    assert re.search(r"Downloading owner/repo/\S+… [━╸╺ ]{10,} 123\.4 MB of 269\.1 MB", drawn), drawn
    assert max(map(len, drawn.splitlines())) <= 80
