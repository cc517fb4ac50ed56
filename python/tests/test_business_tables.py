"""Parquet and Excel, and features with holes, dates and categories that are new."""

import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import qlambda
from support import ROOT, command, rows
from test_export import session

MACHINE = ROOT / "examples/machine.csv"
FEATURES = ["age", "region", "day"]
READERS = {"parquet": pd.read_parquet, "xlsx": pd.read_excel, "csv": pd.read_csv}


def offers(count=3000):
    """A call pays where the age is missing, and otherwise a letter does on weekends."""
    rng = np.random.default_rng(0)
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(200, size=count), unit="D")
    log = pd.DataFrame({"age": rng.integers(20, 70, count), "day": day}).astype({"age": "Int64"})
    log["region"] = pd.Categorical(rng.choice(["north", "=south", None], count))
    log.loc[rng.random(count) < 0.3, "age"] = pd.NA
    best = np.select([log.age.isna(), day.day_of_week >= 5], ["call", "letter"], "nothing")
    log["action"] = rng.choice(["call", "letter", "nothing"], count)
    log["reward"] = ((log.action == best) + rng.normal(size=count) / 4).round(4)
    return log, best


def save(frame, path):
    if path.endswith("xlsx"):
        with pd.ExcelWriter(path) as book:
            pd.DataFrame({"notes": ["see the next sheet"]}).to_excel(book, sheet_name="About")
            frame.to_excel(book, sheet_name="Log", startrow=2, startcol=1, index=False)
            for cell in (
                cell for row in book.sheets["Log"] for cell in row if cell.data_type == "f"
            ):
                cell.data_type = "s"
            book.sheets["Log"]["A1"] = "Offers of 2024"
    else:
        (frame.to_parquet if path.endswith("parquet") else frame.to_csv)(path, index=False)


def test_holes_and_weekdays_are_information_and_the_future_has_them_too():
    log, best = offers()
    policy = qlambda.fit(log, FEATURES, gamma=0)
    assert np.mean(policy.act(log) == best) > 0.98
    assert (
        np.mean(policy.act(log.assign(day=log.day + pd.Timedelta(weeks=60, hours=20))) == best)
        > 0.98
    )

    days = (log.day - pd.Timestamp("1970-01-01")).dt.days
    regions = log.region.map({name: at for at, name in enumerate(log.region.dropna().unique())})
    obs = np.column_stack([part.astype(float) for part in (log.age, regions, days)])
    values, _ = session(policy).run(None, {"obs": np.float32(obs)})
    np.testing.assert_allclose(values, policy.q_values(log), atol=2e-3)


def test_what_the_log_never_showed_takes_its_usual_values_with_a_warning():
    log = pd.DataFrame(
        {"size": [1, 2, 2] * 40, "kind": list("aab") * 40, "action": ["x", "y"] * 60}
    )
    log["reward"] = (log.action == "x") == (log.kind == "a")
    for approximator in ("table", "network"):
        policy = qlambda.fit(log, ["size", "kind"], gamma=0, approximator=approximator)
        with pytest.warns(RuntimeWarning, match="`size`: the log never showed a missing value"):
            assert (policy.q_values([None, "b"]) == policy.q_values([2, "b"])).all()
        with pytest.warns(RuntimeWarning, match="`kind`: the log never showed `c`"):
            values = policy.q_values([1, "c"])
        assert values.argmax() == 0
        exported, _ = session(policy).run(None, {"obs": np.float32([[1, -1]])})
        np.testing.assert_allclose(exported[0], values, atol=1e-5)


def test_each_format_gives_the_same_policy_and_predict_writes_each():
    log = offers(400)[0]
    expected = qlambda.fit(log, FEATURES, gamma=0, steps=50, out="run")
    values = expected.q_values(log)
    for kind, read in READERS.items():
        save(log, f"log.{kind}")
        policy = qlambda.fit(f"log.{kind}", FEATURES, gamma=0, steps=50)
        np.testing.assert_array_equal(policy.q_values(log), values)
        command(f"predict run log.{kind} --out actions.{kind}")
        written = read(f"actions.{kind}")
        assert written.action.tolist() == expected.act(log).tolist()
        np.testing.assert_allclose(written.value_call, values[:, expected.actions.index("call")])
        assert written.age.isna().tolist() == log.age.isna().tolist()
    cells = (cell for row in openpyxl.load_workbook("actions.xlsx").active for cell in row)
    assert {cell.data_type for cell in cells if cell.value == "=south"} == {"s"}


@pytest.mark.parametrize("kind", ["parquet", "xlsx"])
def test_a_model_is_read_and_its_solution_written(kind):
    save(pd.read_csv(MACHINE), f"model.{kind}")
    command(f"solve model.{kind} --gamma 0.9 --out values.{kind}")
    expected = qlambda.solve(MACHINE, 0.9).values
    np.testing.assert_allclose(READERS[kind](f"values.{kind}").value, expected)


@pytest.mark.parametrize("compression", ["none", "snappy", "gzip", "zstd", "lz4"])
def test_parquet_types_keep_their_values(compression):
    qlambda.fit({"x": [1], "action": [0], "reward": [1]}, ["x"], gamma=0, out="run")
    moment = datetime.datetime(1969, 7, 20, 20, 17, 40)
    columns = {
        "x": (pa.array([1, 1], pa.int8()), ["1", "1"]),
        "id": (pa.array([2**64 - 1, None], pa.uint64()), [str(2**64 - 1), ""]),
        "price": (pa.array([Decimal("-12.25"), None], pa.decimal128(20, 2)), ["-12.25", ""]),
        "share": (pa.array([0.1, None], pa.float32()), ["0.1", ""]),
        "flag": (pa.array([True, None]), ["1", ""]),
        "code": (pa.array(["007", None]).dictionary_encode(), ["007", ""]),
        "date": (pa.array([moment.date(), None]), ["1969-07-20", ""]),
    }
    for unit in ("ms", "us", "ns"):
        columns[unit] = pa.array([moment, None], pa.timestamp(unit)), [str(moment), ""]
    table = pa.table({name: array for name, (array, _) in columns.items()} | {"list": [[1], []]})
    pq.write_table(table, "states.parquet", compression=compression, row_group_size=1)
    command("predict run states.parquet --out actions.csv")
    for name, (_, texts) in columns.items():
        assert [row[name] for row in rows("actions.csv")] == texts


def test_bad_files_name_the_cause():
    log = offers(50)[0]
    for kind in ("parquet", "xlsx"):
        Path(f"text.{kind}").write_text("a,b\n1,2\n")
        with pytest.raises(ValueError, match=f"cannot read text.{kind} as"):
            qlambda.fit(f"text.{kind}", FEATURES, gamma=0)
    save(log.assign(reward=log.reward.astype(object).mask(log.index == 4, "much")), "log.xlsx")
    with pytest.raises(ValueError, match="sheet `Log`, line 8, column `reward`: `much`"):
        qlambda.fit("log.xlsx", FEATURES, gamma=0)
    days = log.day.astype(str).mask(log.index == 4, "2024-02-30")
    with pytest.raises(ValueError, match=r"row 4 .*`2024-02-30` is no date"):
        qlambda.fit(log.assign(day=days), FEATURES, gamma=0)
    for spelling in ("%d/%m/%Y", "%m/%d/%Y %H:%M", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"):
        with pytest.raises(ValueError, match=r"row 0 .* is no date that begins with the year"):
            qlambda.fit(log.assign(day=log.day.dt.strftime(spelling)), FEATURES, gamma=0)
    with pd.ExcelWriter("two.xlsx") as book:
        for name in ("May", "June"):
            log.to_excel(book, sheet_name=name)
    with pytest.raises(ValueError, match="both the sheets `May` and `June`"):
        qlambda.fit("two.xlsx", FEATURES, gamma=0)
