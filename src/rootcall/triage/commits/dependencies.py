"""Ties a commit to an error by a changed dependency that the trace, the error or the failing code mentions.

Any version of a library raises on a bad value or a server's refusal. So a new version explains an error only if the
error shows an incompatibility, or if it is a major version and failed at once.
"""

import re
from collections.abc import Iterator
from posixpath import basename

from rootcall.triage.commits.clues import NUMBER, Clue, Nature
from rootcall.triage.commits.edits import Edit
from rootcall.triage.commits.text import is_import, is_manifest, names_in, word
from rootcall.triage.commits.ties import INERT, Search, Tie

RAISED, NAMED, USED, PASSED_THROUGH = 0.72, 0.6, 0.48, 0.15
MISMATCHED, BEHIND = 0.46, 0.36
MAJOR, PATCH = 1.15, 0.55  # beside a change of the minor version
COMPATIBLE = 0.8  # multiplies a tie to a minor or patch version if the error shows no incompatibility

_PACKAGE = re.compile(r"[A-Za-z][\w-]*")
_NOT_A_PACKAGE = re.compile(
    r"versions?|artifactid|groupid|dependency|name|github|com|org|net|golang|implementation|api|require|indirect"
    r"|resolved|integrity|https|registry|core|java|python|node|nodemodules|lib|src|main|app|mod|client|v\d.*|."
    r"|go|io|apache|commons|google|common|scope|runtime|compile"
)
_IMPORTED_AS = {
    "pillow": "PIL",
    "beautifulsoup4": "bs4",
    "scikit-learn": "sklearn",
    "opencv-python": "cv2",
    "grpcio": "grpc",
    "pymongo": "bson",
    "attrs": "attr",
}
_MISMATCH = re.compile(
    r"NoSuch(?:Method|Field)Error|NoClassDefFound|AbstractMethodError|IncompatibleClassChange|cannot import name"
    r"|unexpected keyword argument|module '[\w.]+' has no attribute|ES Module|ERR_PACKAGE_PATH|binary incompatib"
)
_NO_LONGER_FITS = re.compile(
    r"\b(?:Type|Attribute|Import|ModuleNotFound)Error|Class(?:Cast|NotFound)"
    r"|(?i:deprecat|no longer|removed|unsupported)"
)
_NOT_DEPLOYED = re.compile(r"<scope>test<|^test[A-Z]")
_GROUP = re.compile(r"(?:[\w-]+\.)+(?=[\w-]+(?::[a-z]|</groupId))|[\w-]+\.[a-z.]+/(?:[\w.-]+/(?!v\d))?")
_VERSION = re.compile(r"(\d+)\.(\d+)")
_HAVE_THEIR_OWN_VERSION = ("pyproject.toml", "package.json", "setup.py", "setup.cfg")


def by_dependency(search: Search) -> Iterator[Tie]:
    clue = search.clue
    edits = [edit for edit in search.edits if is_manifest(edit.path) and not _NOT_DEPLOYED.search(edit.code)]
    if not (edits and clue.own and clue.nature in (Nature.BUG, Nature.STRAIN)):
        return
    weight = 1.0 if clue.nature is Nature.BUG else INERT
    uses = [(strength, {word(part) for part in _PACKAGE.findall(text)}, how) for strength, text, how in _uses(search)]
    for edit in edits:
        if _MISMATCH.search(clue.said) and edit.added and _packages(edit) and _VERSION.search(edit.code):
            yield Tie(
                edit,
                MISMATCHED * _size(edit),
                "It changed a dependency, and the new error is of versions that do not fit.",
            )
        for package in _packages(edit):
            for strength, parts, how in uses:
                if word(package) in parts:
                    share, explains = _version_weight(edit, clue)
                    reason = f"It changed the dependency {package}, which {how}."
                    yield Tie(edit, strength * weight * share, reason, near=not explains)


def _version_weight(edit: Edit, clue: Clue) -> tuple[float, bool]:
    """Return the multiplier for a tie to a new version, and whether the version would explain the error."""
    size = _size(edit)
    if _MISMATCH.search(clue.said):
        return size, True
    if clue.set_off:
        return size * INERT, False
    if size == MAJOR:
        return size, not clue.relayed
    if clue.relayed:
        return size * INERT, False
    return size * (1.0 if _NO_LONGER_FITS.search(clue.said) else COMPATIBLE), False


def _uses(search: Search) -> Iterator[tuple[float, str, str]]:
    """Yield each text that may name a dependency, with the strength and the wording of a match there."""
    clue, code, own = search.clue, search.code, {place.frame for place in search.traced}
    yield RAISED, " ".join(frame.path for frame in search.raised_in), "raised the new error"
    classes = [kind for kind, _ in clue.record.exceptions] if clue.record else []
    specific = [written for written, says in clue.words.values() if says > NUMBER]
    yield NAMED, " ".join([*classes, *specific]), "the new error names"
    for step in search.steps[:1]:
        place, used = step.place, code.read_into(step.names | step.others)
        imports = (line for line in code.sources.get(place.path, ()) if re.search(r"\b(?:import|require)\b", line))
        yield USED, " ".join([*used, *(line for line in imports if names_in(line) & used)]), "the failing code uses"
    called = [function for step in search.steps for name in sorted(step.names) for function in code.named(name)]
    files = dict.fromkeys(function.path for function in code.reached(called))
    imports = (line for path in files for line in code.sources[path] if is_import(line.strip()))
    yield BEHIND, " ".join(imports), "is behind a value that the failing code uses"
    outer = (frame.path for frame in clue.frames[len(search.raised_in) :] if frame not in own)
    yield PASSED_THROUGH, " ".join(outer), "is in the new stack trace"


def _packages(edit: Edit) -> list[str]:
    """Return the names that the dependency on a line may go by in a trace. In XML and lock files they are above it."""
    text = re.sub(r"\s\S*(?:sha\d+|h1:|https?:).*", "", edit.code)
    if re.match(r"[\"<]?version\b", text):
        above = () if basename(edit.path) in _HAVE_THEIR_OWN_VERSION else edit.above[:3]
        text = " ".join(line for line in above if re.search(r"artifactId|name =|node_modules/|^\S.*:$", line))
    names = _PACKAGE.findall(_GROUP.sub("", text))  # its publisher has others
    names += [part for name in names if "-" in name for part in name.split("-") if len(part) > 4]
    names += [name[2:] for name in names if name.lower().startswith("py")]
    names += [_IMPORTED_AS[name.lower()] for name in names if name.lower() in _IMPORTED_AS]
    return [name for name in names if not _NOT_A_PACKAGE.fullmatch(word(name))]


def _size(edit: Edit) -> float:
    ours, theirs = _VERSION.search(edit.code), _VERSION.search(edit.counterpart)
    if not (ours and theirs):
        return 1.0
    return MAJOR if ours[1] != theirs[1] else PATCH if ours[2] == theirs[2] else 1.0
