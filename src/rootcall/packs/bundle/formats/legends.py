"""Works out whose a series is, and what it measures, from a legend or a file's name."""

import re

from rootcall.packs.bundle.folder import File
from rootcall.plugin import Kind
from rootcall.sdk.metrics import meaning_of

NAME, OWNER, PART = "__name__", "__owner__", "__part__"
"""The labels that a legend is read into."""
LONGEST = 500  # characters of a legend that are read

_SELECTOR = re.compile(r"([^{]*)\{(.*)\}\s*")
_LABEL = re.compile(r'([\w.]+)\s*[=:]\s*(?:"((?:[^"\\]|\\.)*)"|([^,\s]+))')
_STATUS = re.compile(r"[1-5](?:\d\d|xx)", re.IGNORECASE)
_PATH = re.compile("/")
_PERCENTILE = re.compile(r"(?i)p\d\d+(?:\.\d+)?|\d\d(?:\.\d+)?th")
_QUALIFIER = re.compile(
    r"(?i)avg|average|mean|median|max|min|sum|total|count|rate|ratio|percent(?:ile|age)?|pct|time|usage|used|response"
    r"|http|grpc|utili[sz]ation|working|set|ms|s|seconds|%|mib|mb|per|by|of|for|in|vs|and|limits?|free|available"
)
_GROUP = re.compile(
    r"(?i)(?:service|pod|app|job|instance|container|node|host|namespace|workload|endpoint|route|path|code)s?|status"
)
_NO_NAME = re.compile(
    r"(?i)value|#?[a-z]|[a-z]-series|series|panel|title|new|explore|data|export|grafana|metrics?|results?|range|query"
    r"|prom(?:etheus|tool)?|reply|out(?:put)?|table|rows|standard|input|download|\d+"
)
_EXPORT_SUFFIX = re.compile(r"-data(?:-as-\w+)?(?:-[A-Z])?(?:-\d.*)?(?: \(\d+\))?$")
_TRAILING = re.compile(r"(?i)(.+?)-((?:(?:latency|duration|errors?|cpu|memory|rps|p\d\d)(?:-\w+)?))")


def title_of(file: File) -> tuple[str, str]:
    """Return the component and the measure that a file's name gives. Grafana names an export after its panel."""
    stem = _EXPORT_SUFFIX.sub("", file.path.name.removesuffix(".gz").rpartition(".")[0] or file.path.name)
    words = [word for word in re.split(r"[\s_.()\[\],-]+", stem[:LONGEST]) if not _GROUP.fullmatch(word)]
    owner, measure = _divided(words)
    return "-".join(owner) if measure else "", " ".join(measure)


def labels_in(legend: str) -> dict[str, str]:
    """Read a legend such as `up{job="api"}`, `cart::latency`, `checkout - p95` or a pod's name."""
    legend = " ".join(legend[:LONGEST].split())
    if "::" in legend:
        return dict(zip((OWNER, NAME), map(str.strip, legend.split("::", 1)), strict=True))
    if selector := _SELECTOR.fullmatch(legend):
        labels = {label[1]: label[2] or label[3] or "" for label in _LABEL.finditer(selector[2])}
        name = selector[1].strip()
        return ({NAME: name} if name and not _NO_NAME.fullmatch(name) else {}) | labels
    if "(" in legend and re.match(r"\w+ ?(?:by ?)?\(", legend) and re.search(r"[_\[]", legend):  # the query itself
        names = [word for word in re.findall(r"[a-z_:]\w*", legend) if meaning_of(word).kind is not Kind.OTHER]
        return {NAME: re.sub(r"_(?:bucket|total|count|sum)$", "", names[0])} if names else {}
    words = [word.strip("()[],:") for word in re.split(r" [-–|/] | ", legend)]
    marks = (("code", _STATUS.fullmatch), (PART, _PATH.match))
    found = {label: word for label, is_one in marks for word in words if is_one(word)}
    words = [word for word in words if word not in found.values() and word not in ("GET", "POST", "PUT", "DELETE")]
    owner, measure = _divided(_pieces(words[0]) if len(words) == 1 else words)
    if not (owner or measure or found or re.fullmatch(r"(?i)value(?: #\w+)?|", legend)):
        owner = [legend]
    if "code" in found and found["code"].lower() == "5xx" and not owner:
        measure.append(found.pop("code"))
    return found | {label: " ".join(value) for label, value in ((OWNER, owner), (NAME, measure)) if value}


def _pieces(word: str) -> list[str]:
    """Split `ledger_latency_ms` into its owner and its measure. `memory-store` and `http_requests` stay whole."""
    if trailing := _TRAILING.fullmatch(word):
        return [trailing[1], trailing[2].replace("-", " ")]
    pieces = re.split(r"[_.]", word)
    at = next((at for at, piece in enumerate(pieces) if _measures(piece)), 0)
    is_metric = at and (_QUALIFIER.fullmatch(pieces[0]) or pieces[0] in ("process", "container", "node", "jvm", "go"))
    return [word] if is_metric or not at else [word[: len(".".join(pieces[:at]))], "_".join(pieces[at:])]


def _measures(word: str) -> bool:
    return bool(_PERCENTILE.fullmatch(word)) or ("-" not in word and meaning_of(word).kind is not Kind.OTHER)


def _divided(words: list[str]) -> tuple[list[str], list[str]]:
    """Return the words that name a component, and those that name a measure."""
    owner: list[str] = []
    measure: list[str] = []
    for word in words:
        if word and not _NO_NAME.fullmatch(word):
            (measure if _measures(word) or _QUALIFIER.fullmatch(word) else owner).append(word)
    return owner, measure


def is_percentile(name: str) -> bool:
    return any(map(_PERCENTILE.fullmatch, re.split(r"[\s_]", name)))
