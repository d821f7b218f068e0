"""Files as people really save them. Each has three points on a line of slope 2."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import assert_close, parse_fits

from fastperp._cli import summaries, text

ROWS = "1,12\n2,14\n3,16\n"
NAMED = "id,x,y\na,1,12\nb,2,14\nc,3,16\n"


def assert_expected_fit(result, skipped=0):
    [fit] = parse_fits(result)
    assert_close([fit["slope"], fit["n"], fit["skipped"]], [2, 3, skipped])
    return fit


@pytest.fixture(params=["one block", "many blocks"])
def blocks(request, monkeypatch):
    if request.param == "many blocks":
        monkeypatch.setattr(text, "BLOCK_SIZE", 40)
        monkeypatch.setattr(text, "MAX_LAYOUT_ROWS", 6)


@pytest.mark.parametrize(
    ("content", "options", "skipped"),
    [
        ('x,y,"Temp\n(C)"\r\n1,12,5\r\n2,14,5\r\n3,16,5\r\n', "", 0),
        ('"Run A" vs "Run B"\nx,y\r\n' + ROWS.replace("\n", "\r\n"), "", 0),
        ("x vs y\nx,y\n" + ROWS, "", 0),
        ("x,y\r" + ROWS.replace("\n", "\r"), "", 0),
        (NAMED + "Total,6,42\n", "", 1),
        (NAMED + "Mean,2,14\n,,\nSD,1,2\n", "", 3),
        (NAMED.replace("c,", "Subtotal,3,26\nc,") + "Total,6,42\n", "", 2),
        (NAMED + "Mean,2,14\nSD,1,2\nCV,50,14.3\n", "", 3),
        (NAMED + "Total,7,50\n", "--skip-footer 1", 1),
        (NAMED.replace("c,", "Total,"), "--skip-footer 0", 0),
        (
            ",x,,y\nx,shifted,y,ratio\n0,5,NA,NA\n1,6,12,0.5\n2,7,14,0.3\n3,8,16,0.2\n",
            "--header-row 2",
            1,
        ),
        ("x   y\n------\n1   12\n2   14\n3   16\n", "", 1),
        ("x,y\n1/K,ln(k)\n" + ROWS, "", 1),
        ("x,y\n0,0\n" + ROWS, "--skip-rows 1", 1),
        ("x,y,\n" + ROWS, "", 0),
        ("x,y\n1,12,\n2,14\n3,16,,\n", "", 0),
        ("gain,offset\n1.5,0.2\n\nx,y\n" + ROWS, "", 0),
        ('"x","y","T" (C)\n1,12,5\n2,14,5\n3,16,5\n', "", 0),
        ("x,y,z\n1,12,0\n2,14,0\n3,16,0\n\nSource: Agency, 2021\n", "", 1),
        ("x,y\n2020-01,0\n2020-02,62\n2020-03,120\n", "--time-unit D", 0),
        ("x,y\n4,***\n5,-999.0\n" + ROWS, "--na-value *** --na-value -999", 2),
        (NAMED.replace("b,", "SD,"), "", 0),
        ("x,y\n" + ROWS + "Sum,42\n\nSource: our lab\n", "", 2),
        ("# x,y\n" + ROWS, "", 0),
        ('x,y\n1,12\n# a "note\n2,14\n3,16\n', "", 1),
        (NAMED + "#b,2,99\n", "", 1),
        ("id,x,y\n#1,1,12\n#2,2,14\n#3,3,16\n", "", 0),
        ("x,y\n#N/A,1\n" + ROWS, "", 1),
        ("# made today\n#  x     y\n  1.0  12\n  2.0\t14 \n  3.0  1.6D+01\n", "", 0),
        ('id,x,y\n5" pipe,1,12\n"a,\nb",2,14\n "c,d", "3",16\n', "", 0),
        ("x;y\n1;998\n2;1.000\n3;1.002\n", "--decimal ,", 0),
        ('x,y\n1,998.0\n2,"1,000.0"\n3,"1,002.0"\n', "", 0),
        ("x;y\n−1;998\n0;1\u00a0000\n1;1 002\n", "", 0),
        ("x,y\n2024/01/30,1\n2024/01/31,3\n2024/02/01,5\n", "--time-unit D", 0),
        ("x,y\n12/1/2024,1\n13/1/2024,3\n14/1/2024 0:00,5\n", "--time-unit D", 0),
        ("x,y\n1/12/2024,1\n1/13/2024,3\n1/14/2024,5\n", "--time-unit D", 0),
        ("x;y\n01.02.2024;1\n02.02.2024;3\n03.02.2024;5\n", "--time-unit D", 0),
        ("x,y\n31 Jan 2024,1\n1 February 2024,3\n02-Feb-2024,5\n", "--time-unit D", 0),
        ("x,y\n(m),kg/m2\n" + ROWS, "", 1),
        (("5 € – net\nx,y\n" + ROWS).encode("cp1252"), "--encoding cp1252", 0),
        (("x,y\n" + ROWS).encode("utf-16-be"), "--encoding utf-16-be", 0),
    ],
)
def test_the_clean_file_s_result(run, blocks, content, options, skipped):
    assert_expected_fit(run(content, f"--method ols {options}"), skipped)


@pytest.mark.parametrize("content", [ROWS, "a title\n" + ROWS, "a,b\n" + ROWS, "1 12\n2 14\n3 16"])
def test_columns_by_number(run, content):
    assert_expected_fit(run(content, columns=("1", "2")))


def test_a_first_row_that_looks_like_the_columns_numbers(run):
    assert_expected_fit(run("1,2\n2,4\n3,6\n", columns=("1", "2")))
    assert_expected_fit(run("country,1990,2000\n" + NAMED[7:], columns=("1990", "2000")))


def test_rows_that_are_left_out_are_named(run):
    assert "1 row of comments or totals: data.csv, line 5" in run(NAMED + "Total,6,42\n")[2]


def test_a_key_called_total_is_a_group(run):
    content = "g,x,y\n" + "".join(f"Total,{row}\n" for row in ROWS.split())
    assert assert_expected_fit(run(content, "--by g"))["g"] == "Total"


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("x;y\n1;998\n2;1.000\n3;1.002\n", "", "line 3: '1.000' in column 'y' is ambiguous"),
        ("x;y\n1;998\n2;1,000\n3;1,002\n", "", "line 3: '1,000' in column 'y' is ambiguous"),
        ("A title\nx,y,µ\n1,2,3\n".encode("cp1252"), "", "not utf-8 text: pass --encoding"),
        ("x,y\n20240130,1\n20240131,3\n20240201,5\n", "--time-unit D", "needs dates like"),
        ("x,y\n2024-06-01 12:00:00 BST,1\n", "--time-unit D", "line 2: '2024-06-01 12:00:00 BST'"),
        ("x,y\n01/02/2024,1\n", "--time-unit D", "the form 2024-12-31"),
        ("x,y\n" + ROWS + "2020_1,5\n", "", "line 5: '2020_1'"),
        ('x,y,note\n1,12,"a\n2,14,b\n3,16,c\n', "", "line 2: a quote is not closed"),
        ("x,y\n1,12\n2,0\n3,16\n", "--sigma proportional --method rma", "line 3: column 'y' is 0"),
        ("# x y\n1 12 0.5\n2 14 0.9\n3 16 0.4\n", "", "line 1 has 2 names, but line 2 has 3"),
        (",x,,y\nx,shifted,y,ratio\n1,6,12,0.5\n2,7,14,0.3\n", "", "line 1 or line 2 could be"),
        (NAMED + "Total,7,50\n", "", "line 5 may be data or a summary"),
        (NAMED + ",6,42\n", "", "line 5 may be data or a summary"),
        (NAMED + "Mean,2,14\nN,3,3\nIQR,1,2\n", "", "line 7 may be data or a summary"),
        ("x,y\n" + ROWS, "-x y", "-x is given more than once"),
        ("x,y\n1,12\n-2,1\n3,16\n", "--sigma power --method ols", "line 3: column 'x'"),
        ("x,y\n" + ROWS, "--encoding klingon", "not the name of an encoding"),
        ("x,y\n" + "1" * 3_000_000, "", "longer than"),
    ],
    ids=range(18),
)
def test_a_message_names_the_cause(run, blocks, content, options, message):
    status, output, error = run(content, options)
    assert (status != 0, output, error.count("\n")) == (True, "", 1)
    assert message in error


def test_a_file_with_no_rows_among_others_is_named(run, tmp_path):
    (tmp_path / "none.csv").write_text("x,y\n")
    assert "none.csv has no complete rows" in run("x,y\n" + ROWS, "none.csv")[2]


def test_workbooks(run):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Data")
    for row in [["Results"], [], ["site", "x", "y\n(mg)"]]:
        sheet.append(row)
    for day in (1, 2, 3):
        sheet.append([7, datetime.datetime(2024, 1, day), 2 * day + 0.5])
    sheet.append(["Total", None, 13.5])
    book.save("a.xlsx")
    options = {"name": "a.xlsx", "columns": ("x", "y (mg)")}
    assert (
        assert_expected_fit(run(None, "--time-unit D --by site", **options), skipped=1)["site"]
        == "7"
    )
    book.copy_worksheet(sheet)
    book.save("a.xlsx")
    assert "name one with --sheet" in run(None, "--time-unit D", **options)[2]
    assert_expected_fit(run(None, "--time-unit D --sheet data", **options), skipped=1)


def test_parquet_names_durations_and_directories(run, tmp_path):
    frame = pd.DataFrame({"T": [9, 1, 5], "t": pd.to_timedelta([1, 2, 3], "s"), "y": [2, 4, 6]})
    frame.assign(g="new", h="k").to_parquet("table", partition_cols="h")
    (tmp_path / "table" / "_SUCCESS").touch()
    (tmp_path / "table").rename("g=old")
    fit = assert_expected_fit(run(None, "--time-unit s --by g --by h", "g=old", ("t", "y")))
    assert (fit["g"], fit["h"]) == ("new", "k")


def test_a_word_alone_drops_no_row(run):
    content = "fraction,x,y\nTotal,1,12\nDissolved,2,15\nTotal,3,16\nDissolved,4,17\nTotal,5,20\n"
    [fit] = parse_fits(run(content, "--method ols"))
    assert_close([fit["slope"], fit["n"]], [1.8, 5])


def test_a_quoted_key_is_one_group_in_every_block(run):
    content = "x, y, g\n" + "".join(f'{k}, {2 * k}, "5"" pipe"\n' for k in range(20_000))
    [fit] = parse_fits(run(content, "--by g"))
    assert (fit["g"], fit["n"]) == ('5" pipe', 20_000)


def test_typed_cells_ignore_the_decimal_mark(run):
    pd.DataFrame({"x": [1, 2, 3], "y": [1.125, 2.125, 3.125]}).to_excel("a.xlsx", index=False)
    assert_close(parse_fits(run(None, "--decimal ,", "a.xlsx"))[0]["slope"], 1)


def test_formulas_without_values_are_rejected(run):
    frame = pd.DataFrame({"x": [1, 2, 3], "y": ["=2*A2", "=2*A3", "=2*A4"]})
    frame.to_excel("a.xlsx", index=False, engine="xlsxwriter")
    assert "formula in B2 has no stored value" in run(None, name="a.xlsx")[2]


def test_parquet_int96_before_1677(run):
    years = np.array(["1600", "1650", "1750"], "M8[us]")
    table = pa.table({"x": years, "y": [0, 50, 150]})
    pq.write_table(table, "a.parquet.gz", use_deprecated_int96_timestamps=True, store_schema=False)
    assert_close(parse_fits(run(None, "--time-unit Y", "a.parquet.gz"))[0]["slope"], 1, 1e-4)


def test_parquet_nan_and_negative_zero_keys(run):
    pq.write_table(
        pa.table({"x": [1, 2, 3], "y": [2, 4, 9], "g": [0.0, -0.0, np.nan]}), "a.parquet"
    )
    [fit] = parse_fits(run(None, "--by g", "a.parquet"))
    assert (fit["g"], fit["slope"], fit["skipped"]) == ("0", 2, 1)


def test_a_delta_lake_directory_is_rejected(run, tmp_path):
    (tmp_path / "table" / "_delta_log").mkdir(parents=True)
    assert "_delta_log" in run(None, name="table")[2]


def test_csv_output_holds_no_formula(run):
    content = "x,y,g\n" + "".join(
        f"{k},{k},{key}\n" for key in ("a;=1+1;", "＝1+1") for k in (0, 1)
    )
    lines = run(content, "--by g --format csv")[1].splitlines()
    assert [line.partition(",")[0] for line in lines[1:]] == ['"a;=1+1;"', '"\'＝1+1"']


def test_subtotals_are_confirmed_beyond_the_retained_rows(run, monkeypatch):
    monkeypatch.setattr(summaries, "_MAX_RETAINED_ROWS", 4)
    section = NAMED.removeprefix("id,x,y\n") + "Subtotal,6,42\n"
    [fit] = parse_fits(run("id,x,y\n" + section * 2000 + "Total,12000,84000\n", "--method ols"))
    assert_close([fit["slope"], fit["n"], fit["skipped"]], [2, 6000, 2001])


@pytest.mark.parametrize("summary", ["sum,6,42", "Average,2,14", "Région total,6,42"])
def test_summary_rows_are_found_anywhere_in_a_large_file(run, monkeypatch, summary):
    monkeypatch.setattr(text, "BLOCK_SIZE", 1 << 18)
    filler = "".join(f"a,{k % 7},{10 + 2 * (k % 7)}\n" for k in range(100_000))
    [fit] = parse_fits(run(f"{NAMED}{summary}\n{filler}", "--method ols"))
    assert_close([fit["slope"], fit["n"], fit["skipped"]], [2, 100_003, 1])
