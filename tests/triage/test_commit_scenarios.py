"""The scenarios are sound, and rootcall meets its target on them. `python -m bench.commits` shows each result."""

import json
import re
from collections import Counter
from functools import cache

import pytest

from tests.support.repositories import RELEASED, git, investigated
from tests.triage.commit_scenarios import LATER_SCENARIOS, SCENARIOS, THIRD_SCENARIOS, build

pytestmark = pytest.mark.slow

# The application's own frames as each runtime prints them, and the folder that their paths start from.
FRAMES = {
    "python": (r'File "/app/(?P<path>\S+)", line (?P<line>\d+), in (?P<function>\w+)', ""),
    "java": (r"at (?P<path>com\.acme\.[\w.]+)\.(?P<function>\w+)\(\w+\.java:(?P<line>\d+)", "src/main/java/"),
    "go": (r"(?P<function>\w+)(?:\(.*\))?\n\t/src/(?P<path>\S+):(?P<line>\d+)", ""),
    "node": (r"(?P<function>\w+) \(/app/(?!node_modules)(?P<path>\S+?):(?P<line>\d+)", ""),
}
DEFINITION = re.compile(
    r"^(?:def|func(?: \(.*?\))?|(?:async )?function|    (?:public|private|static) [^=(]*) (\w+)\(", re.M
)
# By default: the second set's releases with no guilty commit, and an eighth of those that have one.
QUICK = [name for name, scenario in LATER_SCENARIOS.items() if not scenario.guilty]
QUICK += [name for name, scenario in SCENARIOS.items() if scenario.guilty and name not in THIRD_SCENARIOS][::8]
FIRST_SCENARIOS = {name: SCENARIOS[name] for name in SCENARIOS if name not in LATER_SCENARIOS | THIRD_SCENARIOS}
EACH = [pytest.param(name, marks=() if name in QUICK else pytest.mark.soak) for name in SCENARIOS]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return cache(lambda name: build(SCENARIOS[name], tmp_path_factory.mktemp(name)))


def records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def frames(language, message):
    pattern, root = FRAMES[language]
    for frame in re.finditer(pattern, message.replace("\\n", "\n").replace("\\t", "\t")):
        path = frame["path"].replace(".", "/") + ".java" if language == "java" else frame["path"]
        yield root + path, int(frame["line"]), frame["function"]


@pytest.mark.parametrize("later", [False, True])
def test_each_language_has_six_guilty_releases_and_six_others_have_no_guilty_commit(later):
    scenarios = (LATER_SCENARIOS if later else FIRST_SCENARIOS).values()
    kinds = Counter(scenario.application.language if scenario.guilty else None for scenario in scenarios)
    assert kinds == {"python": 6, "java": 6, "go": 6, "node": 6, None: 6}


def test_the_later_set_has_its_own_names_and_applications():
    assert {name for name in SCENARIOS if name.endswith("-b")} == set(LATER_SCENARIOS)
    earlier = {scenario.application.name for name, scenario in SCENARIOS.items() if name not in LATER_SCENARIOS}
    assert not earlier & {scenario.application.name for scenario in LATER_SCENARIOS.values()}


@pytest.mark.parametrize("name", EACH)
def test_the_deploys_span_the_release(name, built):
    scenario, made = SCENARIOS[name], built(name)
    previous, deployed = (change["commit"] for change in records(made.bundle / "changes.jsonl"))
    assert git(made.clone, "rev-list", "--reverse", f"{previous}..{deployed}").split() == list(made.subjects)
    assert 5 <= len(made.subjects) == scenario.size <= 30
    assert made.subjects.get(made.guilty) == (scenario.guilty.subject if scenario.guilty else None)


@pytest.mark.parametrize("name", EACH)
def test_frames_lie_in_their_functions_in_the_code_that_was_running(name, built):
    scenario, made = SCENARIOS[name], built(name)
    commits = [change["commit"] for change in records(made.bundle / "changes.jsonl")]
    seen = {
        (commits[row["time"] >= RELEASED], *frame)
        for row in records(made.bundle / "logs.jsonl")
        for frame in frames(scenario.application.language, row["message"])
    }
    assert seen or scenario.application.name == "webhooks"
    for commit, path, line, function in seen:
        above = git(made.clone, "show", f"{commit}:{path}").split("\n")[:line]
        assert DEFINITION.findall("\n".join(above))[-1] == function
    if not scenario.guilty:
        touched = git(made.clone, "diff", "--name-only", *commits).split()
        assert {path for _, path, _, _ in seen} & set(touched)


def test_a_scenario_is_the_same_each_time(built, tmp_path):
    name = next(iter(SCENARIOS))
    again = build(SCENARIOS[name], tmp_path)
    assert again.subjects == built(name).subjects
    assert (again.bundle / "logs.jsonl").read_bytes() == (built(name).bundle / "logs.jsonl").read_bytes()


@pytest.mark.parametrize(
    "names",
    [
        pytest.param(QUICK, id="sample"),
        pytest.param(list(FIRST_SCENARIOS), id="first", marks=pytest.mark.soak),
        pytest.param(list(LATER_SCENARIOS), id="second", marks=pytest.mark.soak),
        pytest.param(list(THIRD_SCENARIOS), id="third", marks=pytest.mark.soak),
    ],
)
def test_the_guilty_commit_is_first_in_most_releases_and_no_harmless_one_is_strong(built, names):
    first, wrongly_named, wrongly_strong = [], [], []
    for name in names:
        made = built(name)
        report, _ = investigated(made.bundle, made.settings)
        commits = report.diagnosis.commits
        if made.guilty:
            first.append(bool(commits) and commits[0].id == made.guilty)
        elif commits:
            wrongly_named.append(name)
        wrongly_strong += [name for commit in commits if commit.strong and commit.id != made.guilty]
    assert (wrongly_named, wrongly_strong) == ([], [])
    assert sum(first) >= 0.8 * len(first)
