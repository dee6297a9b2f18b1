"""Parquet and Arrow files are written by pyarrow and polars, and so not by the library that reads them."""

import gzip
import io
import os
import random
import subprocess
import sys
import threading
from datetime import date
from pathlib import Path

import polars
import pyarrow
import pyarrow.feather
import pyarrow.parquet
import pytest
from arro3.io import read_ipc_stream

from tokstat import TokstatError
from tokstat.corpus import open_corpus, read_records
from tokstat.corpus.file import File
from tokstat.corpus.formats.arrow import plain_errors
from tokstat.corpus.formats.parquet import parquet_records, row_group_shares

RECORDS = [
    {
        "id": number,
        "translation": {"en": f"Sentence {number}.", "uk": f"Речення {number}."},
        "messages": [{"role": "user", "content": "Так?"}, {"role": "assistant", "content": None}][: number % 3],
        "text": None if number == 7 else f" Рядок\n{number} ",
    }
    for number in range(700)
]
TABLE = pyarrow.Table.from_pylist(RECORDS)
TEXTS = [record["text"] for record in RECORDS if record["text"]]


def parquet(table, path, rows=300, **options):
    pyarrow.parquet.write_table(table, path, row_group_size=rows, **options)


def feather(table, path, rows=300, **options):
    pyarrow.feather.write_feather(table, path, chunksize=rows, **options)


def stream(table, path, rows=300, **options):
    with pyarrow.ipc.new_stream(path, table.schema, options=pyarrow.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, rows)


every_format = pytest.mark.parametrize("save", [parquet, feather, stream])


def records_in(path):
    return [record for _, record in read_records(path)]


def local(name):
    return File(name, str(Path(name).absolute()), format="parquet")


@pytest.mark.parametrize(
    ("save", "options"),
    [
        *((parquet, {"compression": codec}) for codec in ("none", "snappy", "gzip", "brotli", "zstd", "lz4")),
        (parquet, {"data_page_version": "2.0", "write_page_index": True, "data_page_size": 100}),
        (parquet, {"use_compliant_nested_type": False, "use_dictionary": False, "version": "1.0"}),
        (parquet, {"rows": 20}),
        *((feather, {"compression": codec}) for codec in ("uncompressed", "lz4", "zstd")),
        *((stream, {"compression": codec}) for codec in (None, "lz4", "zstd")),
    ],
)
def test_records_are_read_as_pyarrow_wrote_them(save, options):
    save(TABLE, "data", **options)
    assert list(read_records("data")) == list(enumerate(RECORDS, 1))


@pytest.mark.parametrize("method", ["write_parquet", "write_ipc", "write_ipc_stream"])
def test_records_are_read_as_polars_wrote_them(method):
    getattr(polars.from_arrow(TABLE), method)("data")
    assert records_in("data") == RECORDS


@pytest.mark.parametrize("name", ["polars-1.20.feather", "polars-1.20.arrows"])
def test_the_misaligned_headers_of_an_older_polars_are_accepted(name):
    assert records_in(Path(__file__).with_name("data") / name) == RECORDS[:3]


@every_format
def test_maps_are_dicts_and_times_are_left_out(save):
    pairs = pyarrow.map_(pyarrow.string(), pyarrow.string())
    columns = {
        "at": pyarrow.array([1, 2], pyarrow.timestamp("ns")),
        "map": pyarrow.array([[("en", "Yes.")], []], pairs),
        "day": [date(2020, 1, 1), None],
        "turns": pyarrow.array([[{"m": [("uk", "Так.")]}], None], pyarrow.list_(pyarrow.struct({"m": pairs}))),
        "label": pyarrow.array(["a", None]).dictionary_encode(),
    }
    save(pyarrow.table(columns), "data")
    assert records_in("data") == [
        {"map": {"en": "Yes."}, "turns": [{"m": {"uk": "Так."}}], "label": "a"},
        {"map": {}, "turns": None, "label": None},
    ]


def test_arrows_views_and_runs_are_read():
    columns = {
        "string": pyarrow.array(["longer than twelve bytes", None], pyarrow.string_view()),
        "list": pyarrow.array([["a"], None], pyarrow.list_view(pyarrow.string())),
        "run": pyarrow.RunEndEncodedArray.from_arrays([2], ["b"]),
    }
    stream(table := pyarrow.table(columns), "data", rows=1)
    assert records_in("data") == table.to_pylist()


@every_format
def test_a_table_without_rows_or_without_readable_columns_is_not_damaged(save):
    save(TABLE.slice(0, 0), "empty")
    save(pyarrow.table({"day": [date(2020, 1, 1)] * 2}), "days")
    assert (records_in("empty"), records_in("days")) == ([], [{}, {}])


@every_format
def test_a_file_is_read_from_a_pipe_compressed_or_from_a_server(save, write, read, server):
    save(TABLE, "data")
    data = Path("data").read_bytes()
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=[data], daemon=True).start()
    for place in ("pipe", write("data.gz", gzip.compress(data))):
        assert read(place, "uk", column="text") == {"ukr_Cyrl": TEXTS}
    name = write("data.parquet" if save is parquet else "data.arrow", data)
    assert read(f"{server}/{name}", "uk", column="text") == {"ukr_Cyrl": TEXTS}


def test_only_the_wanted_columns_and_row_groups_of_parquet_are_read():
    parquet(TABLE, "data")
    metadata, data = pyarrow.parquet.read_metadata("data"), bytearray(Path("data").read_bytes())
    for group in range(3):
        for chunk in map(metadata.row_group(group).column, range(metadata.num_columns)):
            if group != 1 or chunk.path_in_schema.startswith(("id", "messages")):
                start, size = chunk.dictionary_page_offset, chunk.total_compressed_size
                data[start : start + size] = b"\xff" * size
    Path("data").write_bytes(data)
    share = row_group_shares(local("data"), 1)[1]
    expected = [{"translation": record["translation"], "text": record["text"]} for record in RECORDS[300:600]]
    assert list(parquet_records(share, {"translation", "text"}.__contains__)) == list(enumerate(expected, 301))
    with pytest.raises(TokstatError, match="cannot be read as parquet"):
        list(parquet_records(share, None))


def test_parquet_is_split_into_runs_of_whole_row_groups():
    parquet(pyarrow.table({"text": [f"{number:1000}" for number in range(700)]}), "data", rows=100)
    shares = row_group_shares(local("data"), 250_000)
    assert [(share.start, share.end) for share in shares] == [(0, 300), (300, 600), (600, None)]
    assert len(open_corpus("data", ["eng"]).parts(250_000)) == 3


@every_format
@pytest.mark.parametrize("kept", [12, 1000, -9], ids=["header", "start", "most"])
def test_a_file_that_is_cut_off_gets_one_message(save, kept, write, capfd):
    save(TABLE, "data")
    with pytest.raises(TokstatError, match=r"^cut: cannot be read as (parquet|arrow): .* get it again\.$"):
        records_in(write("cut", Path("data").read_bytes()[:kept]))
    assert not capfd.readouterr().err


@pytest.mark.parametrize(("start", "cause"), [(5, ".+"), (-2500, "its footer is damaged")], ids=["page", "footer"])
def test_parquet_with_a_hole_gets_one_message(start, cause, write, capfd):
    parquet(TABLE, "data", store_schema=False, rows=100)
    data = bytearray(Path("data").read_bytes())
    data[start : start + 2000] = b"\xff" * 2000
    with pytest.raises(TokstatError, match=f"^holed: cannot be read as parquet: {cause}. If it"):
        records_in(write("holed", bytes(data)))
    assert not capfd.readouterr().err


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(5, "Input/output error")])
def test_ctrl_c_and_a_failing_disk_are_not_taken_for_a_damaged_file(error):
    class Failing(io.BytesIO):
        def read(self, size):
            raise error

    with pytest.raises(type(error)), plain_errors(Failing()) as watched:
        read_ipc_stream(watched)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(("save", "rows"), [(parquet, 10**6), (feather, 100), (stream, 100)])
def test_memory_does_not_grow_with_the_file_or_with_parquets_row_groups(save, rows):
    text = random.Random(0).randbytes(5_000_000).hex()
    table = pyarrow.table({"text": [text[start : start + 2000] for start in range(0, len(text), 2000)]})
    save(pyarrow.concat_tables([table] * 2), "small", rows)
    save(pyarrow.concat_tables([table] * 10), "large", rows)
    code = """if True:
        from tokstat.corpus import read_records
        for name in ("small", "large"):
            count = sum(1 for _ in read_records(name))
            print(count, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    """
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    few, small_kilobytes, many, large_kilobytes = map(int, printed.split())
    assert (few, many) == (10_000, 50_000)
    assert large_kilobytes - small_kilobytes < 20_000  # the text grows by 80 MB
