"""How a device's `printf` writes numbers. The simulators use it, so it must load no part of the compiler."""

import re


def hexadecimal(number: float) -> str:
    """As C's `%a` writes it."""
    return re.sub(r"\.?0*p", "p", number.hex())
