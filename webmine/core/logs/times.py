"""Parsing the timestamps of logs.

The clock (time of day) differs on each line, and is parsed by Polars expressions. The rest of a timestamp, its date and
zone, has few distinct values, which `parse_date` parses in Python.
"""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import polars as pl

from webmine.core.base.errors import UserError
from webmine.core.logs.constants import DAY_FIRST, MONTH_FIRST

VALID_YEARS = range(1980, 2100)
TIME_DTYPE = pl.Datetime("us", "UTC")
DATE_ORDER_DTYPE = pl.Enum([DAY_FIRST, MONTH_FIRST])
SECOND, HOUR = 10**6, 3_600 * 10**6  # in microseconds
SPREADSHEET_EPOCH_DAYS = 25_569

_ANY_CLOCK = r"(?:^|[ T:_\u00a0])[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?"
_LAYOUTS = {
    r"\d\d/[A-Za-z]{3}/\d{4}:\d\d:\d\d:\d\d": "%d/%b/%Y:%H:%M:%S",
    r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d": "%Y-%m-%dT%H:%M:%S",
    r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d": "%Y-%m-%d %H:%M:%S",
    r"\d{4}/\d\d/\d\d \d\d:\d\d:\d\d": "%Y/%m/%d %H:%M:%S",
}
_MIN_TIME, _MAX_TIME = (
    int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) * SECOND for year in (VALID_YEARS.start, VALID_YEARS.stop)
)
_EPSILON = 0.0001  # prevents the loss of a microsecond when a float is truncated
_COMPACT_TIME = r"^((?:19|20)[0-9]{6})[T ]?([0-9]{2})([0-9]{2})([0-9]{2})($|[^0-9])"
_DATE_SCHEMA = pl.Schema(
    {
        "start": pl.Int64(),
        "local": pl.Boolean(),
        "meridiem": pl.String(),
        "order": DATE_ORDER_DTYPE,
        "month_first_time": pl.Int64(),
    }
)
_TEXT = pl.col("text")

CLOCK_MARKER = "|"  # replaces the clock in the input of `parse_date`

# Prefixes of month names in European languages, without accents. "?" is a letter that failed to decode.
_MONTH_PREFIXES = (
    "jan ene gen sty led oca tam янв січ ιαν ian",
    "feb fev f?v lut uno sub hel фев лют φεβ",
    "mar mrz mrt m?r maa bre мар бер μαρ",
    "apr avr abr kwi dub nis huh апр кві απρ ?pr",
    "may mai maj mag mei kve tou маи мая тра μαι m?j",
    "jun juin giu cze cvn cerven haz kes июн чер ιουν iun j?n",
    "jul juil lug lip cvc cervenec cervence tem hei июл лип ιουλ iul j?l",
    "aug aou ao? ago sie srp agu elo авг сер αυγ",
    "sep set sze wrz zar eyl syy сен вер σεπ",
    "oct okt ott out paz rij eki lok окт жов οκτ",
    "nov lis kas marras ноя лис νοε noi",
    "dec dez dic des d?c gru pro ara jou дек гру δεκ",
)
_MONTH_BY_PREFIX = {prefix: month for month, prefixes in enumerate(_MONTH_PREFIXES, 1) for prefix in prefixes.split()}
# Only unambiguous abbreviations: CST, IST and BST each have several offsets.
_ZONE_HOURS = {"z": 0, "ut": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "mez": 1, "mesz": 2}
_ZONE_HOURS |= {"eet": 2, "eest": 3, "msk": 3, "jst": 9, "kst": 9, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13}
_ZONE_HOURS |= {"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_AFTER_CLOCK = re.compile(
    r" ?(?:(?P<meridiem>[ap])\.? ?m\b\.?)?(?: (?P<year>\d{4}))? ?(?P<zone>[a-z]{1,4})? ?"
    r"(?:(?P<sign>[+-])(?P<hours>0?\d|1[0-4]):?(?P<minutes>[0-5]\d)?(?: [a-z]+| \(.*\)|\[.*\])?)?"
    r"(?: (?P<last_year>\d{4}))?"
)


@dataclass(frozen=True)
class ParsedDate:
    start: datetime  # midnight of the date in its zone
    is_local: bool  # the text has no zone
    meridiem: str  # "a" or "p" for a twelve-hour clock
    order: str | None = None  # DAY_FIRST or MONTH_FIRST, if a numeric date is valid in only one order
    month_first_start: datetime | None = None  # `start` with the month first, if the orders give different dates


class AmbiguousDateError(UserError):
    def __init__(self, name: str, value: str) -> None:
        super().__init__(
            f"In {name}, “{value}” could have the day or the month first, and no other date determines the order. "
            "Set it in the site's setting “Order of dates”."
        )


def parse_times(text: pl.Series) -> pl.DataFrame:
    """Return `time` in UTC, null if invalid, and `local`, true if `text` has no zone and `time` is as written.

    A numeric date that is valid in only one order adds `order`. One that is valid in both adds `month_first_time` and
    `ambiguous_text`, and its `time` has the day first.
    """
    texts = text.to_frame("text")
    times = _parse_fixed_layout(texts, text[len(text) // 2] or "")
    times = _parse_numeric_times(texts) if times is None else _retry_nulls(times, texts, _parse_numeric_times)
    times = _retry_nulls(times, texts, _parse_free_layout)
    if "month_first_time" in times:
        return times.with_columns(ambiguous_text=pl.when(pl.col("month_first_time").is_not_null()).then(text))
    return times


def _retry_nulls(
    times: pl.DataFrame, texts: pl.DataFrame, parse: Callable[[pl.DataFrame], pl.DataFrame]
) -> pl.DataFrame:
    """Return `times` with its null rows replaced by the result of `parse` on those rows of `texts`."""
    if not times["time"].has_nulls():
        return times
    is_null = times["time"].is_null()
    if is_null.all():
        return parse(texts)
    retried_times = parse(texts.filter(is_null)).with_columns(row=is_null.arg_true())
    return (
        pl.concat([times.with_row_index("row").filter(~is_null), retried_times], how="diagonal").sort("row").drop("row")
    )


def _parse_fixed_layout(texts: pl.DataFrame, sample: str) -> pl.DataFrame | None:
    """Parse `texts` quickly in the layout and zone of `sample`. Return None if its layout is not in _LAYOUTS."""
    for pattern, layout in _LAYOUTS.items():
        match = re.fullmatch(rf"({pattern})(\.[0-9]+)?([^.]*)", sample)
        if match and (date := parse_date(f"2000-01-01{CLOCK_MARKER}{match[3]}")) and not date.meridiem:
            offset = datetime(2000, 1, 1, tzinfo=UTC) - date.start
            time = _build_layout_expression(layout, len(match[1]), bool(match[2]), match[3], offset)
            return texts.select(time=time, local=date.is_local)
    return None


@lru_cache(maxsize=64)
def _build_layout_expression(layout: str, width: int, has_fraction: bool, zone: str, offset: timedelta) -> pl.Expr:
    time = _TEXT.str.slice(0, width).str.to_datetime(layout, time_unit="us", strict=False, cache=False).cast(pl.Int64)
    suffix = _TEXT.str.slice(width)
    is_match = suffix == zone
    if has_fraction:
        fraction = suffix.str.strip_suffix(zone).cast(pl.Float64, strict=False)
        time += (fraction * SECOND + _EPSILON).cast(pl.Int64, strict=False)
        is_match = suffix.str.starts_with(".") & suffix.str.ends_with(zone)
    time -= offset // timedelta(microseconds=1)
    return pl.when(is_match & time.is_between(_MIN_TIME, _MAX_TIME)).then(time).cast(TIME_DTYPE)


def _parse_free_layout(texts: pl.DataFrame) -> pl.DataFrame:
    text = _TEXT.str.replace(_COMPACT_TIME, "${1} ${2}:${3}:${4}${5}")
    clock = text.str.extract(_ANY_CLOCK, 0).str.strip_chars_start(" T:_\u00a0").str.replace(",", ".", literal=True)
    parts = texts.select(clock.str.splitn(":", 3).struct.unnest(), date=text.str.replace(_ANY_CLOCK, CLOCK_MARKER))
    clock = _compute_time_of_day(pl.col("field_0"), pl.col("field_1"), pl.col("field_2").fill_null("0"))
    return _combine_dates_and_clocks(parts.select("date", clock=clock))


def _compute_time_of_day(hours: pl.Expr, minutes: pl.Expr, seconds: pl.Expr) -> pl.Expr:
    """Return microseconds since midnight, or null if a component is out of range."""
    hour, minute, second = (part.cast(pl.Float64, strict=False) for part in (hours, minutes, seconds))
    clock = (hour * HOUR + (minute * 60 + second) * SECOND + _EPSILON).cast(pl.Int64, strict=False)
    return pl.when(hour.is_between(0, 23), minute.is_between(0, 59), second.is_between(0, 61)).then(clock)


def _combine_dates_and_clocks(parts: pl.DataFrame) -> pl.DataFrame:
    date = pl.when(pl.col("clock").is_not_null()).then("date")
    codes = parts.select(date.fill_null("").cast(pl.Categorical(categories := pl.Categories.random()))).to_series()
    parsed_dates = [parse_date(text) for text in categories]
    dates = pl.DataFrame([_convert_to_row(parsed_date) for parsed_date in parsed_dates], _DATE_SCHEMA, orient="row")
    dates = dates.select(column.name for column in dates if column.name in ("start", "local") or column.count())
    clock, columns = pl.col("clock"), ["local", *({"order"} & set(dates.columns))]
    if "meridiem" in dates:
        twelve_hour_clock = clock % (12 * HOUR) + (pl.col("meridiem") == "p") * (12 * HOUR)
        clock = pl.when(pl.col("meridiem").is_null()).then(clock).otherwise(twelve_hour_clock)
    times = {"time": "start"} | ({"month_first_time": "month_first_time"} if "month_first_time" in dates else {})
    rows = dates[codes.to_physical()].with_columns(parts["clock"])
    return rows.select(*((pl.col(date) + clock).cast(TIME_DTYPE).alias(name) for name, date in times.items()), *columns)


def _convert_to_row(date: ParsedDate | None) -> tuple[int | str | None, ...]:
    if date is None:
        return (None,) * len(_DATE_SCHEMA)
    return (
        _convert_to_microseconds(date.start),
        date.is_local,
        date.meridiem or None,
        date.order,
        _convert_to_microseconds(date.month_first_start) if date.month_first_start else None,
    )


def _convert_to_microseconds(instant: datetime) -> int:
    return int(instant.timestamp()) * SECOND


def _parse_numeric_times(texts: pl.DataFrame) -> pl.DataFrame:
    """Parse Unix times in seconds to nanoseconds, and spreadsheet day numbers. The magnitude determines the unit."""
    is_rounded = _TEXT.str.contains(r"^[0-9](?:[.,][0-9]{0,7})?[eE]")  # as a spreadsheet shows 1.79288E+09
    parsed = pl.when(~is_rounded).then(_TEXT.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False))
    numbers = texts.select(number=parsed)
    number = pl.col("number")
    from_days = ((number - SPREADSHEET_EPOCH_DAYS) * 86_400).round() * SECOND
    candidates = [number * SECOND, number * 1_000, number, number / 1_000, pl.when(number % 1 > 0).then(from_days)]
    time = pl.coalesce(pl.when(candidate.is_between(_MIN_TIME, _MAX_TIME)).then(candidate) for candidate in candidates)
    return numbers.select(time=time.round().cast(pl.Int64).cast(TIME_DTYPE), local=number < 10**6)


@lru_cache(maxsize=10_000)
def parse_date(text: str) -> ParsedDate | None:
    """Parse `text`, a timestamp with CLOCK_MARKER in place of its clock. Return None if it is invalid."""
    before, marker, after = _normalize_text(text).partition(CLOCK_MARKER)
    if not before:  # the clock comes first
        before = re.sub(r"^ ?[ap]m\b", "", after)
        after = after.removesuffix(before)
    suffix = _AFTER_CLOCK.fullmatch(after)
    if not marker or not suffix or not (suffix["sign"] or suffix["zone"] in (None, *_ZONE_HOURS)):
        return None
    offset = _parse_utc_offset(suffix)
    dates = {
        order: _parse_midnight(*date)
        for order, date in _list_date_candidates(before, suffix["year"] or suffix["last_year"]).items()
    }
    starts = {order: date - (offset or timedelta()) for order, date in dates.items() if date}
    if not starts:
        return None
    (order, start), *alternatives = starts.items()
    month_first_start = alternatives[0][1] if alternatives and alternatives[0][1] != start else None
    return ParsedDate(
        start, offset is None, suffix["meridiem"] or "", None if alternatives else order, month_first_start
    )


def _normalize_text(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text.strip(" []").casefold().replace("\ufffd", "?"))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def _parse_utc_offset(suffix: re.Match[str]) -> timedelta | None:
    if suffix["sign"]:
        return int(suffix["sign"] + "1") * timedelta(hours=int(suffix["hours"]), minutes=int(suffix["minutes"] or 0))
    return timedelta(hours=_ZONE_HOURS[suffix["zone"]]) if suffix["zone"] else None


def _list_date_candidates(date: str, trailing_year: str | None) -> dict[str | None, tuple[str, str, str]]:
    """Return the year, month and day of `date` by the order that they assume, which is None if it is unambiguous."""
    numbers = re.findall(r"[0-9]+", date) + ([trailing_year] if trailing_year else [])
    months = [month for word in re.findall(r"(?:[^\W\d_]|\?){3,}", date) if (month := _parse_month(word))]
    if len(numbers) == 2 and months:  # use the last month, since a weekday may resemble one
        day, year = reversed(numbers) if len(numbers[0]) == 4 else numbers
        return {None: (year, str(months[-1]), day)}
    if len(numbers) == 1 and len(numbers[0]) == 8:
        return {None: (numbers[0][:4], numbers[0][4:6], numbers[0][6:])}
    if len(numbers) != 3 or months:
        return {}
    first, second, third = numbers
    if len(first) == 4:
        return {None: (first, second, third)}
    if len(third) != 4 and "-" in date:  # 26-10-24 could have its year at either end
        return {}
    return {DAY_FIRST: (third, second, first), MONTH_FIRST: (third, first, second)}


def _parse_month(word: str) -> int | None:
    prefixes = (word[:length] for length in range(8, 2, -1))
    return next((_MONTH_BY_PREFIX[prefix] for prefix in prefixes if prefix in _MONTH_BY_PREFIX), None)


def _parse_midnight(year: str, month: str, day: str) -> datetime | None:
    try:
        date = datetime.strptime(f"{year}-{month}-{day}", "%y-%m-%d" if len(year) == 2 else "%Y-%m-%d")
    except ValueError:
        return None
    return date.replace(tzinfo=UTC) if date.year in VALID_YEARS else None
