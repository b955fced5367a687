"""SpreadsheetBench: edit a workbook with Python, in a way that holds for other data too.

The agent's solution is its calls that changed a file. They are run again on each further case, within 120 s, and the
result is `output.xlsx`, or else `input.xlsx`. Numbers are compared to two decimals, dates by day and times by minute.
Formats and macros do not count. Code is taken to be deterministic, so a repeated episode may get cached outputs.

Whole columns, full-width signs and stray spaces in a task's range are read as meant, although the official grader fails
them. A range with no cells makes the task's episodes errors. Tasks whose gold file has formulas with no stored result
(575-25, 84-40, 208-20, 355-29, 191-40, 99-24) fail a right workbook, as they do officially, and are not flagged.

`-o image` names an image with python3, openpyxl and soffice. With uv, install with `--compile-bytecode`: the workspace
is read-only, so Python would compile pandas at each call.
"""

from envrig.envs.spreadsheetbench._env import SpreadsheetBench

__all__ = ["SpreadsheetBench"]
