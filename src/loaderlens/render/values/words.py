"""A field's statistics in a few words."""

from loaderlens.model.statistics import FieldStatistics, Number


def number_text(number: Number) -> str:
    is_whole = abs(number) < 1e15 and number == int(number)
    if is_whole:
        return str(int(number))
    return f"{number:.1f}" if 100 <= abs(number) < 1e7 else f"{number:.3g}"


def range_text(each: FieldStatistics) -> str:
    if each.minimum is None or each.maximum is None:
        return "no finite value" if each.non_finite else "empty"
    low, high = number_text(each.minimum), number_text(each.maximum)
    return f"all {low}" if each.minimum == each.maximum else f"{low} to {high}"


def spread_text(each: FieldStatistics) -> str:
    """``0 to 1, mean 0.45, std 0.22``."""
    parts = [range_text(each)]
    if each.minimum != each.maximum:
        parts.append(f"mean {number_text(each.mean)}, std {number_text(each.std)}")
    if each.non_finite:
        parts.append(f"{each.non_finite:,} NaN or infinite")
    return ", ".join(parts)
