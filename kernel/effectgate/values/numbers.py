"""JSON numbers to and from text. Nothing here consults the decimal context, so nothing rounds."""

from decimal import Decimal, InvalidOperation

from effectgate.values.limits import MAX_DIGITS, NOT_FINITE, TOO_MANY_DIGITS, Unfit

INTEGER_BOUND: int = 10**MAX_DIGITS
_FLOAT_DIGITS = 15  # Any decimal with this many digits survives a trip through a float.
_SMALLEST_PLAIN_EXPONENT = -6


def check_decimal(number: Decimal) -> Decimal:
    if not number.is_finite():
        raise Unfit(NOT_FINITE)
    if number.adjusted() >= MAX_DIGITS or int(number.as_tuple().exponent) < -MAX_DIGITS:
        raise Unfit(TOO_MANY_DIGITS)
    return number


def canonical_text(number: Decimal) -> str:
    """The one spelling of a number: `9`, `0.1`, and below a millionth `1.5e-7`."""
    if not number:
        return "0"
    style = "e" if number.adjusted() < _SMALLEST_PLAIN_EXPONENT else "f"
    digits, mark, exponent = format(number, style).partition("e")
    if "." in digits:
        digits = digits.rstrip("0").rstrip(".")
    return digits + mark + exponent


def narrow(number: Decimal) -> float | Decimal:
    """A float if it is written as the same number, else the Decimal."""
    near = float(number)
    return near if Decimal(repr(near)) == number else number


def read_fraction(text: str) -> float | Decimal:
    if len(text) <= _FLOAT_DIGITS and "e" not in text and "E" not in text:
        return float(text)
    near = float(text)
    if repr(near) == text:
        return near
    try:
        return narrow(check_decimal(Decimal(text)))
    except InvalidOperation:
        raise Unfit(TOO_MANY_DIGITS) from None


def read_integer(text: str) -> int:
    if len(text.lstrip("-")) > MAX_DIGITS:
        raise Unfit(TOO_MANY_DIGITS)
    return int(text)
