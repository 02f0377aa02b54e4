"""The rest of deploy/. There is no container engine or service manager here, so their commands are run without them."""

import json
import os
import re
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from lab.servers import Alertmanager, fetch, wait_for
from tests.conftest import require
from tests.support.served import TOKEN, webhook

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def test_the_chart_and_the_image_name_this_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((DEPLOY / "helm/rootcall/Chart.yaml").read_text())["appVersion"] == version
    assert f"rootcall:{version}" in (DEPLOY / "Dockerfile").read_text()


def test_the_image_runs_as_the_user_that_the_chart_and_compose_expect():
    (user,) = re.findall(r"^USER ([1-9]\d*):", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)
    assert f"runAsUser: {user}\n" in (DEPLOY / "helm/rootcall/templates/_pod.tpl").read_text()
    assert f"uid={user}," in (DEPLOY / "compose.yaml").read_text()


def test_composes_server_and_worker_finish_a_case_on_postgresql(served, postgres):
    secrets = {"ROOTCALL_TOKEN": TOKEN, "POSTGRES_PASSWORD": "dummy"}
    command = [require("docker-compose"), "--file", DEPLOY / "compose.yaml", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(command, env=os.environ | secrets))["services"]
    database, started = {"ROOTCALL_DATABASE_URL": postgres.new_database()}, []
    for name in ("server", "worker"):
        service = services[name]
        assert service["environment"]["ROOTCALL_DATABASE_URL"] == "postgresql://rootcall:dummy@postgres/rootcall"
        (mount,) = service["volumes"]
        assert mount["target"] == service["environment"]["ROOTCALL_CONFIG"]
        verb, *flags = (
            re.sub(r" --port \d+", "", shlex.join(service["command"])).replace("0.0.0.0", "127.0.0.1").split()
        )
        config = yaml.safe_load(Path(mount["source"]).read_text())
        started.append(served(config, *flags, command=verb, environment=database, ready=False))
    for one in started:
        one.wait_until_up()
    assert started[0].finished(started[0].alert())["diagnosis"]["outcome"] == "inconclusive"


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_systemd_finds_no_fault_with_the_unit(tmp_path):
    unit = tmp_path / "rootcall.service"
    unit.write_text((DEPLOY / unit.name).read_text().replace("/opt/rootcall/bin/rootcall", shutil.which("true")))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert done.returncode == 0
    assert unit.name not in done.stderr


def test_the_receiver_opens_a_case_and_the_default_receiver_still_gets_the_alert(served, serve, stack, tmp_path):
    server, usual = served(), serve(lambda request: (200, {}))
    (tmp_path / "token").write_text(server.token("alertmanager", "operator") + "\n")
    text = (DEPLOY / "alertmanager.yaml").read_text().replace("http://rootcall:8080", server.url)
    config = yaml.safe_load(text.replace("/etc/alertmanager/rootcall-token", str(tmp_path / "token")))
    config["route"]["group_wait"] = "0s"
    config["receivers"][0]["webhook_configs"] = [{"url": usual.url}]
    require("prometheus-alertmanager", "alertmanager")
    alertmanager = Alertmanager(tmp_path / "alertmanager", config=config)
    stack.callback(alertmanager.stop)

    alerts = [{"labels": one["labels"]} for one in webhook("DiskFull", severity="critical")["alerts"]]
    fetch(f"{alertmanager.url}/api/v2/alerts", json.dumps(alerts).encode(), {"Content-Type": "application/json"})
    assert "DiskFull" in json.dumps(wait_for(lambda: server.get("cases")["items"], "a case"))
    assert b"DiskFull" in wait_for(lambda: usual.requests, "the default receiver")[0].body
