"""All that is timed, under the headings of docs/performance.md."""

import batches
import core
import defaults
import pipelines
import processes

IN_PROCESS = {
    "One line": core.SINGLE,
    "Other estimators": core.ESTIMATORS + batches.ESTIMATORS,
    "Trend maps and rows": batches.TREND_MAPS + core.ROWS,
    "Groups": core.GROUPS + batches.LABELS,
    "Windows": batches.WINDOWS + core.WINDOWS,
    "Default options and imperfect data": defaults.JOBS,
    "Pipelines": pipelines.JOBS,
    "Small calls": batches.SMALL,
    "Kinds of input": core.KINDS_OF_INPUT,
}
SECTIONS = IN_PROCESS | {"Whole processes": processes.JOBS}
