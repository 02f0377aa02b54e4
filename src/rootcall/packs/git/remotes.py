"""Parses a repository's URL, in any of the forms that Git takes, into its host and its project."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

LONGEST_URL = 500  # characters
_SCHEMES = ("https", "http", "ssh", "git", "git+https", "git+ssh")
_SCP = re.compile(r"(?:[\w.-]+@(?P<named>[\w.-]+)|(?P<dotted>[\w-]+(?:\.[\w-]+)+)):(?P<path>[^:]+)", re.ASCII)
_PART = re.compile(r"(?!\.+$)[\w.][\w.+-]*", re.ASCII)


@dataclass(frozen=True)
class Remote:
    host: str
    """In lower case, with its port if the URL is a web address that has one."""
    project: str
    """Such as `acme/shop`, or `group/subgroup/shop`."""

    def __str__(self) -> str:
        return f"https://{self.host}/{self.project}"

    def same_as(self, other: "Remote") -> bool:
        """Whether both name one repository. Its SSH address does not give the port of its web address."""
        hosts = {self.host, other.host}
        one_host = len(hosts) == 1 or any(host.partition(":")[0] in hosts - {host} for host in hosts)
        return one_host and self.project.lower() == other.project.lower()


def parse_remote(url: str) -> Remote | None:
    """Return the repository that a URL names, without any credentials in it, or None if it names none."""
    url = url.strip()
    if len(url) > LONGEST_URL or re.search(r"[\s\\]", url):
        return None
    if "://" not in url:
        match = _SCP.fullmatch(url)
        return match and _remote(match["named"] or match["dotted"], match["path"])
    try:
        parts = urlsplit(url)
        port = parts.port if "http" in parts.scheme and parts.port not in (80, 443) else None
    except ValueError:
        return None
    if parts.scheme not in _SCHEMES or not parts.hostname:
        return None
    return _remote(f"{parts.hostname}:{port}" if port else parts.hostname, parts.path)


def _remote(host: str, path: str) -> Remote | None:
    # Kustomize puts a folder after `//`, and GitLab a page after `/-/`.
    parts = re.split(r"//|/-/", path.strip("/"))[0].removesuffix(".git").split("/")
    return Remote(host.lower(), "/".join(parts)) if len(parts) > 1 and all(map(_PART.fullmatch, parts)) else None
