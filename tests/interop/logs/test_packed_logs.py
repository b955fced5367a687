import bz2
import gzip
import json
import lzma
import zipfile

import pytest
from logged import endings, say, write

from envrig import InputError
from envrig.interop.logs import files, read_logs

ROW = {"task": "t", "success": True, "messages": [say("user", "Hi."), say("assistant", "Hello.")]}
PACKERS = {"gz": gzip.compress, "xz": lzma.compress, "bz2": bz2.compress, "zst": files.zstd.compress}
METHODS = {"deflate": zipfile.ZIP_DEFLATED, "zstandard": 93}


def write_eval(path, method, answer="Hello."):
    writer = zipfile
    if method == 93 and not hasattr(zipfile, "ZIP_ZSTANDARD"):
        from backports.zstd import zipfile as writer
    sample = {"id": "t", "epoch": 1, "messages": [say("assistant", answer)], "scores": {"match": {"value": "C"}}}
    with writer.ZipFile(path, "w", method) as archive:
        archive.writestr("_journal/start.json", json.dumps({"eval": {"task": "greet"}}))
        archive.writestr("samples/t_epoch_1.json", json.dumps(sample))
    return path


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_compressed_log_reads_as_the_plain_one_and_is_not_read_twice(tmp_path, suffix):
    (tmp_path / f"log.jsonl.{suffix}").write_bytes(PACKERS[suffix](f"\ufeff{json.dumps(ROW)}\r\n".encode()))
    packed = list(read_logs(tmp_path).episodes.values())
    write(tmp_path / "log.jsonl", ROW)
    assert read_logs(tmp_path).episodes == {"log.jsonl:1": packed[0]}


@pytest.mark.parametrize("method", METHODS)
def test_an_inspect_archive_is_read(tmp_path, method):
    assert endings(read_logs(write_eval(tmp_path / "a.eval", METHODS[method]))) == [("t", "agent_stopped", True)]


@pytest.mark.parametrize("kind", [*PACKERS, *METHODS])
def test_the_size_limit_counts_unpacked_bytes_over_all_files(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(files, "MAX_BYTES", 50_000)
    for name in "ab":
        if kind in METHODS:
            last = write_eval(tmp_path / f"{name}.eval", METHODS[kind], "x" * 30_000)
        else:
            last = tmp_path / f"{name}.json.{kind}"
            last.write_bytes(PACKERS[kind](json.dumps(ROW).encode() + b" " * 30_000))
    assert len(read_logs(last).episodes) == 1
    with pytest.raises(InputError, match=f"{last.name}: unpacked, the logs pass 50,000 bytes"):
        read_logs(tmp_path)


@pytest.mark.parametrize("suffix", [*PACKERS, "eval"])
@pytest.mark.parametrize("cut_short", [True, False])
def test_a_damaged_file_is_named(tmp_path, suffix, cut_short):
    path = tmp_path / f"log.{suffix}"
    whole = PACKERS[suffix](json.dumps(ROW).encode()) if suffix in PACKERS else write_eval(path, 8).read_bytes()
    path.write_bytes(whole[:-20] if cut_short else json.dumps(ROW).encode())
    with pytest.raises(InputError, match=f"log.{suffix}: cannot be unpacked"):
        read_logs(path)
