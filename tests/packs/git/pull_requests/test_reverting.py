import random
import subprocess

import pytest

from rootcall.packs.git.pull_requests.reverting import MOST_FILES, merge
from tests.support.git_hosts import Executable, Link

pytestmark = [pytest.mark.slow, pytest.mark.anyio]

LINES = "".join(f"line {number}\n" for number in range(12))


def test_merges_agree_with_git(tmp_path):
    rng, outcomes = random.Random(7), set()

    def edit(lines, mark):
        lines = list(lines)
        for step in range(rng.randint(1, 2)):
            at = rng.randrange(len(lines))
            lines[at : at + rng.randint(0, 2)] = [f"{mark} {step} {at}\r\n"] * rng.randint(0, 1)
        return "".join(lines).encode()

    for _ in range(100):
        lines = LINES.splitlines(keepends=True)
        texts = {"ours": edit(lines, "ours"), "common": LINES.encode(), "theirs": edit(lines, "theirs")}
        for name, text in texts.items():
            (tmp_path / name).write_bytes(text)
        by_git = subprocess.run(["git", "merge-file", "--stdout", *texts], capture_output=True, cwd=tmp_path)
        merged = merge(texts["common"], texts["ours"], texts["theirs"])
        assert merged == (None if by_git.returncode else by_git.stdout)
        outcomes.add(merged is None)
    assert outcomes == {True, False}


async def test_modes_are_restored(on_a_fake):
    repository, files = on_a_fake.repository, {"run": Executable(b"a"), "gone": Executable(b"b"), "plain": b"c"}
    repository.commit("Begin", files)
    bad = repository.commit("Tidy", {"run": b"a", "gone": None, "plain": Executable(b"c")})
    await on_a_fake.approve(await on_a_fake.propose("revert", commit=bad))
    reverted = repository.files(repository.pulls[0]["head"])
    assert {path: (type(data), data) for path, data in reverted.items()} == {
        path: (type(data), data) for path, data in files.items()
    }


async def test_a_merge_commit_is_undone_back_to_its_first_parent(bench):
    first = bench.repository.commit("Begin", {"a": "1\n"})
    side = bench.repository.commit("Side", {"b": "2\n"}, "side", [first])
    merged = bench.repository.commit("Merge", {"b": "2\n"}, parents=[bench.repository.commit("On", {"a": "3\n"}), side])
    assert (await bench.propose("revert", commit=merged)).plan.diff == "--- a/b\n+++ /dev/null\n@@ -1 +0,0 @@\n-2"


@pytest.mark.parametrize(
    ("bad", "later", "reason"),
    [
        ({"a": LINES.replace("e 5", "e five")}, {"a": LINES.replace("e 5", "e V")}, "changed the same lines of a"),
        ({"a": "other\n"}, {"a": None}, "a has since been deleted or moved"),
        ({"a": None, "b": LINES}, {"b": "more\n"}, "b, which it added, has since been changed"),
        ({"a": None}, {"a": "again\n"}, "a, which it deleted, has since been added again"),
        ({"a": "other\n"}, {"a": LINES}, "has nothing left to revert"),
        ({"a": "x", ".github/workflows/test.yml": "on: push"}, {}, ".github/workflows/test.yml configures CI"),
        ({"ci/build.gitlab-ci.yml": "a: b"}, {}, "configures CI"),
        ({"app/Jenkinsfile": "node {}"}, {}, "configures CI"),
        ({"link": Link(b"a")}, {}, "link is a symbolic link"),
        ({"a": None, "a/b": "x"}, {}, "a is a folder"),
        ({"model": "version https://git-lfs.github.com/spec/v1\n"}, {}, "Git LFS"),
        ({f"many/{number}": "x" for number in range(MOST_FILES + 1)}, {}, "more than 50 files"),
        ({"long": "line\n" * 2000}, {}, "too long to review"),
    ],
)
async def test_a_revert_that_cannot_be_made_says_why(bench, bad, later, reason):
    bench.repository.commit("Begin", {"a": LINES})
    commit = bench.repository.commit("Bad", bad)
    bench.repository.commit("Later", later)
    assert reason in await bench.refusal("revert", commit=commit)
    assert not bench.repository.writes


async def test_a_file_is_not_restored_below_what_is_now_a_file(bench):
    bench.repository.commit("Begin", {"a/b/c": "x", "other": "x"})
    commit = bench.repository.commit("Bad", {"a/b/c": None})
    bench.repository.commit("Later", {"a": "a file"})
    assert "a is no longer a folder" in await bench.refusal("revert", commit=commit)


async def test_only_a_commit_of_the_branch_is_reverted(on_a_fake):
    first = on_a_fake.repository.commit("Begin", {"a": "1"})
    side = on_a_fake.repository.commit("Side", {"a": "2"}, "side", [first])
    assert "is not on the default branch" in await on_a_fake.refusal("revert", commit=side)
    assert "first commit" in await on_a_fake.refusal("revert", commit=first)
    assert "does not exist" in await on_a_fake.refusal("revert", commit="0" * 40)
    await on_a_fake.approve(await on_a_fake.propose("revert", commit=side[:8].upper(), branch="side"))
    assert on_a_fake.repository.pulls[0]["base"] == "side"
