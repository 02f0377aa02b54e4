"""A real Elixir application on loopback, built and started as a Mix release, and ways to make it ill."""

import os
import subprocess
from pathlib import Path

from lab.erlang import LIMITS, LOOPBACK, Erlang
from lab.servers import program

PROJECT = """
defmodule Shop.MixProject do
  use Mix.Project
  def project, do: [app: :shop, version: "1.0.0", releases: [shop: [include_erts: false]]]
  def application, do: [mod: {Shop.Application, []}, extra_applications: [:logger]]
end
"""
# Its `Shop.Orders` runs each expression that is put in the node's folder.
APPLICATION = """
defmodule Shop.Application do
  use Application

  def start(_type, _arguments) do
    children = [
      {Registry, keys: :unique, name: Shop.Registry},
      {DynamicSupervisor, name: Shop.Carts},
      {Task.Supervisor, name: Shop.Tasks},
      Shop.Ledger,
      Shop.Cache,
      {Task, &Shop.Orders.obey/0}
    ]

    Supervisor.start_link(children, strategy: :one_for_one, name: Shop.Supervisor)
  end
end

defmodule Shop.Ledger do
  use GenServer
  def start_link(_), do: GenServer.start_link(__MODULE__, [], name: __MODULE__)
  def init(state), do: {:ok, state}
  def handle_cast(:hang, state), do: {:noreply, [Process.sleep(:infinity) | state]}
end

defmodule Shop.Cart do
  use GenServer
  def start_link(id), do: GenServer.start_link(__MODULE__, id, name: {:via, Registry, {Shop.Registry, id}})
  def open(id), do: DynamicSupervisor.start_child(Shop.Carts, {__MODULE__, id})
  def init(id), do: {:ok, id}
end

defmodule Shop.Cache do
  use Agent
  def start_link(_), do: Agent.start_link(fn -> :ets.new(Shop.Pages, [:public, :named_table]) end, name: __MODULE__)
end

defmodule Shop.Report do
  def start, do: Task.Supervisor.start_child(Shop.Tasks, fn -> spin() end)
  def spin, do: spin()
end

defmodule Shop.Orders do
  def obey do
    with {:ok, text} <- File.read("order") do
      File.rm!("order")
      File.write!("answering", answer(text))
      File.rename!("answering", "answer")
    end

    Process.sleep(20)
    obey()
  end

  defp answer(text) do
    text |> Code.eval_string() |> elem(0) |> inspect(limit: 20)
  catch
    _, why -> "{failed, #{inspect(why)}}"
  end
end
"""

FAULTS = {
    "process leak": "Enum.each(1..div(:erlang.system_info(:process_limit) * 3, 4), &Shop.Cart.open/1)",
    "atom growth": 'Enum.each(1..div(:erlang.system_info(:atom_limit), 2), &String.to_atom("tenant_#{&1}"))',
    "run queue": "Enum.each(1..40, fn _ -> Shop.Report.start() end)",
    "stuck mailbox": "Enum.each(0..20_000, fn _ -> GenServer.cast(Shop.Ledger, :hang) end)",
    "ets growth": ":ets.insert(Shop.Pages, Enum.zip(1..400_000, 1..400_000)); :erlang.garbage_collect()",
}


def _environment(home):
    """Elixir's scripts run the first `erl` on PATH, which must be the one that it was installed with."""
    installed = (folder / "bin" for folder in Path(program("elixir")).resolve().parents)
    beside = [str(folder) for folder in installed if (folder / "erl").exists()]
    return os.environ | {"HOME": str(home), "LC_ALL": "C.UTF-8", "PATH": os.pathsep.join([*beside, os.environ["PATH"]])}


def build(folder: Path) -> Path:
    """Returns the release's folder."""
    (folder / "lib").mkdir(parents=True)
    (folder / "mix.exs").write_text(PROJECT)
    (folder / "lib/shop.ex").write_text(APPLICATION)
    mix = Path(program("elixir")).resolve().with_name("mix")
    environment = _environment(folder) | {"MIX_ENV": "prod"}
    subprocess.run(
        [mix, "release", "--quiet", "--path", "release"],
        cwd=folder,
        env=environment,
        check=True,
        stdout=subprocess.DEVNULL,
    )
    return folder / "release"


class Elixir(Erlang):
    """A release loads every module at its start and none later, and has a cookie that Mix made."""

    def __init__(self, folder: Path, release: Path):
        self._release = release
        super().__init__(folder)

    @property
    def settings(self):
        return {"node": self.name, "cookie_file": str(self._release / "releases/COOKIE")}

    def _prepare(self):
        self.cookie = (self._release / "releases/COOKIE").read_text()
        (self.folder / "vm.args").write_text(" ".join(map(str, [*LIMITS, *LOOPBACK])))
        release = {"NODE": self.name, "DISTRIBUTION": "name", "VM_ARGS": str(self.folder / "vm.args")}
        environment = _environment(self.folder) | {f"RELEASE_{name}": value for name, value in release.items()}
        return [self._release / "bin/shop", "start"], environment

    def _order(self, expression):
        return expression
