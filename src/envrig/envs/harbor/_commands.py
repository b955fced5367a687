"""Wraps an agent's command in a script that limits its time and output inside the container.

Harbor's backends differ: some give a command a terminal, some mix their own messages into its output, and a time-out
ends only the client. So the script reports the exit code and the output itself, in base64 between two marks.
"""

import base64
import re
import secrets

from envrig.core.errors import EpisodeError
from envrig.sandbox.workspace import Limits, Result

MAX_COMMAND_BYTES = 90_000
"""In base64 this fits in one argument of a program, which Linux limits to 128 kB."""
_OUTPUT_BYTES = Limits().output
# The output goes to a file, since a server left in the background would hold a pipe open. /dev/shm is small, which
# ends a command that prints without end. The command is encoded, so that `pkill -f` does not match this script.
_SCRIPT = """exec 2>/dev/null; trap : HUP INT TERM
file=$(mktemp -p /dev/shm || mktemp) && exec 3>"$file" 4<"$file" 5<"$file" && rm "$file" || exit
base64 -d <<<'{command}' | timeout -s KILL {seconds} bash -c 'eval "$(cat)"' >&3 2>&3 3>&- 4<&- 5<&-
code=$? seconds=$SECONDS size=$(wc -c <&5)
rest=$((size > {limit} ? {half} : size > {half} ? size - {half} : 0))
echo {mark} $code $seconds $size
{{ head -c {half} <&4; tail -c $rest <&4; }} | base64 && echo {mark}"""


class WrappedCommand:
    def __init__(self, command: str, seconds: int) -> None:
        self._mark, self._seconds = secrets.token_hex(16), seconds
        encoded = base64.b64encode(command.replace("\0", "").encode(errors="replace")).decode()
        sizes = {"limit": _OUTPUT_BYTES, "half": _OUTPUT_BYTES // 2}
        self.script = _SCRIPT.format(command=encoded, seconds=seconds, mark=self._mark, **sizes)

    def result(self, printed: str) -> Result:
        """Read what the script printed. Without its marks, the container or the engine has failed."""
        found = re.search(rf"{self._mark} (\d+) (\d+) (\d+)\s([\sA-Za-z0-9+/=]*){self._mark}", printed)
        if found is None:
            said = " ".join(printed[-300:].split()) or "nothing"
            raise EpisodeError(f"The container has ended, or lacks bash or coreutils. The engine said: {said}")
        code, seconds, size = map(int, found.groups()[:3])
        output, half, left_out = base64.b64decode(found[4]), _OUTPUT_BYTES // 2, max(size - _OUTPUT_BYTES, 0)
        gap = f"\n[{left_out} bytes left out]\n".encode() if left_out else b""
        text = (output[:half] + gap + output[half:]).decode(errors="replace")
        return Result(text, code, "time" if code and seconds >= self._seconds else None, bool(left_out))
