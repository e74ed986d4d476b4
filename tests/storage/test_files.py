import hashlib
import json
import os
import pickle
import stat
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from polars.testing import assert_frame_equal
from recurtrees.features.binning import Variable
from recurtrees.features.record import VARIABLE
from recurtrees.storage import container

plain_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "value.rt"


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "value.rt"
    container.write(path, "checkpoint", {"draws": np.arange(5.0), "state": b"abc"})
    return path


def round_trip(path, value):
    container.write(path, "checkpoint", value)
    return container.read(path, "checkpoint").record


def write_description(path, value):
    """A well-formed file around any description."""
    description = json.dumps({"kind": "model", "value": value}).encode()
    size = container.HEADER.size + len(description) + container.CHECKSUM_BYTES
    body = container.HEADER.pack(container.MAGIC, 1, len(description), size) + description
    path.write_bytes(body + hashlib.sha256(body).digest())


@given(plain_values)
def test_plain_values_come_back(scratch, value):
    assert repr(round_trip(scratch, value)) == repr(value)


@given(
    arrays.arrays(
        st.sampled_from(["?", "u1", "<i2", ">u4", "<f4", "<f8", ">f8"]),
        arrays.array_shapes(min_dims=0, min_side=0),
    )
)
def test_arrays_come_back_aligned_in_any_layout(scratch, array):
    _, restored = round_trip(scratch, (b"odd", array.T))
    np.testing.assert_array_equal(restored, array.T)
    assert (restored.shape, restored.dtype) == (array.T.shape, array.dtype.newbyteorder("<"))
    assert restored.flags.aligned
    assert restored.flags.c_contiguous


def test_frames_and_listed_classes_come_back(scratch):
    frame = pl.DataFrame(
        {"term": ["é", None], "arm": pl.Series(["b", "a"], dtype=pl.Enum(["b", "a"]))}
    )
    variable = Variable("age", np.array([0.5]), None, np.True_, np.int64(1))
    restored_frame, restored = round_trip(scratch, (frame, VARIABLE.write(variable)))
    restored = VARIABLE.read(restored)
    assert_frame_equal(restored_frame, frame)
    assert type(restored) is Variable
    assert (restored.cuts.tolist(), restored.has_missing, restored.typical) == ([0.5], True, 1)


@dataclass
class Unlisted:
    value: int


@pytest.mark.parametrize("value", [Unlisted(1), np.array([None]), {1: 2}, len, pl.col("a")])
def test_other_values_are_refused_and_the_earlier_file_stays(saved, value):
    before = saved.read_bytes()
    with pytest.raises(TypeError, match="cannot be saved"):
        container.write(saved, "checkpoint", value)
    assert saved.read_bytes() == before


def test_every_truncation_is_named(saved):
    whole = saved.read_bytes()
    for length in range(len(whole)):
        saved.write_bytes(whole[:length])
        with pytest.raises(rt.DataError, match="is truncated"):
            container.read(saved, "checkpoint")


def test_every_altered_byte_is_noticed(saved):
    whole = saved.read_bytes()
    for position in range(len(whole) + 1):
        altered = bytearray(whole + b"\0")
        altered[position] ^= 1
        saved.write_bytes(altered[: max(len(whole), position + 1)])
        cause = "was altered" if position >= container.HEADER.size else "value.rt"
        with pytest.raises(rt.DataError, match=cause):
            container.read(saved, "checkpoint")


def test_a_newer_format_asks_for_an_upgrade(saved, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(container, "FORMAT", 3)
        container.write(saved, "model", None)
    with pytest.raises(rt.DataError, match=r"format 3.*Upgrade"):
        rt.load(saved)


@pytest.mark.parametrize("contents", [pickle.dumps([1]), b"id,time\n1,2\n" * 9])
def test_foreign_files_are_refused(saved, contents):
    saved.write_bytes(contents)
    with pytest.raises(rt.DataError, match="not a recurtrees file"):
        rt.load(saved)


def test_a_checkpoint_is_not_a_model(saved):
    with pytest.raises(rt.DataError, match="holds a checkpoint, not a model"):
        rt.load(saved)


@pytest.mark.parametrize(
    "description",
    [
        ["object", "fractions.Fraction", ["dict", {}]],
        ["object", "variable", ["dict", {"colour": 1}]],
        ["array", [0, 0], "O", [0]],
        ["array", [0, 0], "<f8", [5]],
        ["frame", [0, 0]],
        ["set", []],
    ],
)
def test_only_listed_classes_and_plain_values_are_opened(saved, description):
    write_description(saved, description)
    with pytest.raises(rt.DataError, match="cannot open"):
        rt.load(saved)


def test_a_process_that_dies_while_saving_leaves_the_earlier_file(saved):
    before = saved.read_bytes()
    script = (
        "import os, sys; from recurtrees.storage import container;"
        "container.fsync = lambda _: os._exit(9);"
        "container.write(sys.argv[1], 'checkpoint', bytes(100_000))"
    )
    assert subprocess.run([sys.executable, "-c", script, saved]).returncode == 9
    assert saved.read_bytes() == before


def test_saving_again_keeps_permissions_and_links_and_leaves_no_draft(saved):
    saved.chmod(0o600)
    link = saved.with_name("latest.rt")
    link.symlink_to(saved)
    container.write(link, "checkpoint", 7)
    assert container.read(saved, "checkpoint").record == 7
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert sorted(saved.parent.iterdir()) == [link, saved]


def test_a_path_must_name_a_file(tmp_path):
    with pytest.raises(rt.DataError, match="is a folder"):
        container.write(tmp_path, "model", None)
    with pytest.raises(rt.DataError, match="must be a file name"):
        rt.load(None)


def test_a_missing_folder_is_reported_with_the_users_path(tmp_path):
    path = tmp_path / "absent" / "model.rt"
    with pytest.raises(FileNotFoundError) as caught:
        container.write(path, "model", 1)
    assert caught.value.filename == str(path)


def test_a_replaced_file_keeps_its_group(tmp_path):
    path = tmp_path / "model.rt"
    container.write(path, "model", 1)
    groups = {*os.getgroups(), *[4321] * (os.getuid() == 0)} - {path.stat().st_gid}
    if not groups:
        pytest.skip("this user has one group")
    os.chown(path, -1, min(groups))
    container.write(path, "model", 2)
    assert path.stat().st_gid == min(groups)
