"""The command: its results, the files that it reads, and its messages."""

import bz2
import csv
import gzip
import io
import logging
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import S, X, Y, assert_close, make_points, parse_fits

import fastperp
from fastperp._cli import fitting, parquet

CLEAN = "x,y\n0.5,0\n0,1.5\n1,2.25\n1,3.5\n2.5,4\n"


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("\ufeff" + CLEAN, ""),
        (CLEAN.replace("\n", "\r\n"), ""),
        (CLEAN.replace("\n", "\r\n", 3), ""),
        (CLEAN.replace(",", ";").replace(".", ","), ""),
        (CLEAN.replace(",", ";"), ""),
        (CLEAN.replace(",", "\t"), ""),
        (CLEAN.replace(",", "\t").replace(".", ","), ""),
        (CLEAN.replace(",", " , "), ""),
        ("Results, by day; 2026\n\n" + CLEAN, ""),
        ('"Two\nlines"\n' + CLEAN, ""),
        (CLEAN.replace("\n", "\n\n"), ""),
        (CLEAN.replace("\n1,2", "\n  \n1,2"), ""),
        (CLEAN.replace("x,y", '" X ",Y'), ""),
        (CLEAN.rstrip(), ""),
        (CLEAN.encode("utf-16"), "--encoding utf-16"),
        (("é\n" + CLEAN).encode("latin-1"), "--encoding latin-1"),
    ],
)
def test_files_as_people_save_them(run, content, options):
    [fit] = parse_fits(run(content, options))
    assert_close([fit["slope"], fit["n"], fit["skipped"]], [2, 5, 0])


@pytest.mark.parametrize(
    ("name", "pack"),
    [("a.csv.gz", gzip.compress), ("a.csv.bz2", bz2.compress), ("it's [1].csv", bytes)],
)
def test_compression_and_odd_names(run, name, pack):
    assert_close(parse_fits(run(pack(CLEAN.encode()), name=name))[0]["slope"], 2)


def test_empty_cells_are_skipped_and_counted(run):
    content = CLEAN + "NA,1\n7,\n, \nnan,2\n"
    [fit] = parse_fits(run(content))
    assert_close([fit["slope"], fit["n"], fit["skipped"]], [2, 5, 4])
    assert "Skipped 4 rows" in run(content, "--format table")[1]


@pytest.mark.parametrize(("delimiter", "mark"), [(",", "."), (";", ",")])
def test_fractions_long_after_whole_numbers(run, delimiter, mark):
    x = np.arange(300_000.0)
    y = np.append(x[:-1] % 7, 1e6 + 0.5)
    rows = [f"{a:.0f}{delimiter}{b:.0f}" for a, b in zip(x[:-1], y[:-1], strict=True)]
    content = "\n".join([f"x{delimiter}y", *rows, f"299999{delimiter}1000000{mark}5"])
    assert_close(parse_fits(run(content))[0]["slope"], fastperp.fit(x, y).slope)


def test_text_long_after_plain_numbers(run):
    x, y, _ = make_points(2, 700_000)
    rows = [f"{a!r},{b!r}" for a, b in zip(x.tolist(), y.tolist(), strict=True)]
    [fit] = parse_fits(run("\n".join(["x,y", *rows[:-1], "NA,1", "  ", rows[-1]])))
    assert_close([fit["slope"], fit["n"], fit["skipped"]], [fastperp.fit(x, y).slope, x.size, 1])
    assert "line 302: 'oops' in column 'y'" in run("\n".join(["x,y", *rows[:300], "1,oops"]))[2]


def test_long_integers_and_dates(run):
    rows = "".join(f"{17 * 10**17 + int(x)},{y}\n" for x, y in zip(X, Y, strict=True))
    assert_close(parse_fits(run("x,y\n" + rows))[0]["slope"], 2)
    dates = "x,y\n2026-03-28,1\n2026-03-29 01:00+01:00,3\n2026-03-30T00:00:00Z,5\n"
    assert_close(parse_fits(run(dates, "--time-unit D"))[0]["slope"], 2)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--sigma s", lambda: fastperp.fit(X, Y, sigma=S)),
        (
            "--weights s --method ols --through-origin",
            lambda: fastperp.fit(X, Y, weights=S, method="ols", through_origin=True),
        ),
        (
            "--method deming --variance-ratio 4 --errors jackknife",
            lambda: fastperp.fit(X, Y, method="deming", variance_ratio=4, errors="jackknife"),
        ),
        (
            "--sigma-x s --sigma-y 1 --rho 0.2 --absolute-sigma",
            lambda: fastperp.fit_york(X, Y, sigma_x=S, sigma_y=1, rho=0.2, absolute_sigma=True),
        ),
        ("--robust --method ols", lambda: fastperp.fit_robust(X, Y, method="ols")),
        (
            "--sigma-x 1 --sigma-y 1 --scatter",
            lambda: fastperp.fit_york(X, Y, sigma_x=1, sigma_y=1, scatter=True),
        ),
        ("--robust --loss huber", lambda: fastperp.fit_robust(X, Y, loss="huber")),
    ],
)
@pytest.mark.parametrize("by", ["", " --by g"])
def test_the_library_s_results(run, options, expected, by):
    [fit] = parse_fits(run(pd.DataFrame({"x": X, "y": Y, "s": S, "g": "a"}).to_csv(), options + by))
    for name in ("slope", "intercept", "slope_se", "intercept_se", "chi2", "r", "n"):
        assert_close(fit[name], getattr(expected(), name), 1e-9)


def test_parquet_files_by_glob_with_groups_across_batches(run, monkeypatch):
    monkeypatch.setattr(parquet, "BLOCK_ROWS", 100)
    x, y, _ = make_points(1, 3000)
    frame = pd.DataFrame({"x": x, 'the "y"': y, "g": np.arange(3000) % 12, "h": "k"})
    frame.loc[5, "x"] = None
    frame[:1000].to_parquet("a.parquet")
    frame[1000:].iloc[:, ::-1].to_parquet("b.parquet")
    expected = fastperp.fit_groups(frame.x, y, frame.g, nan_policy="omit")
    actual = parse_fits(run(None, "--by G", "*.parquet", ("x", 'The "y"')))
    assert [(fit["G"], fit["skipped"]) for fit in actual] == [(str(k), 1) for k in range(12)]
    assert_close([fit["slope"] for fit in actual], expected.slope)
    assert len(parse_fits(run(None, "--by g --by h", "*.parquet", ("x", 'the "y"')))) == 12


def test_keys_are_trimmed_and_normalised(run):
    [fit] = parse_fits(run("x,y,g\n0,1,\u00e9\n1,3, e\u0301 \n2,9, \n", "--by g"))
    assert (fit["g"], fit["slope"], fit["skipped"]) == ("\u00e9", 2, 1)


def test_keys_stay_text(run):
    labels = ["007", "=1+1", "NA", "x'); DROP TABLE t; --"]
    content = "x,y,n\n" + "".join(
        f"{x},{y},{label}\n" for label in labels for x, y in [(3, 1), (3, 2)]
    )
    actual = parse_fits(run(content, "--by n"))
    assert [(f["n_"], f["slope"], f["status"]) for f in actual] == [
        (k, None, "VERTICAL") for k in labels
    ]
    rows = list(csv.reader(io.StringIO(run(content, "--by n --format csv")[1])))
    assert [row[0] for row in rows] == ["n_", "007", "'=1+1", *labels[2:]]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("x,y\n1,2\n2,3\n" + "3,4,5\n" * 50, "", "line 4: the row has more fields"),
        (CLEAN + " \n7\n", "", "line 8: the row has fewer fields"),
        (CLEAN + "\n7,oops\n", "", "line 8: 'oops' in column 'y' is not a number"),
        (CLEAN + "7,inf\n", "", "line 7: column 'y' is inf"),
        (CLEAN + '7,"1\n8,2\n', "", "a quote is not closed"),
        (CLEAN + "2026-01-01,1\n", "", "--time-unit"),
        ("x;y\n1,5;2\n1.000;3\n", "", "line 3: '1.000' in column 'x'"),
        ("x;y\n" + "1,5;2\n" * 300 + "1.000;3\n", "", "line 302: '1.000' in column 'x'"),
        ("x;y\n" + "1.5;2\n" * 300 + "1,000;3\n", "", "line 302: '1,000' in column 'x'"),
        ("x\ty\n1,500\t2\n2,500\t3\n", "", "ambiguous, as it may have thousands"),
        (
            "x,y,s\n1,,0\n1,2,1\n2,3,0\n",
            "--sigma s",
            "line 4: column 's' is 0: sigma must be positive",
        ),
        ("x,y,s\n1,2,1\n2,3,-1\n", "--sigma-x s --sigma-y 1", "line 3: column 's' is -1"),
        (CLEAN, "--sigma 0", "--sigma is 0"),
        (CLEAN, "--sigma err", "no column 'err'; the columns are 'x', 'y'"),
        ("1,2\n" + CLEAN, "", "line 1 looks like data"),
        ("x,x,y\n1,2,3\n", "", "more than one column"),
        (CLEAN.encode("utf-16"), "", "pass --encoding"),
        (b"PAR1 and no more", "", "data.csv: "),
        ("", "", "is empty"),
        ("x,y\n", "", "no complete rows"),
        ("x,y\n1,1\n1,1\n", "", "identical"),
        (None, "", "no such file"),
        (CLEAN, "data.csv", "named twice"),
        (CLEAN, "--robust --errors ar1", "--errors cannot be combined with --robust"),
        (CLEAN, "--sigma-x 1", "needs both"),
        (CLEAN, "--plot no/such/folder.png", "No such file"),
    ],
)
def test_errors_get_one_line(run, content, options, message):
    status, output, error = run(content, options)
    assert (status != 0, output, error.count("\n")) == (True, "", 1)
    assert message in error


def test_a_plot_of_a_long_stream_keeps_a_sample(run, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "MAX_PLOTTED_ROWS", 500)
    x, y, s = make_points(2, 3000)
    content = pd.DataFrame({"x": x, "y": y, "s": s, "g": s.round()}).to_csv()
    assert (
        sum(fit["n"] for fit in parse_fits(run(content, "--sigma s --by g --plot fit.png"))) == 3000
    )
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


def test_standard_input_and_the_module_form():
    command = [sys.executable, "-m", "fastperp"]
    done = subprocess.run(
        [*command, "-x", "x", "-y", "y"], input=CLEAN, text=True, capture_output=True, check=True
    )
    assert "Perpendicular fit, n = 5" in done.stdout
    assert fastperp.__version__ in subprocess.check_output([*command, "--version"], text=True)


@pytest.mark.parametrize(
    ("options", "function", "keywords"),
    [
        ("--sigma proportional", fastperp.fit, {"sigma": "proportional"}),
        ("--sigma power --method ols", fastperp.fit, {"sigma": "power", "method": "ols"}),
        ("--method ols --errors ar1", fastperp.fit, {"method": "ols", "errors": "ar1"}),
        ("--method theil-sen", fastperp.fit_theil_sen, {}),
        ("--method passing-bablok", fastperp.fit_passing_bablok, {}),
    ],
)
def test_intervals_tests_and_levels(run, options, function, keywords):
    x = np.arange(1.0, 41)
    y = x * np.random.default_rng(0).normal(2, 0.2, 40)
    content = pd.DataFrame({"x": x, "y": y, "g": "a"}).to_csv()
    line = function(x, y, **keywords)
    [fit] = parse_fits(run(content, f"{options} --by g --at 7.5"))
    assert_close([fit["slope_low"], fit["slope_high"]], line.conf_int().slope, 1e-9)
    assert_close([fit["p_value"], fit["at_7.5"]], [line.p_value(), line.predict(7.5)], 1e-7)
    if function is fastperp.fit:
        assert_close([fit["at_7.5_low"], fit["at_7.5_high"]], line.band(7.5), 1e-9)
    assert (
        f"At x = 7.5: {line.predict(7.5):.6g}"
        in run(content, f"{options} --at 7.5 --format table")[1]
    )
    assert "slope_low" in run(content, f"{options} --by g --format table")[1]


def test_it_says_on_a_terminal_that_it_is_compiling(run, monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    errors = run(CLEAN)[2]
    for _ in range(2):
        logging.getLogger("fastperp").info("compiling a kernel")
    assert (errors + capsys.readouterr().err).count("compiling") == 1


def test_integer_keys_in_a_process_of_its_own(tmp_path):
    pd.DataFrame({"x": [0, 1], "y": [0, 2], "g": 7}).to_parquet(tmp_path / "a.parquet")
    options = ["-x", "x", "-y", "y", "--by", "g", "--format", "csv"]
    command = [sys.executable, "-m", "fastperp", tmp_path / "a.parquet", *options]
    assert subprocess.check_output(command, text=True).splitlines()[1].startswith('"7",2,')
