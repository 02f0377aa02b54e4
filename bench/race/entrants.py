"""How each of the two is installed, set up and asked."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from lab.servers import program
from tests.support.models import call, submit

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Run:
    began: float
    wall: float
    cpu: float
    peak: float
    """MiB of resident memory."""
    output: str


@dataclass(frozen=True)
class Question:
    text: str
    prometheus: str
    alert: dict | None = None
    files: dict | None = None
    """The lab's logs and traces, which only rootcall can read."""
    kubeconfig: Path | None = None


class Entrant:
    name: str

    def __init__(self, environments, folder, dead_end):
        """`dead_end` is a proxy that refuses everything, so that no library's default leads off the machine."""
        self.venv, self.home = environments / self.name, folder / self.name
        self.python = self.venv / "bin/python"
        self.home.mkdir()
        self.environment = {
            "PATH": os.pathsep.join([str(Path(program("kubectl")).parent), os.defpath]),
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "OPENAI_API_KEY": "dummy-key",
            "AWS_ACCESS_KEY_ID": "dummy-key-id",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_EC2_METADATA_DISABLED": "true",
            "http_proxy": dead_end,
            "https_proxy": dead_end,
            "no_proxy": "127.0.0.1",
        }

    def _install(self, *requirements):
        """Into an empty environment, and compiled, so that neither pays for that when it is timed."""
        subprocess.run([sys.executable, "-m", "venv", "--clear", "--without-pip", self.venv], check=True)
        installer = [sys.executable, "-m", "pip", "--python", self.python, "install"]
        if uv := shutil.which("uv"):
            installer = [
                uv,
                "pip",
                "install",
                "--python",
                self.python,
                "--compile-bytecode",
                "--refresh-package=rootcall",
            ]
        subprocess.run([*installer, "--quiet", *requirements], check=True)

    def size(self, *, bytecode):
        """MiB on disk."""
        files = (path for path in self.venv.rglob("*") if bytecode or "__pycache__" not in path.parts)
        return sum(path.lstat().st_blocks for path in files) * 512 / 2**20

    def run(self, *arguments):
        record = self.home / "cost.json"
        stopwatch = [sys.executable, "-IS", Path(__file__).with_name("stopwatch.py"), record]
        output = self._output(*stopwatch, self.venv / "bin" / self.name, *arguments)
        return Run(**json.loads(record.read_text()), output=output)

    def _output(self, *command, stdin=""):
        done = subprocess.run(command, env=self.environment, cwd=self.home, input=stdin, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{self.name} failed: {done.stdout[-2000:]}{done.stderr[-2000:]}")
        return done.stdout

    def _written(self, name, document):
        (self.home / name).write_text(json.dumps(document))
        return self.home / name


class Rootcall(Entrant):
    name = "rootcall"
    conclusion = submit(None, outcome="inconclusive", cause=None, summary="Done.")

    def install(self):
        self._install("--constraint", ROOT / "constraints.txt", ROOT)

    def ask(self, question, model):
        packs = {"prometheus": {"url": question.prometheus}}
        packs |= {"files": question.files} if question.files else {}
        packs |= {"kubernetes": {"kubeconfig": str(question.kubeconfig)}} if question.kubeconfig else {}
        signal = ["--alert", self._written("alert.json", question.alert)] if question.alert else [question.text]
        config = self._written("config.yaml", {"packs": packs})
        return self.run(
            "investigate", *signal, "--config", config, "--json", *(model.flags if model else ["--no-model"])
        )

    @staticmethod
    def range_query(**arguments):
        return call("prom_range", **arguments)


class Holmes(Entrant):
    name = "holmes"
    version = "0.45.0"
    conclusion = "Done."

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.environment |= {"ENABLE_TELEMETRY": "false", "ROBUSTA_AI": "false", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        self._toolsets = []

    def install(self):
        if not any(self.venv.glob(f"lib/*/site-packages/holmesgpt-{self.version}.dist-info")):
            self._install(f"holmesgpt=={self.version}")
        listing = "from holmes.plugins.toolsets import *; print(*(one.name for one in load_builtin_toolsets()))"
        self._toolsets = self._output(self.python, "-c", listing).splitlines()[-1].split()

    def ask(self, question, model):
        """Its command line turns on every toolset that it can, so the others are turned off by name.

        It is given no cluster: its Kubernetes tools need only kubectl in order to be offered, and none is called.
        """
        toolsets = {name: {"enabled": False} for name in self._toolsets}
        toolsets["prometheus/metrics"] = {"enabled": True, "config": {"prometheus_url": question.prometheus}}
        for name in ("kubernetes/core", "kubernetes/logs") if question.kubeconfig else ():
            toolsets[name] = {"enabled": True}
        config = self._written(
            "config.yaml", {"model": "openai/gpt-4.1", "api_base": model.base_url, "toolsets": toolsets}
        )
        text = f"{question.text} {json.dumps(question.alert)}" if question.alert else question.text
        return self.run("ask", text, "--config", config, "--no-interactive", "--refresh-toolsets")

    @staticmethod
    def range_query(**arguments):
        return call("execute_prometheus_range_query", description="All of them", output_type="Plain", **arguments)

    def tokens(self, text):
        """In o200k_base, of which its environment holds a copy."""
        counting = (
            "import litellm, sys, tiktoken; print(len(tiktoken.get_encoding('o200k_base').encode(sys.stdin.read())))"
        )
        return int(self._output(self.python, "-c", counting, stdin=text).split()[-1])
