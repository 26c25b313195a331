"""Resumable, chunked uploads."""

import io
import json
import os

import pytest

from apps.ingestion import uploads
from apps.ingestion.uploads import Upload
from webmine.core.base import limits
from webmine.core.base.errors import UserError


@pytest.fixture(autouse=True)
def upload_directory(settings, tmp_path):
    settings.UPLOAD_DIR = tmp_path


def begin_upload(*files, sender=1):
    return Upload.begin(sender, json.dumps(files).encode())


def send_chunk(upload, offset, data, index=0):
    return upload.write_chunk(index, offset, io.BytesIO(data), len(data))


def test_upload_resumes_despite_repeated_and_out_of_order_chunks():
    files = ["a.log", 6, 0], ["../empty.log", 0, 0]
    assert send_chunk(begin_upload(*files), 0, b"abc") == 3
    resumed_upload = begin_upload(*files)
    assert resumed_upload.get_received_sizes() == [3, 0]
    assert send_chunk(resumed_upload, 0, b"ab") == 3
    assert send_chunk(resumed_upload, 5, b"f") == 3
    with pytest.raises(UserError, match="not complete"):
        resumed_upload.finish()
    assert send_chunk(resumed_upload, 2, b"cdef") == 6
    directory, names = resumed_upload.finish()
    assert names == ["a.log", "../empty.log"]
    assert [(directory / name).read_bytes() for name in "01"] == [b"abcdef", b""]


def test_changed_file_or_other_sender_starts_a_new_upload():
    send_chunk(begin_upload(["a.log", 6, 0]), 0, b"abc")
    assert (
        begin_upload(["a.log", 6, 1]).get_received_sizes()
        == begin_upload(["a.log", 6, 0], sender=2).get_received_sizes()
        == [0]
    )


@pytest.mark.parametrize(("index", "data"), [(0, b"abcd"), (1, b"a")])
def test_data_beyond_the_declared_files_is_rejected(index, data):
    with pytest.raises(UserError):
        send_chunk(begin_upload(["a.log", 3, 0]), 0, data, index)


@pytest.mark.parametrize(
    "file_list",
    [b"", b"[]", b"7", b'[["a"]]', b'[["a", -1, 0]]', b'[["a", 1e999, 0]]', b'[["a", 1e18, 0]]'],
)
def test_invalid_file_list_is_rejected_and_creates_nothing(file_list):
    with pytest.raises(UserError):
        Upload.begin(1, file_list)
    assert not list(uploads.get_incoming_directory().glob("*"))


def test_too_many_files_are_rejected():
    with pytest.raises(UserError, match="at most"):
        begin_upload(*[["a", 0, 0]] * (limits.MAX_UPLOAD_FILES + 1))


def test_cancelled_upload_accepts_no_chunks():
    upload = begin_upload(["a.log", 6, 0])
    upload.cancel()
    for operation in (lambda: send_chunk(upload, 0, b"a"), lambda: Upload.find(upload.key), lambda: Upload.find("..")):
        with pytest.raises(UserError, match="cancelled"):
            operation()


def test_only_abandoned_uploads_are_deleted():
    idle_upload, active_upload = begin_upload(["old", 1, 0]), begin_upload(["busy", 2, 0])
    for upload in (idle_upload, active_upload):
        os.utime(upload.directory, (0, 0))
    send_chunk(active_upload, 0, b"a")
    uploads.delete_abandoned_uploads()
    assert list(uploads.get_incoming_directory().iterdir()) == [active_upload.directory]
