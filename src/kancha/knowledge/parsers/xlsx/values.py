"""A cell's value as a person would read it."""

import re
from datetime import datetime, time, timedelta
from decimal import ROUND_HALF_UP, Decimal, localcontext
from functools import lru_cache

# Colours, locales, padding and quoting. The groups hold what is shown: a currency, or an escaped character.
_DECORATION = re.compile(r'\[\$([^\]-]*)[^\]]*\]|\\(.)|\[[^\]]*\]|[_*].|"')
_LITERAL = re.compile(r'"[^"]*"|\\.')
_NUMBER = re.compile(r"(?P<before>[^#0?@]*)(?P<whole>[#,0]*[#0])(?:\.(?P<fraction>0+))?(?P<after>[^#0?@,.]*)")
_LONGEST_FORMAT = 255


def display(value: object, number_format: str) -> str:
    """Dates and times are ISO 8601 whatever their format, because 01/02/2024 is ambiguous."""
    match value:
        case bool():
            return "TRUE" if value else "FALSE"
        case int() | float():
            return _number(value, number_format)
        case datetime():
            return f"{value.date()} {_clock(value.time())}".removesuffix(" 00:00")
        case time():
            return _clock(value)
        case timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            return f"{'-' if value.days < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        case _:
            return str(value)


def _clock(value: time) -> str:
    return value.isoformat("seconds" if value.second else "minutes")


def _number(value: float, number_format: str) -> str:
    # Excel keeps 15 digits; those beyond are the noise of binary fractions.
    number = Decimal(f"{value:.15g}")
    pattern = _pattern(number_format)
    if pattern is None:
        return f"{number:f}" if abs(number.adjusted()) < 21 else str(number)
    before, whole, fraction, after = pattern.groups("")
    if "%" in before + after and "%" in _LITERAL.sub("", number_format):
        number *= 100
    width = whole.count("0") + len(fraction) + bool(fraction)
    with localcontext(rounding=ROUND_HALF_UP):
        digits = format(abs(number), f"{',' if ',' in whole else ''}.{len(fraction)}f").zfill(width)
    return f"{'-' if number < 0 else ''}{before}{digits}{after}"


@lru_cache(maxsize=256)
def _pattern(number_format: str) -> re.Match[str] | None:
    """The parts of a format for plain positive numbers, or nothing if it is of a rarer kind."""
    positive = number_format[:_LONGEST_FORMAT].partition(";")[0]
    return _NUMBER.fullmatch(_DECORATION.sub(r"\1\2", positive))
