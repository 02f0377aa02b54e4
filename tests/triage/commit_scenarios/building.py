"""Turns a scenario into a clone, a bundle and a configuration. The same scenario always gives the same bytes."""

import json
import random
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from tests.support.repositories import RELEASED, History

from .chores import CHORES
from .frames import with_frames

PREVIOUS, DEPLOYED = "2.7.0", "2.8.0"
BEFORE, AFTER, STEP = 900, 420, 10  # seconds: of logs before the release, of trouble, and between rounds of work
NOISE_EVERY = 130  # seconds
CHORE_SHARE = 0.25  # of a release, and more once the application's own harmless commits run out


@dataclass(frozen=True)
class Built:
    clone: Path
    bundle: Path
    settings: dict  # the configuration's `packs.git`
    guilty: str | None
    subjects: dict[str, str]  # of the release's commits, by id, oldest first


def build(scenario, folder):
    application, chance = scenario.application, random.Random(scenario.name)
    history, commits = History(application.files), release(scenario, chance)
    for commit in commits:
        history.commit(commit.subject, commit.changes)
    clone, bundle = history.save(folder / "clone"), folder / "bundle"

    deploy = {"component": application.name, "kind": "deploy"}
    changes = [
        deploy | {"time": RELEASED - 86400, "version": PREVIOUS, "commit": history.ids[0]},
        deploy | {"time": RELEASED, "version": DEPLOYED, "commit": history.ids[-1]},
    ]
    logs = [
        {"time": time, "service": application.name, "message": message}
        for time, message in messages(scenario, history.trees[0], history.trees[-1], chance)
    ]
    bundle.mkdir()
    for name, records in (("logs.jsonl", logs), ("changes.jsonl", changes)):
        (bundle / name).write_text("".join(json.dumps(record) + "\n" for record in records))

    ids = history.ids[1:]
    guilty = ids[commits.index(scenario.guilty)] if scenario.guilty else None
    subjects = dict(zip(ids, history.subjects[1:], strict=True))
    return Built(clone, bundle, {"repositories": {application.name: str(clone)}}, guilty, subjects)


def release(scenario, chance):
    """The commits of the release, oldest first, with the guilty one anywhere among them."""
    ordered = [scenario.guilty, *scenario.later] if scenario.guilty else []
    pool, room = scenario.application.harmless, scenario.size - len(ordered) - len(scenario.decoys)
    own = min(len(pool), room - int(room * CHORE_SHARE))
    commits = [*scenario.decoys, *chance.sample(pool, own), *chance.sample(CHORES, room - own)]
    chance.shuffle(commits)
    for place, commit in zip(sorted(chance.sample(range(scenario.size), len(ordered))), ordered, strict=True):
        commits.insert(place, commit)
    return commits


def messages(scenario, previous, deployed, chance):
    application, onset = scenario.application, RELEASED + scenario.delay
    for start in range(RELEASED - BEFORE, onset + AFTER, STEP):
        if start < onset:
            lines = list(application.usual.values())
        else:
            working = [line for work, line in application.usual.items() if work not in scenario.stops]
            lines = [*working * scenario.traffic, *scenario.trouble]
        if start % NOISE_EVERY == 0 and (start < onset or "noise" not in scenario.stops):
            lines.append(application.noise)
        if start == RELEASED:
            lines.insert(0, application.startup)
        for place, line in enumerate(lines):
            time = round(start + (place + chance.random()) * STEP / len(lines), 3)
            line = with_code(line, application.language, previous if start < RELEASED else deployed)
            yield time, filled(line if isinstance(line, str) else json.dumps(line, separators=(",", ":")), time, chance)


def with_code(line, language, tree):
    if isinstance(line, dict):
        return {key: with_code(value, language, tree) for key, value in line.items()}
    return with_frames(line, language, tree) if isinstance(line, str) else line


def filled(message, time, chance):
    """Fills in placeholders such as `<id>`. In JSON, one such as `"<#ms>"` becomes a number."""
    moment = datetime.fromtimestamp(time, UTC)
    millisecond = f"{moment.microsecond // 1000:03}"
    values = {
        "iso": f"{moment:%Y-%m-%dT%H:%M:%S}.{millisecond}Z",
        "asctime": f"{moment:%Y-%m-%d %H:%M:%S},{millisecond}",
        "seconds": f"{moment:%Y-%m-%d %H:%M:%S}",
        "clf": f"{moment:%d/%b/%Y:%H:%M:%S} +0000",
        "gotime": f"{moment:%Y/%m/%d %H:%M:%S}",
        "epoch": time,
        "epochms": round(time * 1000),
        "id": chance.randrange(10_000, 99_999),
        "port": chance.randrange(32_768, 60_999),
        "ms": chance.randrange(12, 60),
        "slow": chance.randrange(3_100, 8_900),
        "uuid": "-".join(f"{chance.getrandbits(4 * digits):0{digits}x}" for digits in (8, 4, 4, 4, 12)),
    }
    names = "|".join(values)
    return re.sub(f'"<#({names})>"|<({names})>', lambda match: str(values[match[1] or match[2]]), message)
