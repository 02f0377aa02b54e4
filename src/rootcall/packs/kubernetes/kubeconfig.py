"""Find a cluster's address and credentials, from kubeconfig files or from inside a pod.

lightkube 1.0 is not used because it refuses exec plugins of `client.authentication.k8s.io/v1`.
"""

import base64
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, urlsplit

from rootcall.packs.kubernetes.documents import documents
from rootcall.packs.kubernetes.objects import Fields
from rootcall.packs.kubernetes.settings import SignIn
from rootcall.plugin import InputError
from rootcall.sdk.files import read_file
from rootcall.sdk.text import decoded, listed

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_REPLACED_PROVIDERS = {"gcp": "gke-gcloud-auth-plugin", "azure": "kubelogin"}


@dataclass(frozen=True, kw_only=True, repr=False)
class Access:
    server: str
    namespace: str | None = None
    ca: str = ""
    """PEM text, like `certificate` and `key`."""
    insecure: bool = False
    server_name: str = ""
    proxy: str = ""
    certificate: str = ""
    key: str = ""
    token: str = ""
    token_file: Path | None = None
    id_token: Callable[[], str] | None = field(default=None, compare=False)
    """Reads the oidc auth-provider's token again, since kubectl replaces it in the file."""
    basic: str = ""
    """A user's name and password, as HTTP Basic encodes them."""
    plugin: Fields = field(default_factory=lambda: Fields({}))
    headers: tuple[tuple[str, str], ...] = ()


def access_of(settings: SignIn) -> Access:
    if settings.in_cluster:
        return in_cluster(os.environ, SERVICE_ACCOUNT)
    return from_files(settings.kubeconfig or "", settings.context)


def in_cluster(environment: Mapping[str, str], folder: Path) -> Access:
    if not (host := environment.get("KUBERNETES_SERVICE_HOST")):
        raise InputError("in_cluster is set, but this is not a pod: KUBERNETES_SERVICE_HOST is not set")
    return Access(
        server=f"https://{f'[{host}]' if ':' in host else host}:{environment.get('KUBERNETES_SERVICE_PORT', '443')}",
        namespace=decoded(read_file(folder / "namespace")).strip(),
        ca=decoded(read_file(folder / "ca.crt")),
        token_file=folder / "token",
    )


def from_files(joined: str, context: str | None) -> Access:
    """Merge kubeconfig files as kubectl does: empty or missing ones are skipped, and the first to set a name wins."""
    paths = [Path(part).expanduser() for part in joined.split(os.pathsep) if part]
    entries: dict[str, dict[str, tuple[Fields, Path]]] = {"context": {}, "cluster": {}, "user": {}}
    present = [path for path in paths if os.path.exists(path)] or paths  # noqa: PTH110 - it never raises
    texts = {path: decoded(read_file(path)) for path in present}
    for path in [path for path, text in texts.items() if text.strip()] or present:
        config = Fields(next(iter(documents(texts[path], str(path))), None))
        context = context or config.text("current-context").strip()
        for section, named in entries.items():
            for entry in config.each(f"{section}s"):
                named.setdefault(entry.text("name").strip(), (entry.at(section), path.absolute().parent))

    def entry_of(section: str, name: str) -> tuple[Fields, Path]:
        if name.strip() not in entries[section]:
            known = listed(sorted(entries[section]), 8) or "none"
            raise InputError(f"{joined} has no {section} {name!r}; it has {known}")
        return entries[section][name.strip()]

    if not entries["context"]:
        raise InputError(f"{joined} is not a kubeconfig: it has no contexts")
    if not context and len(entries["context"]) > 1:
        raise InputError(
            f"{joined} has no current-context; choose {listed(sorted(entries['context']), 8)} with --context"
        )
    chosen, _ = entry_of("context", context or next(iter(entries["context"])))
    cluster, cluster_folder = entry_of("cluster", chosen.text("cluster"))
    user, user_folder = entry_of("user", chosen.text("user")) if chosen.text("user") else (Fields({}), Path())
    provider, token = user.at("auth-provider"), user.text("token").strip()
    if provider.raw and provider.text("name") != "oidc":
        plugin = _REPLACED_PROVIDERS.get(provider.text("name"), "an exec plugin")
        raise InputError(f"{joined} signs in with an auth-provider that kubectl no longer has; use {plugin}")
    is_oidc = bool(provider.raw) and not token and not user.text("tokenFile")
    password = f"{user.text('username')}:{user.text('password')}".encode(errors="replace")
    return Access(
        server=_address(cluster.text("server"), "server", joined),
        namespace=chosen.text("namespace").strip() or None,
        ca=_pem(cluster, "certificate-authority", cluster_folder),
        insecure=cluster.get("insecure-skip-tls-verify") is True,
        server_name=cluster.text("tls-server-name").strip(),
        proxy=cluster.text("proxy-url") and _address(cluster.text("proxy-url"), "proxy-url", joined),
        certificate=_pem(user, "client-certificate", user_folder),
        key=_pem(user, "client-key", user_folder),
        token=provider.at("config").text("id-token").strip() if is_oidc else token,
        id_token=(lambda: from_files(joined, context).token) if is_oidc else None,
        basic=base64.b64encode(password).decode() if user.text("username") else "",
        token_file=user_folder / user.text("tokenFile") if user.text("tokenFile") else None,
        plugin=_plugin(user.at("exec"), user_folder),
        headers=tuple((name, value) for name, value in _impersonation(user) if value),
    )


def _impersonation(user: Fields) -> Iterator[tuple[str, str]]:
    yield "Impersonate-User", user.text("as")
    yield "Impersonate-Uid", user.text("as-uid")
    yield from (("Impersonate-Group", group) for group in user.texts("as-groups"))
    for key, values in user.at("as-user-extra").raw.items():
        name = f"Impersonate-Extra-{quote(str(key), safe='', errors='replace')}"
        yield from ((name, str(value)) for value in (values if isinstance(values, list) else ()))


def _address(text: str, key: str, where: str) -> str:
    text = text.strip()
    try:
        parts = urlsplit(text if "://" in text else f"https://{text}")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and text.isprintable():
            return parts.geturl().rstrip("/")
    except ValueError:
        pass
    raise InputError(f"{where}: the cluster's {key} must be an address like https://host:6443")


def _pem(entry: Fields, key: str, folder: Path) -> str:
    if data := entry.text(f"{key}-data"):
        try:
            return decoded(base64.b64decode(data))
        except ValueError:
            raise InputError(f"the kubeconfig's {key}-data is not base64") from None
    return decoded(read_file(folder / entry.text(key).strip())) if entry.text(key) else ""


def _plugin(plugin: Fields, folder: Path) -> Fields:
    """Resolve an exec plugin's command.

    A command with a slash in it is relative to the kubeconfig; any other is looked for on PATH.
    """
    command = plugin.text("command")
    return Fields(plugin.raw | {"command": str(folder / command)}) if os.sep in command else plugin
