import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rootcall.app.config import load_config
from rootcall.packs.git import Settings, load
from rootcall.packs.git.hosts import Hosts
from rootcall.packs.git.remotes import Remote, parse_remote
from rootcall.plugin import BackendError, InputError


@pytest.mark.parametrize(
    "url",
    [
        "https://github.com/acme/shop",
        " https://GitHub.com:443/acme/shop.git/\n",
        "https://bot:hunter2@github.com/acme/shop.git?ref=v1#main",
        "git+https://github.com/acme/shop.git//deploy/prod",
        "ssh://git@github.com:22/acme/shop.git",
        "git@github.com:acme/shop.git",
        "github.com:acme/shop",
    ],
)
def test_every_form_of_a_url_names_the_same_repository(url):
    assert parse_remote(url) == Remote("github.com", "acme/shop")


@pytest.mark.parametrize(
    "url",
    ["/srv/shop", "C:/code/shop", "file:///a/b", "ext::sh -c id", "https://h/a", "https://h/a/../b", "https://h/a/%2e"],
)
def test_other_text_names_none(url):
    assert parse_remote(url) is None


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.sampled_from(["https://h/", "git@h:", ""]), st.text("ab/.-:@?#%[\\ ", max_size=12))
def test_a_project_cannot_leave_its_place_in_a_path(start, rest):
    if remote := parse_remote(start + rest):
        assert all(part.strip(".") and not set(part) & set("?#%\\ ") for part in remote.project.split("/"))


def test_only_a_configured_host_is_found():
    given = {"github.com": {"token": "t"}, "git.test:3000": {"kind": "gitea", "url": "http://git.test:3000/g/api/v1"}}
    hosts = Hosts(Settings(hosts=given).hosts)
    assert hosts.of(parse_remote("git@github.com:a/b")).settings.url == "https://api.github.com"
    for url in ("git@git.test:a/b.git", "http://git.test:3000/g/a/b"):
        host = hosts.of(remote := parse_remote(url))
        assert (host.api_path(remote), host.web_url(remote)) == ("/repos/a/b", "http://git.test:3000/g/a/b")
    for url in ("https://github.com.other.test/a/b", "https://github.com@other.test/a/b", "http://git.test:9/a/b"):
        with pytest.raises(BackendError, match=r"not under packs\.git\.hosts"):
            hosts.of(parse_remote(url))


def test_a_clone_is_relative_to_the_configuration_and_a_url_is_left_alone(tmp_path):
    file = tmp_path / "rootcall.yaml"
    file.write_text("packs:\n git:\n  hosts:\n   github.com:\n  repositories: {a: code/a, b: 'git@github.com:x/b'}")
    found = Settings(**load_config(file).packs["git"])
    assert (found.repositories["a"].path, found.repositories["b"].remote.project) == (tmp_path / "code/a", "x/b")
    assert list(found.hosts) == ["github.com"]


def test_a_private_host_needs_its_kind():
    with pytest.raises(InputError, match=r"'hosts\.git\.test\.kind' is required"):
        load({"hosts": {"git.test": {"token": "t"}}})
