from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ldri_tf.config.data import Interval
from ldri_tf.config.reading import Reading
from ldri_tf.errors import InputError
from ldri_tf.export.raw_inputs import TensorOps
from ldri_tf.features.intervals import Intervals
from ldri_tf.io.tables import Table
from ldri_tf.io.times import times
from ldri_tf.legacy_keras import tf

MIDNIGHT = 1650816000  # 2022-04-25 in Shanghai.


def parse(cells, **reading):
    block = next(Table([pd.DataFrame({"t": cells})], Reading(**reading), ["t"]).blocks())
    seconds, fault = times(block, "t", "Asia/Shanghai")
    block.refuse(fault)
    return seconds.tolist()


@pytest.mark.parametrize(
    "cell",
    [
        *("2022-04-25", "2022-04-25 00:00:00", "2022-04-24T16:00:00Z", "2022-04-24T18:00:00+02:00", "20220425"),
        *("25-Apr-2022", "25.04.2022", "4/25/2022", "25/04/2022 00:00", "April 25, 2022", "2022/04/25"),
        *(20220425, MIDNIGHT, MIDNIGHT * 1000, str(MIDNIGHT * 1000), float(MIDNIGHT)),
        *(pd.Timestamp("2022-04-25"), pd.Timestamp("2022-04-24 16:00", tz="UTC")),
    ],
    ids=str,
)
def test_forms_of_one_moment(cell):
    assert parse([cell]) == [MIDNIGHT]


def test_day_and_month_order_is_settled_by_another_row_or_by_the_setting():
    with pytest.raises(InputError, match=r"03/04/2022.*time_format"):
        parse(["03/04/2022", "04/04/2022"])
    assert parse(["03/04/2022", "25/04/2022"])[0] == MIDNIGHT - 22 * 86400
    assert parse(["03/04/2022"], time_format="%m/%d/%Y") == [MIDNIGHT - 52 * 86400]


def test_gaps_are_missing_and_nonsense_is_refused():
    assert parse(["", "NULL"]) == [0, 0]
    with pytest.raises(InputError, match=r"row 2.*'soon' is not a time"):
        parse(["2022-04-25", "soon"])


def test_days_are_calendar_dates_and_the_last_interval_is_open():
    days = Intervals.create(Interval(unit="day", edges=[1, 3, 7]), "Asia/Shanghai")
    released = np.int64(MIDNIGHT - 60)
    seen = MIDNIGHT + np.array([-30, 0, 2 * 86400 - 1, 2 * 86400, 400 * 86400, -9 * 86400])
    assert days.bucketize(seen, released).tolist() == [0, 1, 1, 2, 3, 0]
    assert days.labels() == ["0", "1-2", "3-6", "7+"]
    assert days.bucketize(seen[:1], np.int64(0)).tolist() == [days.count]


@given(
    st.sampled_from(["UTC", "Europe/Berlin", "America/Sao_Paulo", "Australia/Lord_Howe"]),
    st.sampled_from(["hour", "day", "week"]),
    st.sampled_from([1711846800, 1729990800, 1541300400, 1728142200]),  # Moments at which one of their clocks changed.
    st.integers(-30 * 86400, 86400),
    st.integers(-90_000, 90_000),
)
def test_intervals_agree_with_the_calendar_in_numpy_and_in_tensorflow(zone, unit, change, before, after):
    released, seen = change + before, change + after
    first, last = (datetime.fromtimestamp(moment, ZoneInfo(zone)).date() for moment in (released, seen))
    age = {"hour": (seen - released) // 3600, "day": (last - first).days, "week": (last - first).days // 7}[unit]
    intervals = Intervals.create(Interval(unit=unit, count=20), zone)
    assert intervals.bucketize(np.array([seen]), np.array([released])) == np.clip(age, 0, 19)
    assert intervals.bucketize(*(tf.constant([t], tf.int64) for t in (seen, released)), TensorOps) == np.clip(
        age, 0, 19
    )
