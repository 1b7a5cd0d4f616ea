"""Dates as people and instruments write them."""

import re
from datetime import date, datetime, time
from typing import Literal

DateOrder = Literal["dmy", "mdy", "ymd"]
ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")

MONTHS = "january february march april may june july august september october november december"
PART = r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
BETWEEN = r"[-/., ]{1,3}"
CLOCK = r"(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?([ap]m)?(?: ?(?:z|utc|[+-]\d\d:?\d\d))?"
WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
DATE = re.compile(rf"{WEEKDAY}{PART}{BETWEEN}{PART}{BETWEEN}{PART}\.?(?:(?:t|,? +){CLOCK})?")


def readings(text: str) -> dict[DateOrder, datetime]:
    """Return the date that the text means in each order of day, month and year that is possible.

    A text with a named month or a leading year has one meaning, which is given for every order.
    `23-Aug-02` has its day first, as FCS and Excel write it.
    """
    match = DATE.fullmatch(text.strip().lower())
    clock = match and _clock(*match.groups()[3:])
    if not match or clock is None:
        return {}
    parts = match.groups()[:3]
    days = {order: day for order in ORDERS if (day := _day(dict(zip(order, parts, strict=True))))}
    has_month_name = any(part.isalpha() for part in parts)
    if days and (has_month_name or len(parts[0]) == 4):
        days = dict.fromkeys(ORDERS, next(iter(days.values())))
    return {order: datetime.combine(day, clock) for order, day in days.items()}


def _day(parts: dict[str, str]) -> date | None:
    year, month, day = parts["y"], parts["m"], parts["d"]
    if month.isalpha():
        month = next((str(n) for n, m in enumerate(MONTHS.split(), 1) if m.startswith(month)), "")
    if not (year + day).isdigit() or not month or len(year) not in (2, 4) or len(day) > 2:
        return None
    if len(year) == 2:  # Dates in an archive are in the past.
        year = ("20" if int(year) <= date.today().year % 100 else "19") + year
    try:
        return date(int(year), int(month), int(day))
    except ValueError:
        return None


def _clock(hour: str | None, minute: str, second: str | None, half: str | None) -> time | None:
    if hour is None:
        return time()
    try:
        hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
        return time(hours, int(minute), int(second or 0))
    except ValueError:
        return None
