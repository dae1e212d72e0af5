"""Bad files, bad paths, and failures while saving."""

import datetime as dt
import errno
import io
import json
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
import zipfile
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from fixtures.record_saved import CURRENT, FOLDER, data

import tidycv as tc
from tidycv.storage.archive import read_archive, write_archive


def members_of(name, folder=CURRENT):
    with (folder / f"{name}.tidycv").open("rb") as file:
        return read_archive(file)[0]


def refused(path, message):
    with pytest.raises(ValueError, match=f"saved.tidycv .*{message}"):
        tc.load(path)


def rezip(members, path, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(CURRENT / "glm.tidycv") as source, zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in ({name: source.read(name) for name in source.namelist()} | members).items():
            archive.writestr(name, content)


def test_foreign_files_are_named(path):
    path.write_bytes(pickle.dumps([1]))
    refused(path, "looks like a pickle")
    data().write_parquet(path)
    refused(path, "read_parquet")
    data().write_csv(path)
    refused(path, "not written by tc.save")
    with path.open("wb") as file:
        np.savez(file, [1])
    refused(path, "zip file without")
    path.write_bytes(b"")
    refused(path, "cut short")


def test_a_newer_file_asks_for_an_upgrade(path):
    rezip({"tidycv.json": '{"format_version": 3}'}, path, zipfile.ZIP_DEFLATED)
    refused(path, "version 3.*upgrade tidycv")
    write_archive({"object.json": b'{"kind": "not_yet"}'}, path)
    refused(path, "'not_yet'.*upgrade tidycv")


def test_an_edited_or_compressed_file_is_refused(path):
    rezip({"object.json": members_of("glm")["object.json"].replace(b"probit", b"logit")}, path)
    refused(path, "checksum")
    rezip({"zeros": bytes(10**6)}, path, zipfile.ZIP_DEFLATED)
    refused(path, "compressed")


def npy(shape, descr="<f8"):
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(stream, {"shape": shape, "descr": descr, "fortran_order": False})
    return stream.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [(npy((10**12,)), "stated size"), (npy((10**12, 0)), "stated size"), (npy((1,), "|O") + bytes(8), "holds object")],
    ids=["long", "empty", "objects"],
)
def test_an_array_is_measured_before_it_is_read(content, message, path):
    write_archive({"object.json": b'{"kind": "array", "member": "0"}', "0": content}, path)
    refused(path, message)


def test_a_table_that_expands_hugely_needs_trust(path):
    tc.save(pl.select(pl.repeat(None, 30_000_000)), path)
    refused(path, "far more memory.*trust=True")
    assert tc.load(path, trust=True).height == 30_000_000


def test_deep_json_is_refused(path):
    write_archive({"object.json": b'["\\\\", "\\"]]]",' + b"[" * 10**6}, path)
    refused(path, "nested too deeply")


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("lm", '"intercept":true', '"intercept":false'),
        ("lm", '"scale(day)"],"values"', '"other"],"values"'),
        ("lm_wide", '"variable":1', '"variable":0'),
        ("lm_wide", '"levels":34', '"levels":3400000000'),
        ("lm", '"n_given":80,', ""),
        ("lm", '"n_given":80,', '"n_given":80,"tolerance":1,'),
        ("knn", '"ties":"share"', '"ties":"other"'),
        ("glm", '"probit"', '"eval"'),
        ("knn", '"k":3', '"k":3000000000'),
        ("results", '"name":"knn"', '"name":"load"'),
    ],
)
def test_parts_that_disagree_are_refused_even_under_a_good_checksum(name, old, new, path):
    members = members_of(name)
    assert old.encode() in members["object.json"]
    write_archive(members | {"object.json": members["object.json"].replace(old.encode(), new.encode())}, path)
    refused(path, "damaged")


def test_nothing_runs_and_nothing_is_written_without_trust(path, tmp_path):
    class Noisy:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    tc.save(Noisy(), path)
    refused(path, "trust=True")
    with pytest.raises(TypeError, match="True or False"):
        tc.load(path, trust="no")
    assert list(tmp_path.iterdir()) == [path]
    tc.load(path, trust=True)
    assert (tmp_path / "ran").exists()


def test_damage_is_refused_or_changes_nothing(path):
    rng, whole = random.Random(1), (CURRENT / "glm.tidycv").read_bytes()
    want, count = tc.load(CURRENT / "glm.tidycv").summary(), 0
    for _ in range(200):
        at, cut = rng.randrange(len(whole)), rng.random() < 0.2
        path.write_bytes(whole[:at] if cut else whole[:at] + rng.randbytes(1) + whole[at + 1 :])
        try:
            assert tc.load(path).summary() == want and not cut
        except ValueError as error:
            count += str(path) in str(error)
    assert count > 150


def forge(members, rng):
    """Change one value of the tree, or a few bytes of another member."""
    if len(members) > 1 and rng.random() < 0.3:
        name = rng.choice(sorted(members.keys() - {"object.json"}))
        content = bytearray(members[name])
        content[rng.randrange(len(content))] = rng.randrange(256)
        return members | {name: bytes(content)}
    places, pending = [], [tree := json.loads(members["object.json"])]
    while pending:
        node = pending.pop()
        places += (own := [(node, key) for key in (node if isinstance(node, dict) else range(len(node)))])
        pending += [node[key] for _, key in own if isinstance(node[key], dict | list)]
    (node, key), (other, other_key) = rng.choices(places, k=2)
    node[key] = rng.choice([None, -1, 0, 1, 10**12, 0.5, "", True, [], json.loads(json.dumps(other[other_key]))])
    return members | {"object.json": json.dumps(tree).encode()}


@pytest.mark.parametrize(("version", "folder"), [(1, FOLDER), (2, CURRENT)])
def test_a_forged_file_loads_or_is_refused_by_name(version, folder, path, monkeypatch):
    monkeypatch.setattr("tidycv.storage.archive.VERSION", version)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    rng, count = random.Random(1), 0
    names = sorted(file.stem for file in folder.glob("*.tidycv"))
    for _ in range(200):
        write_archive(forge(members_of(rng.choice(names), folder), rng), path)
        try:
            tc.load(path)
        except ValueError as error:
            assert str(path) in str(error)
            count += 1
    assert count > 130


def test_a_full_disk_leaves_the_older_file_whole(path, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    tc.save("old", path)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space.*nothing was saved.*saved\.tidycv"):
        tc.save("new", path)
    assert tc.load(path) == "old" and list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGKILL")
def test_a_kill_leaves_the_older_file_whole(path):
    tc.save("old", path)
    code = "import os, sys, tidycv; os.fsync = lambda _: os.kill(os.getpid(), 9); tidycv.save('new', sys.argv[1])"
    assert subprocess.run([sys.executable, "-c", code, path], check=False).returncode == -signal.SIGKILL
    assert tc.load(path) == "old"


def test_saving_keeps_a_link_and_the_permissions(path, tmp_path):
    tc.save("old", path)
    path.chmod(0o600)
    (link := tmp_path / "link").symlink_to(path)
    tc.save("new", link)
    assert link.is_symlink() and tc.load(path) == "new" and path.stat().st_mode & 0o777 == 0o600


def test_bad_calls_say_what_to_do(path, tmp_path):
    with pytest.raises(TypeError, match=r"save\(obj, path\)"):
        tc.save(path, tc.lm("y ~ x", data()))
    with pytest.raises(ValueError, match="is a folder"):
        tc.save(1, tmp_path)
    with pytest.raises(FileNotFoundError, match=r"absent/model'"):
        tc.save(1, tmp_path / "absent" / "model")
    with pytest.raises(TypeError, match="cannot be pickled"):
        tc.save([threading.Lock()], path)
    (loop := []).append(loop)
    with pytest.raises(TypeError, match="holds itself"):
        tc.save(loop, path)
    assert not list(tmp_path.iterdir())


def test_a_name_may_start_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tc.save(1, "~draft.tidycv")
    assert tc.load(tmp_path / "~draft.tidycv") == tc.load("~draft.tidycv") == 1


def test_a_read_only_file_is_not_replaced(path, monkeypatch):
    tc.save("old", path)
    path.chmod(0o444)
    monkeypatch.setattr(os, "access", lambda name, mode: os.stat(name).st_mode & 0o200)  # root may write any file
    with pytest.raises(PermissionError, match="nothing was saved"):
        tc.save("new", path)
    assert tc.load(path) == "old"


@pytest.mark.parametrize("zone", [None, dt.UTC, dt.timezone(dt.timedelta(hours=-5.5)), ZoneInfo("America/New_York")])
@pytest.mark.parametrize("fold", [0, 1])
def test_a_time_keeps_its_clock(zone, fold, reloaded):
    when = dt.datetime(2020, 11, 1, 1, 30, tzinfo=zone, fold=fold)
    for own in (when, when.timetz()):
        back = reloaded(own)
        assert back.isoformat() == own.isoformat()
