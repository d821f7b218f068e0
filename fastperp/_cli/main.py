"""The command's steps, and its one-line errors."""

import argparse
import contextlib
import gc
import io
import logging
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

from .. import Fit
from .._optional import import_optional
from .arguments import Job, parse_arguments
from .files import DECOMPRESSION_ERRORS, find_files, open_file
from .fitting import Fitter, join_batches
from .request import ReadRequest

_MAX_PANELS = 36


class _CompilingNotice(logging.Handler):
    """Reports once that kernels are being compiled."""

    def emit(self, record: logging.LogRecord) -> None:
        print("fastperp: compiling for this machine; later runs skip this", file=sys.stderr)
        logging.getLogger("fastperp").removeHandler(self)


@contextlib.contextmanager
def _show_progress() -> Iterator[Callable[[int], Any]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    logging.getLogger("fastperp").setLevel(logging.INFO)
    logging.getLogger("fastperp").addHandler(_CompilingNotice())
    tqdm = import_optional("tqdm", "cli").tqdm
    with tqdm(unit=" rows", unit_scale=True, delay=0.5, ncols=80, nrows=24, leave=False) as bar:
        yield bar.update


def _read_files(namespace: argparse.Namespace, job: Job, fitter: Fitter) -> None:
    from .reading import read_file

    options = {name: getattr(namespace, name) for name in ReadRequest._fields if name in namespace}
    request = ReadRequest(columns=job.columns, has_times=namespace.time_unit is not None, **options)
    names = find_files(namespace.files)
    with _show_progress() as advance:
        for name in names:
            used_before = fitter.counts.used
            with open_file(name) as file:
                for batch in read_file(file, request):
                    fitter.add(batch)
                    advance(len(batch.lines) + batch.incomplete_count)
            fitter.reduce_buffer()
            if len(names) > 1 and fitter.counts.used == used_before:
                print(f"fastperp: {name} has no complete rows", file=sys.stderr)


def _save_plot(fit: Fit[Any], fitter: Fitter, job: Job, path: str) -> None:
    values, keys = join_batches(fitter.sample.batches)
    values = values | job.constants
    error_bars: dict[str, Any] = {
        name: values.get(name) for name in ("sigma", "sigma_x", "sigma_y")
    }
    if fit.shape and len(fit) > _MAX_PANELS:
        print(f"fastperp: drawing the first {_MAX_PANELS} of {len(fit)} groups", file=sys.stderr)
        fit = fit[:_MAX_PANELS]
    axes: Any = fit.plot(values["x"], values["y"], by=keys, **error_bars)
    for ax in axes if fit.shape else [axes]:
        ax.set_xlabel(job.columns["x"], parse_math=False)
        ax.set_ylabel(job.columns["y"], parse_math=False)
    ax.figure.savefig(path, dpi=130)


def _run_job(namespace: argparse.Namespace, job: Job) -> None:
    import_optional("pyarrow", "cli")
    from .output import sort_groups, write_fit

    if namespace.plot:
        import_optional("matplotlib", "plot").use("agg")
    fitter = Fitter(job, is_plotted=bool(namespace.plot))
    _read_files(namespace, job, fitter)
    fit = sort_groups(fitter.fit())
    if namespace.plot:
        _save_plot(fit, fitter, job, namespace.plot)
    write_fit(fit, namespace.by, fitter.counts, namespace.at, namespace.format)
    sys.stdout.flush()


def main(argv: list[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    namespace, job = parse_arguments(argv)
    gc.freeze()  # numba's many objects need no collecting, which saves 0.1 s at exit
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run_job(namespace, job)
    except BrokenPipeError:  # the reader, such as head, has closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (ValueError, TypeError, OSError, ImportError, *DECOMPRESSION_ERRORS) as error:
        print("fastperp:", " ".join(str(error).splitlines()[:1]), file=sys.stderr)
        return 1
    return 0
