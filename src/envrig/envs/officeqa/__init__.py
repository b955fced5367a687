"""OfficeQA: questions over the US Treasury Bulletins.

The documents are the `.txt` and `.md` files under `docs`, and a question that cites a missing one is an error. `grep`
takes RE2 patterns and shows 50 lines, and `read` shows at most 12,000 characters. The CSV may also have `source_files`
and `difficulty`. An answer that a spreadsheet program has changed, such as `1.23E+11`, is refused.

The secret is the answer as published, and its value with and without thousands commas. Other spellings are not
detected, and the designer does see what the agent read, which may hold the figure.

An answer is one line of at most 250 characters, or the last `<FINAL_ANSWER>` tag, with as many numbers as the truth:

| Truth | Right | Wrong |
|---|---|---|
| `2,580` | `$2580.00`, `In 1950 it was 2580` | `2580 or 2581`, `2.58e3` |
| `71 million` | `71`, `71M` | `71 billion`, `71000000` |
| `4.5%` | `4.5`, `4.50 percent` | `0.045` |
| `-6.2` | `(6.2)`, `-$6.2` | `6.2` |
| `June 1968` | `jun 1968` | `1968`, `July 1968` |
| `[3, 40]` | `3,40` | `[40, 3]` |
| `Customs duties` | `customs duties` | `The customs duties`, `Customs duties.` |
"""

from envrig.envs.officeqa._env import OfficeQA
from envrig.envs.officeqa._scorer import is_correct

__all__ = ["OfficeQA", "is_correct"]
