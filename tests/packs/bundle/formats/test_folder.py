import bz2
import gzip
import io
import lzma
import os
import tarfile
import zipfile

import pytest

from rootcall.core.errors import InputError
from rootcall.packs.bundle import folder, read_bundle
from tests.support import saved
from tests.support.saved import answer

LOG = saved.log().encode()


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return packed.getvalue()


def tarred(files, **fields):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            for field, value in fields.items():
                setattr(member, field, value)
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def listed(*paths, **limits):
    return {file.name: file.read_as or file.detail for file in read_bundle(*paths, **limits).files}


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize("pack", [zipped, tarred])
def test_an_archive_is_known_by_its_content_and_so_is_one_inside_it(save, pack, compress):
    files = {"a/ledger.log.gz": gzip.compress(LOG), "a/more": zipped({"p.csv": saved.panel()}), "__MACOSX/._a": b"\0\5"}
    assert listed(*save({"download": compress(pack(files))})) == {
        "a/ledger.log.gz": "log",
        "a/more/p.csv": "CSV of series",
        "__MACOSX/._a": "hidden",
    }


def test_every_file_beside_a_bundles_own_is_read_or_listed(investigate, save, bundle, tmp_path):
    alone = investigate(bundle).diagnosis
    inside = {
        "notes.md": "2026-03-01 03:05:00 ERROR, we think",
        "old/metrics.csv": "",
        ".git/HEAD": "",
        "sheet.xlsx": zipped({"[Content_Types].xml": ""}),
    }
    (private,) = save({"private.log": LOG})
    save({f"{bundle.name}/{name}": content for name, content in inside.items()})
    (bundle / "link.log").symlink_to(private)
    (bundle / "loop").symlink_to(bundle)
    os.mkfifo(bundle / "pipe")
    report = investigate(bundle)
    assert report.diagnosis == alone
    passed = {file.name for file in report.files if not file.read_as}
    assert passed == {"notes.md", "old/metrics.csv", ".git", "sheet.xlsx", "link.log", "loop", "pipe"}


def test_a_log_under_its_own_name_joins_a_bundle(investigate, save, tmp_path):
    flat = "time,web::cpu\n" + "".join(f"{time},{0.2 * wobble}\n" for time, _, wobble in saved.moments(60))
    save({"case/metrics.csv": flat, "case/ledger.log": LOG})
    assert answer(investigate(tmp_path / "case")) == ("ledger", "disk_pressure")


def test_an_archives_top_folder_is_left_out_of_its_names(save):
    assert set(listed(*save({"x": zipped({"top/ledger.log": LOG, "top/b/c.png": b"\x89PNG"})}))) == {
        "ledger.log",
        "b/c.png",
    }


def test_a_file_that_is_given_twice_is_read_once(save, tmp_path):
    (path,) = save({"case/ledger.log": "ERROR no\n"})
    assert listed(path, tmp_path / "case") == {"ledger.log": "log", "case/ledger.log": "the same as ledger.log"}


def test_a_link_in_an_archive_is_listed_and_not_followed(save):
    private, *given = save({"private.log": LOG, "web.log": LOG, "x.tar": b""})
    given[1].write_bytes(tarred({"ledger.log": b""}, type=tarfile.SYMTYPE, linkname=str(private)))
    assert listed(*given) == {"web.log": "log", "x.tar/ledger.log": "a link and not a file"}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (zipped({"ledger.log": LOG, "inner.tar": tarred({"../x.log": LOG})}), "points outside"),
        (gzip.compress(b"a" * 2**21), "limit of 1 MiB"),
        (zipped({f"{n}.log": b"a" * 2**19 for n in range(3)}), "limit of 1 MiB"),
        (zipped({f"{n}.gz": gzip.compress(b"a" * 2**19) for n in range(3)}), "limit of 1 MiB"),
        (gzip.compress(tarred({"x.log": LOG}, pax_headers={"comment": "a" * 2**21})), "limit of 1 MiB"),
        (zipped({f"{n}.log": b"" for n in range(51)}), "limit of 50 files"),
        (zipped({"a": zipped({"b": zipped({"c": zipped({"x.log": LOG})})})}), "limit of 3 archives"),
        (zipped({"x.log": LOG})[:-30], "damaged or incomplete zip"),
        (zipped({"a/incident.json": "{}", "b/incident.json": "{}"}), "more than one incident.json"),
        (zipped({}), "there are no files in"),
        (zipped({"a.png": b"\x89PNG", "b.txt": ""}), "none of the 2 files can be read: a.png is an image"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unsafe_or_useless_archive_is_refused(save, monkeypatch, data, cause):
    monkeypatch.setattr(folder, "MOST_FILES", 50)
    with pytest.raises(InputError, match=cause):
        read_bundle(*save({"x": data}), most_bytes=2**20)
