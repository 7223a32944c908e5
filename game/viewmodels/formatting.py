"""Formatting of numbers and key names for the window."""

import math

from qscope.game.worlds import World

KEY_NAMES = {"left": "←", "right": "→", "up": "↑", "down": "↓", "use": "E"}
JOYSTICK_NAMES = {"": "", **KEY_NAMES, "up+left": "↖", "up+right": "↗", "down+left": "↙", "down+right": "↘"}
FIRE_SYMBOL = "●"
ZERO_TOLERANCE = 1e-300  # covers the tiny offset from zero with which an exact solution breaks a tie


def format_fixed(value: float, decimals: int = 2, *, signed: bool = False) -> str:
    """Format `value` with `decimals` decimal digits and a Unicode minus. With `signed`, also show a plus."""
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    value = round(float(value), decimals) or 0.0  # normalizes negative zero
    text = f"{value:.1e}" if abs(value) >= 1e7 else f"{value:{'+' if signed else ''},.{decimals}f}"
    return text.replace("-", "−")


def format_significant(value: float, decimals: int = 2, *, extra_digits: int = 0, signed: bool = False) -> str:
    """Format `value` like `format_fixed`, but never round it to zero (0.004, 3e−12). Add `extra_digits` digits."""
    if abs(value) >= 1 or abs(value) < ZERO_TOLERANCE or round(float(value), decimals) != 0:
        return format_fixed(value, decimals + extra_digits, signed=signed)
    digits, _, exponent = f"{value:{'+' if signed else ''}.{extra_digits}e}".partition("e")
    if int(exponent) >= -3:
        return format_fixed(value, extra_digits - int(exponent), signed=signed)
    return f"{digits}e{int(exponent)}".replace("-", "−")


def format_number(value: float) -> str:
    """Format `value` with up to four significant digits and no trailing zeros; from 1,000, as an integer."""
    if not abs(value) < 1000:
        return format_fixed(value, 0)
    return f"{float(f'{value:.4g}'):.8f}".rstrip("0").rstrip(".").replace("-", "−") if abs(value) > 1e-8 else "0"


def format_compact(value: float) -> str:
    """Format `value` for an axis label: 1.5k, 20M, 1e−6."""
    if 0 < abs(value) < 1e-5 or 1e12 <= abs(value) < math.inf:
        digits, _, exponent = f"{value:.2e}".partition("e")
        return f"{float(digits):g}e{int(exponent)}".replace("-", "−")
    for unit, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(float(f"{value:.3g}")) >= unit:  # 999,999 is 1M
            return format_number(float(f"{value / unit:.3g}")) + suffix
    return format_number(float(f"{value:.3g}"))


def format_percent(value: float) -> str:
    """Format the fraction `value` as a percentage, without rounding it to 0% or 100%."""
    if 1e-12 < value < 0.001 or 0.999 < value < 1 - 1e-12:
        return "<0.1%" if value < 0.5 else ">99.9%"
    return f"{value:.1%}" if 1e-12 < value < 0.01 or 0.99 < value < 1 - 1e-12 else f"{value:.0%}"


def format_count(amount: int, noun: str) -> str:
    """Format `amount` followed by `noun`, pluralized unless `amount` is 1."""
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def capitalize_first(text: str) -> str:
    """Return `text` with its first character in upper case and the rest unchanged."""
    return text[:1].upper() + text[1:]


def format_duration(seconds: float) -> str:
    """Format `seconds` as an approximate duration: 40 s, 7 min, 2.5 h."""
    if seconds < 90:
        return f"{5 * round(seconds / 5)} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def get_key_name(world: World, action: int) -> str:
    """Return the name of the key for `action` in `world`, or its index if it has no key."""
    if world.controls.has_joystick_actions:
        direction = world.actions[action].key.removesuffix("use").strip("+")
        fire_symbol = FIRE_SYMBOL if world.actions[action].key.endswith("use") else ""
        return (JOYSTICK_NAMES[direction] + fire_symbol) or "no-op"
    return KEY_NAMES.get(world.actions[action].key, world.actions[action].key or str(action))


def format_integer_percent(value: float) -> str:
    """Format `value` like `format_percent`, in at most four characters."""
    if 1e-12 < value < 0.01:
        return "<1%"
    return ">99%" if 0.99 < value < 1 - 1e-12 else f"{value:.0%}"
