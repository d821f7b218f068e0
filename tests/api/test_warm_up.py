"""After `warm_up`, nothing compiles, even from a cache that cannot be written to."""

from helpers import run_python

import fastperp

EVERY_CALL = """
    import builtins, logging, os, sys, tempfile

    def refuse(*arguments, **options):
        raise OSError(30, "Read-only file system")

    def read_only(file, mode="r", *arguments, real=open, **options):
        return refuse() if set(mode) & set("wax+") else real(file, mode, *arguments, **options)

    builtins.open, os.makedirs, os.replace, tempfile.TemporaryFile = read_only, *[refuse] * 3
    logging.basicConfig(level="INFO")  # compiling would write to stderr

    import numpy as np, fastperp
    from fastperp import Window, kernels

    x = np.random.default_rng(0).uniform(1, 9, (20, 15_000))
    y = 2 * x + x[::-1]
    by = np.arange(x.size) % 5000
    for dtype in [*np.typecodes["AllInteger"], *np.typecodes["Float"], ">f8", ">i2", "M8[s]"]:
        unit = "s" if dtype == "M8[s]" else None
        fastperp.fit(np.arange(1, 99).astype(dtype), y[0, :98], time_unit=unit)
    for fields in (None, ["slope"], ["slope_se", "p_value"]):
        for stack in (y, y.astype("f4"), np.ma.masked_less(y, 5)):
            for sigma in (None, x):
                fastperp.fit(x[:, 0], stack, axis=0, sigma=sigma, fields=fields, nan_policy="omit")
        for window in (50, 5000, Window(5.0, on=np.sort(x[0])), Window(halflife=9)):
            fastperp.fit(x[0], y[0], window=window, fields=fields)
    x, y = x.ravel(), y.ravel()
    fits = fastperp.fit(x, y, by=by / 2)
    fits.conf_int(), fits.p_value(slope=1), fits.band(x, by=by / 2), fits.swapped().chi2
    for size in (30, x.size):
        a, b = x[:size], y[:size]
        fastperp.fit(a, b, errors="jackknife").distances(a, b)
        fastperp.fit(a, b, errors="ar1", method="ols"), fastperp.fit(a, b, sigma="proportional")
        fastperp.fit_york(a, b, sigma_x=1, sigma_y=2, scatter=True, errors="jackknife")
        fastperp.fit_robust(a, b), fastperp.fit_theil_sen(a[:999], b[:999]).conf_int()
    fastperp.objective(x, y, 1, 0), fastperp.moments(x, y) + fastperp.moments(x, y)
    kernels.rma(kernels.decay(kernels.push(kernels.accumulate(x, y), 1, 2), 0.5))
    print("numba.np.linalg" in sys.modules)  # part of the compiler
"""


def test_no_call_compiles_afterwards():
    fastperp.warm_up()
    assert run_python(EVERY_CALL) == "False"


def test_a_terminal_gets_a_progress_bar(monkeypatch, capsys):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    fastperp.warm_up()
    assert "compiling" in capsys.readouterr().err
