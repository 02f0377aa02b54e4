import asyncio
import json
import sys
import time
from pathlib import Path

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rootcall.core.errors import BackendError, InputError
from rootcall.core.values import validated
from rootcall.sdk.templates import Template
from rootcall.sdk.templates.shell import Script

AWKWARD = "a b; touch ran $(touch ran) `touch ran` ' \" \\ * $HOME {{ 7*7 }} | & > ran\nEOF\ntouch ran é"


def runner(**given):
    return validated(Template, given, "tool").compiled()


def ran(command, parameters=None, **arguments):
    return asyncio.run(runner(command=command, parameters=parameters or {}).prepare(arguments).run())


@pytest.mark.parametrize(
    "command",
    [
        "printf %s {{ x }}",
        'printf %s "{{ x }}"',
        "printf %s '{{ x }}'",
        "printf %s $'{{ x }}'",
        'printf %s "$(printf %s "{{ x }}")"',
        'printf %s "`printf %s {{ x }}`"',
        'X={{ x }}\nprintf %s "$X"',
        'printf %s "${UNSET:-{{ x }}}"',
        "cat <<EOF\n{{ x }}\nEOF",
        "cat <<< {{ x }}",
        "# it's a {{ comment }}\nprintf %s {{ x | trim }} # and so's this",
        'show() { printf %s "$1"; }; show {{ x }}',
        'printf %s "$(case a in a|b) printf %s {{ x }};; esac)"',
        "{% set y = x %}{% for z in [y] %}printf %s {{ z }}{% endfor %}",
        "{% set x = x | default('a') %}printf %s {{ x }}",
        "printf %s {{ x }}{% if namespace %} -n {{ namespace }}{% endif %}",
        'A=({{ x }}); [[ ${#A[@]} == 1 && -n "$A" ]] && printf %s "${A[0]}"',
        ["printf", "%s", "{{ x }}"],
    ],
)
def test_a_value_arrives_whole_and_is_never_run(command):
    assert ran(command, x=AWKWARD) == AWKWARD
    assert not Path("ran").exists()


@settings(max_examples=40)
@given(st.text("ab '\"`$(){};|&<>\\\n*!#~=", min_size=1), st.sampled_from(["{{ x }}", '"{{ x }}"', "'{{ x }}'"]))
def test_any_text_stays_one_argument(text, place):
    assert ran(f"printf '[%s]' {place}", x=text) == f"[{text}]"


@given(st.text("a '\"`$(){}[];|&<>\\\n#=E-", max_size=30))
def test_any_shell_text_is_read_or_refused(text):
    try:
        assert Script(text).text == text
    except InputError as error:
        assert "its command" in str(error)


@pytest.mark.parametrize(
    ("command", "role"),
    [
        ("{{ x }} --version", "the program"),
        ("true && sudo -u app {{ x }}", "the program"),
        ("timeout 5 /opt/{{ x }}", "the program"),
        ("kubectl exec web -- {{ x }}", "the program"),
        ("X={{ x }}; $X", "the program"),
        ("eval echo {{ x }}", "run as code"),
        ('Y=$(echo {{ x }}); eval "$Y"', "run as code"),
        ('f() { eval "$1"; }\nf {{ x }}', "run as code"),
        ('eval "$(basename {{ x }})"', "run as code"),
        ("bash -c 'echo {{ x }}'", "run as code"),
        ("docker exec web /bin/sh -cx {{ x }}", "run as code"),
        ('kubectl exec web -- sh -c "cat {{ x }}"', "run as code"),
        (["sh", "-c", "echo {{ x }}"], "run as code"),
        ("echo {{ x }} | tr a b | sh", "run as code"),
        ("bash <<EOF\necho {{ x }}\nEOF", "run as code"),
        ("cat <<EOF\n  $(eval {{ x }})\nEOF", "run as code"),
        ("cat <<EOF\n`eval {{ x }}`\nEOF", "run as code"),
        ("echo ${HOME#$(eval {{ x }})}", "run as code"),
        ("echo ${UNSET:-`eval {{ x }}`}", "run as code"),
        ("echo `date` `eval {{ x }}`", "run as code"),
        ("echo {{ x }} | xargs ls", "run as code"),
        ("python3 -c 'print(\"{{ x }}\")'", "run as code"),
        ("awk '/{{ x }}/' log", "run as code"),
        ("sed -e s/a/b/ -e 's/{{ x }}/y/' log", "run as code"),
        ("psql -c \"select '{{ x }}'\"", "run as code"),
        ("ssh web cat {{ x }}", "run as code"),
        ("{% if y %}eval {{ x }}{% else %}true{% endif %}", "run as code"),
        ("curl -s {{ x }}", "a host"),
        ("curl http://{{ x }}/health", "a host"),
        ("curl http://api.test{{ x }}", "a host"),
        ('curl "$BASE{{ x }}"', "a host"),
        ("kubectl get pods --server={{ x }}", "a host"),
        ("ls --{{ x }}", "an option"),
        ("date > {{ x }}", "any file"),
        ("PATH={{ x }} ls", "a setting"),
    ],
)
def test_a_template_that_cannot_be_made_safe_is_refused_at_load(command, role):
    with pytest.raises(InputError, match=f"'x' would be {role}"):
        runner(command=command)


@pytest.mark.parametrize(
    "command",
    [
        "kubectl describe node {{ x }} | grep -c {{ x }}",
        "kubectl logs {{ x }} -c {{ x }} | awk '{print $1}' | xargs echo",
        "kubectl exec {{ x }} -- sh -c 'cat /etc/hosts'",
        "python3 report.py -c {{ x }}",
        "python3 -c 'import sys; print(sys.argv)' {{ x }}",
        "bash -e ./check.sh {{ x }}",
        "awk -v name={{ x }} '$1 == name' log",
        'curl -H "X-Team: {{ x }}" -d {{ x }} "$BASE/items/{{ x }}?q={{ x }}"',
        "timeout {{ x }} sleep 1 > /tmp/{{ x }}.log 2>&1",
    ],
)
def test_usual_commands_load(command):
    assert runner(command=command).schema["required"] == ["x"]


@pytest.mark.parametrize(
    ("command", "value", "rule"),
    [
        ("ls {{ x }}", "--all", "option"),
        ("ls '{{ x }}'", "-l", "option"),
        (["ls", "{{ x }}"], "-l", "option"),
        ("ls {{ y | default('') }}{{ x }}", "-l", "option"),
        ('X={{ x }}; ls "$X"', "-l", "option"),
        ("X={{ x }}; ls $X", "a -l", "one word"),
        ("cat logs/{{ x }}", "../key", "leaves a folder"),
        ("echo $(( {{ x }} + 1 ))", "y", "whole number"),
        ("[[ {{ x }} -gt 1 ]]", "a[$(touch ran)]", "after a"),
        ("ls {{ x }}", "a\0b", "printable"),
        ("ls {{ x }}", "a" * 9000, "at most"),
        ("ls {{ x }}", "", "required"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_value_that_its_place_would_misread_is_refused(command, value, rule):
    with pytest.raises(InputError, match=rule):
        runner(command=command).prepare({"x": value})


def test_a_narrow_parameter_may_stand_where_free_text_may_not():
    assert ran("sh -c 'echo {{ x }}'", {"x": {"type": "integer"}}, x="7") == "7"
    assert ran("echo {{ x }} a", {"x": {"default": "-n"}}) == "a"
    assert ran("echo {{ x }} a", {"x": {"enum": ["-n", "-e"]}}, x="-n") == "a"
    assert ran("sh -c 'echo {{ x }}'", {"x": {"pattern": ".*"}}, x="web-1") == "web-1"
    for parameter, value in [({"pattern": ".*"}, "a; b"), ({"pattern": "a"}, "ab"), ({"type": "integer"}, -1)]:
        with pytest.raises(InputError, match="'x'"):
            ran("sh -c 'echo {{ x }}'", {"x": parameter}, x=value)


def test_optional_parameters_defaults_and_lists():
    command = "printf '[%s]' {{ '-n ' ~ ns if ns else '-A' }} {{ tail | default(5) }} {{ names }} --since={{ since }}"
    parameters = {"names": {"type": "array", "required": False}, "since": {"default": "-1h"}}
    assert ran(command, parameters) == "[-A][5][--since=-1h]"
    assert ran(command, parameters, ns="a b", tail=9, names=["c d", "e"]) == "[-n][a b][9][c d][e][--since=-1h]"
    assert ran(["printf", "[%s]", "{{ names }}", "{{ since }}."], parameters, names=["c d"], since="x") == "[c d][x.]"


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"script": "#!/usr/bin/env python3\nprint('{{ x }}')"}, "only in a shell script"),
        ({"script": "cat <<'EOF'\n{{ x }}\nEOF"}, "here-document"),
        ({"command": "docker ps --format '{{.Names}}'"}, "raw"),
        ({"command": "{% include 'other' %}"}, "only 'if'"),
        ({"command": "echo " + "$(" * 100}, "nests"),
        ({"command": "ls", "http": {"url": "http://a"}}, "one of"),
        ({"http": {"url": "http://{{ x }}/a"}}, "would be a host"),
        ({"http": {"url": "http://api.test{{ x }}"}}, "would be a host"),
        ({"http": {"url": "{{ x }}/a"}}, "would be a host"),
        ({"http": {"url": "http://{% if x %}a{% else %}b{% endif %}.test/"}}, "would be a host"),
        ({"http": {"url": "http://api.test/", "headers": {"host": "{{ x }}"}}}, "another host"),
    ],
)
def test_other_faults_are_named_at_load(given, words):
    with pytest.raises(InputError, match=words):
        runner(**given)


def test_a_script_in_another_language_runs():
    assert asyncio.run(runner(script=f"#!{sys.executable}\nprint('it' + \"'s\")").prepare({}).run()) == "it's"


def test_failures_say_what_happened(monkeypatch):
    with pytest.raises(BackendError, match="status 3: no such release"):
        ran("echo no such release >&2; exit 3")
    with pytest.raises(BackendError, match="more than 8 MiB"):
        ran("yes")
    with pytest.raises(BackendError, match="cannot run no-such-program"):
        ran(["no-such-program"])
    monkeypatch.setenv("ROOTCALL_TOKEN", "admin")
    assert ran('echo "[$ROOTCALL_TOKEN]"') == "[]"


@pytest.mark.slow
def test_a_command_that_outlives_its_timeout_is_ended_with_its_children():
    with pytest.raises(BackendError, match="did not end within"):
        asyncio.run(runner(command="sleep 60 & echo $! > pid; wait", timeout=1).prepare({}).run())
    pid, deadline = int(Path("pid").read_text()), time.monotonic() + 10
    while pid in [one.pid for one in psutil.process_iter(["status"]) if one.info["status"] != "zombie"]:
        assert time.monotonic() < deadline


def test_a_request_encodes_each_value_for_its_place(serve):
    server = serve(lambda request: (200, {"ok": True}))
    http = {
        "method": "post",
        "url": server.url + "/items/{{ id }}/?kind={{ kind }}&fixed=1",
        "query": {"page": "{{ page }}"},
        "headers": {"X-Who": "{{ who }}"},
        "token": "s3cret-token",
        "json": {"count": "{{ count }}", "note": "by {{ who }}", "page": "{{ page }}"},
    }
    made = runner(http=http, parameters={"count": {"type": "integer"}, "page": {"required": False}})
    arguments = {"id": "@b.test/a?b#c", "kind": "x&admin=1", "who": 'a", "admin": "1', "count": "3"}
    call = made.prepare(arguments)
    assert asyncio.run(call.run()) == {"ok": True}
    (request,) = server.requests
    assert (request.method, request.path) == ("POST", "/items/%40b.test%2Fa%3Fb%23c/?kind=x%26admin%3D1&fixed=1")
    assert json.loads(request.body) == {"count": 3, "note": 'by a", "admin": "1'}
    assert request.headers["Authorization"] == "Bearer s3cret-token"
    assert made.secrets == ["s3cret-token"] and "s3cret" not in call.shown
    for bad in ({"id": ".."}, {"id": "../admin"}, {"who": "a\r\nHost: b"}):
        with pytest.raises(InputError):
            made.prepare(arguments | bad)


def test_a_redirect_is_not_followed(serve):
    other = serve(lambda request: (200, {}))
    server = serve(lambda request: (302, b"", {"Location": other.url}))
    with pytest.raises(BackendError, match="redirects"):
        asyncio.run(runner(http={"url": server.url}).prepare({}).run())
    assert not other.requests
