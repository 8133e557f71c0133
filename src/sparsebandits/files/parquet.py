"""Parquet files, with the types that pandas writes and Polars does not know."""

import contextlib
import datetime as dt
import io
import json
import os
import re
import threading
from collections.abc import Iterator

import numpy as np
import polars as pl

from sparsebandits.core import limits
from sparsebandits.core.errors import InputError, quoted

_ANY_ZONE = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"
_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_WEEKDAYS = ["THU", "FRI", "SAT", "SUN", "MON", "TUE", "WED"]  # 1970 began on a Thursday
#: For each frequency of a pandas Period: a NumPy unit, how many make one period, and where period 0 begins.
_PERIODS = {
    **{f"Y-{month}": ("M", 12, place - 11) for place, month in enumerate(_MONTHS)},
    **{f"Q-{month}": ("M", 3, place - 11) for place, month in enumerate(_MONTHS)},
    **{f"W-{day}": ("D", 7, (place - 3) % 7 - 10) for place, day in enumerate(_WEEKDAYS)},
    **{unit: (unit, 1, 0) for unit in ("M", "D", "h", "s", "ms", "us", "ns")},
    "min": ("m", 1, 0),
}
_environment = threading.Lock()


def read_parquet(data: bytes) -> pl.DataFrame:
    """A Parquet file, measured before it is read."""
    try:
        with _any_zone():
            scan = pl.scan_parquet(io.BytesIO(data))
            limits.check_table(scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
            periods = _frequencies(pl.read_parquet_metadata(io.BytesIO(data)).get("pandas", "{}"))
            columns = map(_with_known_type, scan.collect().get_columns())
            return pl.DataFrame([_starts(c, periods[c.name]) if c.name in periods else c for c in columns])
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"The Parquet file is damaged ({str(error).splitlines()[0]}).") from None


@contextlib.contextmanager
def _any_zone() -> Iterator[None]:
    """Polars reads a zone such as +05:30 only while this variable is set."""
    with _environment:
        was_set = _ANY_ZONE in os.environ
        os.environ.setdefault(_ANY_ZONE, "1")
        try:
            yield
        finally:
            if not was_set:
                del os.environ[_ANY_ZONE]


def _with_known_type(column: pl.Series) -> pl.Series:
    """A time at a fixed offset as ISO text, and an extension type as what it stores."""
    kind = column.dtype
    if isinstance(kind, pl.Datetime) and re.fullmatch(r"[+-]\d\d:\d\d", zone := kind.time_zone or ""):
        local = column.to_physical().cast(pl.Datetime(kind.time_unit)) + dt.datetime.strptime(zone, "%z").utcoffset()
        return (local.cast(pl.Datetime("us")).dt.to_string("iso:strict") + zone).alias(column.name)
    return column.to_physical() if isinstance(kind, pl.BaseExtension) else column


def _frequencies(metadata: str) -> dict[str, str]:
    """The columns that pandas says hold periods, with their frequencies."""
    try:
        types = {column["field_name"]: column["numpy_type"] for column in json.loads(metadata)["columns"]}
        return {name: match[1] for name, kind in types.items() if (match := re.fullmatch(r"period\[\d*(.*)\]", kind))}
    except (ValueError, LookupError, TypeError):  # pandas did not write it
        return {}


def _starts(column: pl.Series, frequency: str) -> pl.Series:
    """When each period begins. The column numbers them from 1970."""
    if frequency not in _PERIODS:
        raise InputError(f"{quoted(column.name)} holds periods of {quoted(frequency)}. Save their start times instead.")
    unit, length, first = _PERIODS[frequency]
    starts = (column.fill_null(0).to_numpy() * length + first).astype(f"datetime64[{unit}]").astype("datetime64[us]")
    return pl.Series(column.name, np.where(column.is_null().to_numpy(), np.datetime64("NaT", "us"), starts))
