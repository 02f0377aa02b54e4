import asyncio
import json
import os
import shutil
import time
from pathlib import Path

import pytest

from bench import retrieval_accuracy
from rootcall.app import knowledge
from rootcall.core.errors import InputError
from rootcall.knowledge import indexing, ranking
from rootcall.store.passages import Index, passages
from tests.support.knowledge import Team, write

SKILL = """---
name: kafka-triage
description: Use when: consumers fall behind
---
Describe the group, then add members.
"""
SECRET = "ghp_" + "a1B2" * 9


def test_only_what_changed_is_indexed_again(team, database_url, monkeypatch):
    assert team.counts() == (4, 0, 0, 0)
    write("runbooks", {"disk.md": "# Disk is full\n\nCall Ana.", "dns.md": "# DNS"})
    Path("runbooks/certificates.md").unlink()
    os.utime("runbooks/payment/latency.md")
    assert team.counts() == (1, 1, 1, 2)
    assert [one.text for one in team.search("disk or certificate")] == ["# Disk is full\n\nCall Ana."]
    with monkeypatch.context() as patch:
        patch.setattr("rootcall.knowledge.folders.read_file", None)
        assert team.counts() == (0, 0, 0, 4)
    monkeypatch.setattr(ranking, "FORMAT", ranking.FORMAT + 1)
    assert team.counts() == (0, 4, 0, 0)


def test_a_search_sees_a_folder_as_it_is_now(team):
    assert team.sources("no space left on device") == ["runbooks/disk.md"]
    Path("runbooks/disk.md").rename("runbooks/space.md")
    assert team.sources("no space left on device") == ["runbooks/space.md"]


def test_a_damaged_index_is_rebuilt(team, database_url):
    async def damage(runtime):
        with runtime.store.database.writing() as db:
            db.execute(passages.update().where(passages.c.key <= "disk.md").values(profile=b"cut"))

    team.sync()
    team.with_runtime(damage)
    assert team.sources("no space left on device") == ["runbooks/disk.md"]
    assert team.counts() == (0, 0, 0, 4)


def test_a_skill_is_found_by_its_description(team):
    write("runbooks", {"queues/SKILL.md": SKILL, "queues/run.py": "consumer lag", ".git/lag.md": "consumer lag"})
    (found,) = team.search("ConsumerLag")
    assert found.source == "runbooks/queues/SKILL.md"
    assert found.text == "# kafka-triage\n\nDescribe the group, then add members."


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: f"\n\n{text}\n\n".encode("cp1252"),
        lambda text: text.replace("\n", "  \n").encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(team, saved):
    write("runbooks", {"Q.MD": saved(SKILL + "Ask René.")})
    assert team.search("consumer lag")[0].text == "# kafka-triage\n\nDescribe the group, then add members.\nAsk René."


def test_unusable_files_are_named_and_the_rest_are_indexed(team, tmp_path):
    write(".", {"private.md": "# Salaries", "runbooks/huge.md": "x" * (2**20 + 1), "runbooks/image.md": b"PNG\0\0"})
    Path("runbooks/out.md").symlink_to(tmp_path / "private.md")
    Path("runbooks/up").symlink_to(tmp_path)
    Path("runbooks/loop").symlink_to(".")
    Path("runbooks/nowhere.md").symlink_to("missing")
    Path("runbooks/itself").symlink_to("itself")
    os.mkfifo("runbooks/pipe.md")
    tally = team.sync()
    assert (tally.added, tally.error) == (4, None)
    huge, image, out = tally.skipped
    assert "larger than the limit of 1 MiB" in huge
    assert (image, out) == (
        "runbooks/image.md: it is not text",
        "runbooks/out.md: it is a link to a file outside the folder",
    )


def test_a_mounted_config_map_is_read_once():
    write("mounted/..2026_03_01", {"disk.md": "# Disk", "db/locks.md": "# Locks"})
    for name, target in (("..data", "..2026_03_01"), ("disk.md", "..data/disk.md"), ("db", "..data/db")):
        Path("mounted", name).symlink_to(target)
    assert sorted(Team(knowledge={"folders": "mounted"}).sources("disk locks")) == [
        "mounted/db/locks.md",
        "mounted/disk.md",
    ]


def test_a_folder_that_has_gone_is_reported_and_its_index_still_answers(team):
    team.sync()
    shutil.rmtree("runbooks")
    with pytest.raises(InputError, match="runbooks is not a folder"):
        team.sync()
    assert team.sources("disk") == ["runbooks/disk.md"]
    assert "no such file or directory" in team.problems[0]


def test_too_many_pages_are_refused_before_any_is_read(team, monkeypatch):
    monkeypatch.setattr(indexing, "MOST_PAGES", 3)
    tally = team.sync()
    assert (tally.added, tally.error) == (0, "runbooks has more than 3 pages; choose fewer")


def test_secrets_stay_out_of_the_index_and_a_new_rule_reaches_what_is_indexed(team):
    write("runbooks", {"disk.md": f"# Disk\n\nUse {SECRET} on host vault-77."})
    assert SECRET not in team.search("disk")[0].text
    assert not any(SECRET.encode() in file.read_bytes() for file in Path("home").iterdir() if file.is_file())
    team.config["redaction"] = {"patterns": [r"vault-\d+"]}
    assert "vault-77" not in team.search("disk")[0].text


def test_configurations_that_share_a_store_keep_their_libraries_apart(team, monkeypatch):
    write("theirs", {"disk.md": "# Disk is full"})
    other = Team(knowledge={"folders": ["theirs"]})
    team.sync(), other.sync()
    assert (team.counts(), other.sources("disk")) == ((0, 0, 0, 4), ["theirs/disk.md"])
    monkeypatch.setattr(knowledge, "KEPT_UNUSED", 0)
    team.sync()
    assert other.counts() == (1, 0, 0, 0)


def test_many_first_searches_at_once_all_succeed(team, database_url):
    from rootcall.cases.retrieval import search

    async def together(runtime):
        return await asyncio.gather(*(search(runtime, "disk", 5) for _ in range(6)))

    assert [[one.source for one in found] for found, _ in team.with_runtime(together)] == [["runbooks/disk.md"]] * 6


def test_a_server_indexes_in_the_background(team):
    async def served(runtime):
        task, give_up = asyncio.create_task(knowledge.keep_synced(runtime)), time.monotonic() + 60
        while not Index(runtime.store.database).synced() and time.monotonic() < give_up:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        return task.cancel()

    assert team.with_runtime(served)
    assert team.counts() == (0, 0, 0, 4)


@pytest.mark.parametrize("text", ["' OR 1=1 --", 'a" MATCH(b) *', "%_\\", "\0 \ud800", "the"])
def test_a_search_is_only_words(team, database_url, text):
    assert team.sources(text) == []


@pytest.mark.servers
def test_the_right_runbook_is_in_the_top_two_for_nine_in_ten_and_alike_on_both_databases(postgres, monkeypatch):
    on_sqlite = asyncio.run(retrieval_accuracy.sources(retrieval_accuracy.LABELLED))
    monkeypatch.setenv("ROOTCALL_DATABASE_URL", postgres.new_database())
    assert asyncio.run(retrieval_accuracy.sources(retrieval_accuracy.LABELLED)) == on_sqlite
    for way in ("search", "investigation"):
        assert retrieval_accuracy.right(on_sqlite, way, 2) >= 0.9 * len(on_sqlite)


@pytest.mark.servers
def test_the_commands_take_folders_relative_to_the_configuration(cli):
    config = {"knowledge": {"folders": [{"path": "notes", "url": "https://git.example/ops/"}]}}
    write("ops", {"rootcall.yaml": json.dumps(config), "notes/disk full.md": "# Disk\n\n\x1b[31mPrune."})
    assert "nothing to index" in cli.error("knowledge", "sync")
    flags = ("--config", "ops/rootcall.yaml")
    assert cli("knowledge", "sync", *flags).stdout == "notes: 1 added, 0 updated, 0 removed, 0 unchanged\n"
    assert cli.json("knowledge", "search", "volume exhausted", *flags) == [
        {
            "source": "notes/disk full.md",
            "text": "# Disk\n\n\x1b[31mPrune.",
            "link": "https://git.example/ops/disk%20full.md",
        }
    ]
    assert "\x1b" not in cli("knowledge", "search", "disk", *flags).stdout
