"""Columns of text as numbers, dates and truth values."""

from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cbir_tasks.errors import CbirError
from cbir_tasks.files.values import merged, refuse_doubtful_points


def read(texts, earlier=None):
    """The column after the texts are attached, behind the rows that had earlier values."""
    lines = np.arange(len(texts))
    if earlier is not None:
        lines = np.concatenate([np.full(len(earlier), -1), lines])
        earlier = pa.chunked_array([[*earlier, *[None] * len(texts)]])
    return merged(earlier, pa.chunked_array([texts], pa.string()), lines, "x").to_pylist()


MOMENTS = st.lists(st.datetimes(datetime(1850, 1, 1), datetime(2200, 1, 1)), max_size=5)
DAYS = ["%Y-%m-%d", "%Y:%m:%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y"]
DAYS += ["%d %b %Y", "%d-%b-%Y", "%B %d, %Y", "%a, %d %b %Y", "%A, %B %d, %Y", "%d%b%Y", "%Y-%b-%d"]
TIMES = [" %H:%M:%S", "T%H:%M:%S.%f", ", %H:%M", " %I:%M:%S %p", " at %I:%M%p"]


@given(MOMENTS, st.sampled_from(DAYS), st.integers(-12 * 4, 14 * 4))
def test_dates_are_read_as_strptime_reads_them(moments, day, quarters):
    moments = [datetime(2020, 1, 31, 0, 5, 6), *moments]
    assert read([m.strftime(day) for m in moments]) == [m.date() for m in moments]
    zone = timezone(timedelta(minutes=15 * quarters))
    for layout in (day + time for time in [*TIMES, " %H:%M:%S %z"]):
        texts = [moment.replace(tzinfo=zone).strftime(layout) for moment in moments]
        assert read(texts) == [datetime.strptime(text, layout) for text in texts]


@given(
    st.lists(st.integers(-(10**13), 10**13), max_size=5), st.sampled_from([",.", ".,", " ,", "'."])
)
def test_numbers_are_read_in_any_notation(cents, marks):
    values = [count / 100 for count in [110, *cents]]
    assert read([f"{v:,.2f}".translate(str.maketrans(",.", marks)) for v in values]) == values


@given(st.lists(st.floats(-1e14, 1e14), min_size=1, max_size=5))
def test_floats_as_programs_write_them_stay_numbers(values):
    for layout in ("{!r}", "{:.18e}", "{:.3f}", "{:g}"):
        texts = [layout.format(value) for value in values]
        assert read(texts) == list(map(float, texts))


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1/31/2020", "2/3/2020"], [date(2020, 1, 31), date(2020, 2, 3)]),
        (["31. 1. 2020", "2020-02-03"], [date(2020, 1, 31), date(2020, 2, 3)]),
        (["01/01/2020", "Sept. 3rd, 2020"], [date(2020, 1, 1), date(2020, 9, 3)]),
        (["31.01.2020", "1.2.2020 9:05"], [datetime(2020, 1, 31), datetime(2020, 2, 1, 9, 5)]),
        (["1/31/2020 9:05\u202fPM"], [datetime(2020, 1, 31, 21, 5)]),
        (["2020-01-31 09:05:00.000000001Z"], [datetime(2020, 1, 31, 9, 5, tzinfo=UTC)]),
        (["2016:06:23 16:32:50", "0000:00:00 00:00:00"], [datetime(2016, 6, 23, 16, 32, 50), None]),
        (["2020-01-31", "NaT", "NA"], [date(2020, 1, 31), None, None]),
        (["1", "NA", "N/A", "null", "NaN", "#N/A", "#DIV/0!", "-", None], [1, *[None] * 8]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["1,5", "1,234"], [1.5, 1.234]),
        (["1,234", "1,000,000", "12,34,567"], [1234, 1000000, 1234567]),
        (["1.234", "1.000.000"], [1234, 1000000]),
        (["1.234", "7"], [1.234, 7]),
        (["1.10", "2.25", "3"], [1.1, 2.25, 3]),
        (["\u22120.7", "+0.3", "inf"], [-0.7, 0.3, np.inf]),
        (["$1,200.50", "-$3.00"], [1200.5, -3]),
        (["1,10\u00a0€", "2,00 €"], [1.1, 2]),
        (["NA", "DE", "#N/A", "None"], ["NA", "DE", None, "None"]),
    ],
)
def test_usual_spellings(texts, values):
    assert read(texts) == values


@pytest.mark.parametrize(
    "texts",
    [
        *(["1.1", "1.10"], ["1.9", "1.10"], ["1,9", "1,10"], ["12e3"], ["12e3", "12000"]),
        *(["007", "7"], ["1234567890123456789012"], ["+4930123456"], ["1.2.10"], ["NA"]),
        *(["$1", "€2"], ["1.5", "2,5"], ["30.02.2020"], ["31.01.20"], ["01/02/2020", "soon"]),
        *(["2020-01-31 10:00Z", "2020-01-31 10:00"], ["2020-01-31 25:00"], ["Marketing 5, 2020"]),
    ],
)
def test_codes_and_doubtful_values_stay_as_they_are_written(texts):
    assert read(texts) == texts


@pytest.mark.parametrize(
    ("texts", "earlier", "message"),
    [
        (
            ["01/02/2020", "03/04/2020"],
            None,
            "column x, '01/02/2020' is ambiguous.*day or the month",
        ),
        (["31.01.2020", "02/03/2020"], None, "'02/03/2020' is ambiguous"),
        (["31/01/2020", "01/31/2020"], None, "'31/01/2020' has the day first and '01/31/2020' the"),
        (["01.02.2020"], [date(2020, 1, 31)], "is ambiguous"),
        (["7", "1,234"], None, "comma in '1,234' may mark decimals or thousands"),
        (["about 5"], [1], "'about 5' is not a plain number.*--drop x"),
        (["12e3"], [12000], "'12e3' looks like a code"),
        (["1.1", "1.10"], [2.5], "'1.10' looks like a code"),
    ],
)
def test_what_has_two_readings_is_refused(texts, earlier, message):
    with pytest.raises(CbirError, match=message):
        read(texts, earlier)


@pytest.mark.parametrize(
    ("earlier", "texts", "values"),
    [
        (["DE"], ["NA"], ["DE", "NA"]),
        (["007"], ["1.10"], ["007", "1.10"]),
        ([1], ["NA"], [1, None]),
        ([1], ["2,5"], [1, 2.5]),
        ([2.25], ["1.10", "3.5"], [2.25, 1.1, 3.5]),
        ([date(2020, 1, 2)], [None], [date(2020, 1, 2), None]),
        ([date(2020, 1, 2)], ["31.1.2020 9:00"], [datetime(2020, 1, 2), datetime(2020, 1, 31, 9)]),
    ],
)
def test_a_later_table_is_read_as_the_column_is(earlier, texts, values):
    assert read(texts, earlier) == values


def test_beside_decimal_commas_a_point_may_mark_thousands():
    refuse_doubtful_points(pa.table({"note": ["a,1"], "count": ["1.234"]}))
    refuse_doubtful_points(pa.table({"price": ["1,5"], "count": ["1.234.000"], "n": ["1.5"]}))
    with pytest.raises(CbirError, match=r"column count, the point in '1\.234'"):
        refuse_doubtful_points(pa.table({"price": ["1,5", "NA"], "count": ["7", "1.234"]}))
