"""One reader for each log format."""

from envrig.interop.logs.formats import (
    atif,
    chat,
    envharness,
    inspect,
    langfuse,
    mini_swe_agent,
    openhands,
    opentelemetry,
    responses,
    swe_agent,
    swe_bench,
    tau2,
    tau_bench,
    transcript,
    verifiers,
)
from envrig.interop.logs.reader import FragmentReader, Reader

READERS: tuple[Reader, ...] = (
    *(atif, envharness, tau_bench, tau2, inspect, swe_agent, mini_swe_agent, openhands, swe_bench),
    *(verifiers, chat, transcript, responses, opentelemetry, langfuse),
)
"""The first that recognizes an entry reads it. Those before `chat` have entries that it would take too."""

FRAGMENTS: dict[str, FragmentReader] = {"spans": opentelemetry, "observations": langfuse, "history": openhands}
"""A file's fragments are joined into one entry, as a list under this key."""
