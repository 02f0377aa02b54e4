"""A real Erlang node on loopback, with an epmd of its own, and ways to make it ill."""

import os
import secrets
import socket
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from lab.servers import Process, free_port, program, wait_for

LIMITS = ("+P", 2048, "+Q", 1024, "+t", 65536, "+S", "1:1", "+sbwt", "none")
LOOPBACK = ("-start_epmd", "false", "-kernel", "inet_dist_use_interface", "{127,0,0,1}")

# A small supervision tree, and a loop that runs each expression that is put in the node's folder.
APPLICATION = r"""
-module(shop).
-export([boot/0, init/1, handle_call/3, handle_cast/2, worker/1, named/2, session/0, spin/0]).

boot() ->
    {ok, _} = supervisor:start_link({local, shop_sup}, shop, shop_sup),
    obey().

obey() ->
    case file:read_file("order") of
        {ok, Text} ->
            ok = file:delete("order"),
            {ok, Tokens, _} = erl_scan:string(binary_to_list(Text)),
            {ok, Expressions} = erl_parse:parse_exprs(Tokens),
            Value = try element(2, erl_eval:exprs(Expressions, [])) catch _:Why -> {failed, Why} end,
            ok = file:write_file("answering", io_lib:format("~P", [Value, 20])),
            ok = file:rename("answering", "answer");
        _ ->
            timer:sleep(20)
    end,
    obey().

init(shop_sup) ->
    Start = {supervisor, start_link, [{local, cart_sup}, shop, cart_sup]},
    Carts = #{id => cart_sup, start => Start, type => supervisor},
    {ok, {#{}, [#{id => ledger, start => {shop, worker, [ledger]}}, Carts]}};
init(cart_sup) ->
    {ok, {#{}, [#{id => cart, start => {shop, worker, [cart]}}]}};
init(worker) ->
    {ok, []}.

worker(Name) -> gen_server:start_link({local, Name}, shop, worker, []).
handle_call(Kept, _, State) -> put(kept, Kept), {reply, ok, [Kept | State]}.
handle_cast(_, State) -> {noreply, State}.

named(Name, Work) ->
    Caller = self(),
    Pid = spawn(fun() -> register(Name, self()), Kept = Work(), Caller ! done, receive never -> Kept end end),
    receive done -> Pid end.

session() -> receive never -> ok end.
spin() -> spin().
"""

FAULTS = {
    "process leak": """shop:named(acceptor, fun() ->
        [spawn(shop, session, []) || _ <- lists:seq(1, erlang:system_info(process_limit) * 3 div 4)] end)""",
    "port leak": """shop:named(prober, fun() ->
        [gen_udp:open(0, [{ip, loopback}]) || _ <- lists:seq(1, erlang:system_info(port_limit) * 3 div 4)] end)""",
    "atom growth": """[list_to_atom("tenant_" ++ integer_to_list(N))
        || N <- lists:seq(1, erlang:system_info(atom_limit) div 2)]""",
    "run queue": "shop:named(batch, fun() -> [spawn(shop, spin, []) || _ <- lists:seq(1, 40)] end)",
    "stuck mailbox": "sys:suspend(ledger), [ledger ! {entry, N} || N <- lists:seq(1, 20000)]",
    "ets growth": """shop:named(cache, fun() ->
        ets:insert(ets:new(page_cache, []), lists:zip(lists:seq(1, 400000), lists:seq(1, 400000))),
        garbage_collect() end)""",
}


@cache
def _compiled():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "shop.erl").write_text(APPLICATION)
        command = [program("erl"), "-noshell", "-eval", "{ok, _} = compile:file(shop, [report]), halt()."]
        subprocess.run(command, cwd=folder, env=os.environ | {"HOME": folder}, check=True)
        return Path(folder, "shop.beam").read_bytes()


class Erlang:
    """The node `app@127.0.0.1`. Its limits are low, so that a leak reaches them in a moment."""

    name = "app@127.0.0.1"

    def __init__(self, folder: Path):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.epmd_port = folder, free_port()
        command, environment = self._prepare()
        self._epmd = Process([program("epmd"), "-port", self.epmd_port, "-address", "127.0.0.1"], folder / "epmd.log")
        wait_for(lambda: socket.create_connection(("127.0.0.1", self.epmd_port)).close() is None, "epmd")
        environment |= {"ERL_EPMD_PORT": str(self.epmd_port)}
        self.process = Process(command, folder / "node.log", cwd=folder, env=environment)
        self.run("1")

    def _prepare(self):
        """Writes what the node needs, and returns its command and its environment."""
        self.cookie = secrets.token_hex(16)
        (self.folder / "shop.beam").write_bytes(_compiled())
        (self.folder / ".erlang.cookie").touch(0o600)
        (self.folder / ".erlang.cookie").write_text(self.cookie)
        command = [program("erl"), *LIMITS, "-noshell", "-name", self.name, *LOOPBACK, "-s", "shop", "boot"]
        return command, os.environ | {"HOME": str(self.folder)}

    def _order(self, expression):
        return f"{expression}."

    @property
    def settings(self):
        return {"node": self.name, "cookie": self.cookie}

    def run(self, expression):
        """Evaluates it in the node, and returns the value as the node prints it."""
        answer = self.folder / "answer"
        answer.unlink(missing_ok=True)
        (self.folder / "ordering").write_text(self._order(expression))
        (self.folder / "ordering").rename(self.folder / "order")

        def answered():
            if self.process.child.poll() is not None:
                raise RuntimeError(f"the node exited: {self.process.log.read_text()[-2000:]}")
            return answer.read_text()

        if (value := wait_for(answered, "the node")).startswith("{failed,"):
            raise RuntimeError(value)
        return value

    def close(self):
        self.process.stop()
        self._epmd.stop()
