"""Dates in text, as the program reads them from files."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# A four-digit year tells these from day-first and month-first dates.
_DATE = (
    r"^(?P<year>\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)"
    r"(?:[Tt ](?P<hour>\d\d?):(?P<minute>\d\d?)(?::(?P<second>\d\d?)(?:\.\d+)?"
    r"(?:[Zz]|(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?)?$"
)
_SHORTEST = len("2000-01-01")


def parse_dates(texts: pa.Array) -> pa.Array:
    """Seconds since 1970, in UTC unless a zone is given. Null where the text is no date."""
    parts = pc.extract_regex(texts, _DATE)
    fields = dict(zip(parts.type.names, parts.flatten(), strict=True))
    westward = pc.equal(fields.pop("sign"), "-").fill_null(False).to_numpy(zero_copy_only=False)
    year, month, day, hour, minute, second, zone_hour, zone_minute = (
        pc.utf8_lpad(digits.fill_null(""), 1, "0").cast(pa.int64()).to_numpy()
        for digits in fields.values()
    )
    months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    # A day beyond its month's end has spilled into the next. The 60th second is a leap second.
    valid = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    valid &= (hour < 24) & (minute < 60) & (second <= 60) & (zone_hour < 24) & (zone_minute < 60)
    valid &= pc.binary_length(texts).fill_null(0).to_numpy() >= _SHORTEST
    zone = np.where(westward, -60, 60) * (60 * zone_hour + zone_minute)
    seconds = 86400 * days.astype(np.int64) + 3600 * hour + 60 * minute + second - zone
    return pa.array(seconds, mask=~valid)
