"""What is read of processes: sizes, counts and the names of functions. Never a message, a state or a dictionary."""

import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypeVar

from rootcall.packs.beam.distribution import Call, Link
from rootcall.packs.beam.terms import Handle
from rootcall.plugin import InputError

Row: TypeAlias = dict[str, Any]
Measure: TypeAlias = Literal["memory", "mailbox", "reductions", "binaries", "gc"]
Item: TypeAlias = Literal[
    "registered_name",
    "initial_call",
    "current_function",
    "current_stacktrace",
    "status",
    "parent",
    "memory",
    "message_queue_len",
    "reductions",
    "total_heap_size",
    "garbage_collection",
    "garbage_collection_info",
]
"""All that `process_info` is ever asked for."""
T = TypeVar("T")

INTERVAL = 0.25  # seconds between the two readings that give a rate
SAMPLE = 2000  # processes that are told apart by origin; enough to find one that makes up a hundredth
FIRST_WITH_PARENTS = 25  # the OTP release
_BUSY = ("running", "runnable", "garbage_collecting")
_STARTERS = (("erlang", "apply", 2), ("proc_lib", "init_p", 5), ("proc_lib", "init_p", 3))  # these say nothing
_ANONYMOUS = re.compile(r"-(.+/\d+)-fun-\d+-")  # named by the compiler after the function that it is in
_ITEM: dict[Measure, Item] = {
    "memory": "memory",
    "mailbox": "message_queue_len",
    "reductions": "reductions",
    "binaries": "garbage_collection_info",
    "gc": "total_heap_size",
}
_KEY: dict[Measure, str] = {
    "memory": "memory_bytes",
    "mailbox": "mailbox",
    "reductions": "reductions_per_second",
    "binaries": "binary_bytes",
    "gc": "heap_bytes",
}


@dataclass(frozen=True)
class Census:
    """A node's processes or, past a limit, an even sample of them together with every registered one."""

    link: Link
    pids: list[Handle]
    total: int
    word: int
    """The size of a word, in bytes."""
    has_parents: bool

    @classmethod
    async def of(cls, link: Link, most: int) -> "Census":
        word, release = await link.each(["wordsize", "otp_release"], Call.SYSTEM_INFO)
        pids = everyone = await link.call(Call.PROCESSES)
        if len(everyone) > most:
            named = await link.each(await link.call(Call.REGISTERED), Call.WHEREIS)
            pids = list(dict.fromkeys([*spread(everyone, most), *set(named).intersection(everyone)]))
        return cls(link, pids, len(everyone), word, int(text_of(release)) >= FIRST_WITH_PARENTS)

    @property
    def cut(self) -> str | None:
        partial = len(self.pids) < self.total
        return f"{len(self.pids)} of {self.total} processes were looked at (max_processes)" if partial else None

    async def top(self, by: Measure, limit: int) -> list[Row]:
        began = asyncio.get_running_loop().time()
        sizes = await self._read(self.pids, _ITEM[by])
        if by == "binaries":
            sizes = {pid: self._binaries(info) for pid, info in sizes.items()}
        elif by == "gc":
            sizes = {pid: words * self.word for pid, words in sizes.items()}
        elif by == "reductions":
            await asyncio.sleep(INTERVAL)
            seconds = asyncio.get_running_loop().time() - began
            later = await self._read(list(sizes), "reductions")
            sizes = {pid: round((count - sizes[pid]) / seconds) for pid, count in later.items()}
        largest = sorted(filter(sizes.__getitem__, sizes), key=sizes.__getitem__, reverse=True)[:limit]
        rows = await self.described(largest)
        if by == "gc":
            for pid, collection in (await self._read(list(rows), "garbage_collection")).items():
                rows[pid] |= _collection(collection)
        return [{_KEY[by]: sizes[pid], **row} for pid, row in rows.items()]

    async def process(self, name: str) -> Row:
        """Describe one process. Its name is matched here, since sending it to the node would create an atom there."""
        wanted = name.strip().removeprefix("#PID").removeprefix(":")
        if re.fullmatch(r"<\d+\.\d+\.\d+>", wanted):
            found = [pid for pid in await self.link.call(Call.PROCESSES) if str(pid) == wanted]
        else:
            atoms = [atom for atom in await self.link.call(Call.REGISTERED) if wanted in (atom, atom_text(atom))]
            found = [pid for pid in await self.link.each(atoms, Call.WHEREIS) if str(pid).startswith("<")]
        rows = await self.described(found[:1])
        items: list[Item] = ["memory", "message_queue_len", "reductions", "total_heap_size", "current_stacktrace"]
        read = await self._read_all(list(rows), [*items, "garbage_collection", "garbage_collection_info"])
        for pid, info in read.items():
            return rows[pid] | {
                "memory_bytes": info["memory"],
                "mailbox": info["message_queue_len"],
                "reductions": info["reductions"],
                "heap_bytes": info["total_heap_size"] * self.word,
                "binary_bytes": self._binaries(info["garbage_collection_info"]),
                **_collection(info["garbage_collection"]),
                "stack": [function_text(frame[:3]) for frame in info["current_stacktrace"]],
            }
        raise InputError(f"{self.link.node} has no such process; give a registered name, or a pid like <0.84.0>")

    async def origins(self, busy: bool, limit: int) -> list[Row]:
        """Group processes by how they were started or, failing that, by their current module; largest group first."""
        pids = self.pids
        if busy:
            pids = [pid for pid, status in (await self._read(pids, "status")).items() if status in _BUSY]
        rows = (await self.described(spread(pids, SAMPLE))).values()
        groups: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            groups[row.get("started_as") or _module_of(row.get("in", ""))].append(row)
        return [
            {"count": len(group), "among": len(rows)}
            | _commonest(group, "started_as", "in", "parent")
            | {"such_as": [called(row) for row in sorted(group, key=lambda row: "name" not in row)[:3]]}
            for group in sorted(groups.values(), key=len, reverse=True)[:limit]
        ]

    async def supervisors(self) -> list[Row]:
        """List supervisors depth first. Trees come from each process's parent, so a stuck supervisor shows too."""
        if not self.has_parents:
            raise InputError(f"supervision trees need OTP {FIRST_WITH_PARENTS} or later")
        parents = await self._read(self.pids, "parent")
        calls = await self.link.each(list(parents), Call.INITIAL_CALL)
        modules = {pid: call[1] for pid, call in zip(parents, calls, strict=True) if call[0] == "supervisor"}
        children: dict[Handle, list[Handle]] = defaultdict(list)
        for pid, parent in parents.items():
            children[parent].append(pid)
        workers = {pid: [child for child in children[pid] if child not in modules] for pid in modules}
        names = await self.names([*modules, *(child for some in workers.values() for child in some[:SAMPLE])])
        rows, stack = [], [(pid, 0) for pid in reversed(modules) if parents[pid] not in modules]
        while stack:
            pid, depth = stack.pop()
            stack += [(child, depth + 1) for child in reversed(children[pid]) if child in modules]
            row = {"depth": depth, "supervisor": names[pid], "module": atom_text(modules[pid])}
            shown = sorted((names[child] for child in workers[pid][:SAMPLE]), key=lambda name: name.startswith("<"))
            rows.append(row | {"children": len(children[pid]), "workers": shown[:8]})
        return rows

    async def described(self, pids: Sequence[Handle]) -> dict[Handle, Row]:
        """Describe the processes that are still alive, in the order given."""
        items: list[Item] = ["registered_name", "initial_call", "current_function", "status"]
        infos = await self._read_all(pids, [*items, "parent"] if self.has_parents else items)
        calls = await self.link.each(list(infos), Call.INITIAL_CALL)
        parents = await self.names([info.get("parent") for info in infos.values()])
        rows = {}
        for (pid, info), call in zip(infos.items(), calls, strict=True):
            start = next((origin for origin in (call, info["initial_call"]) if origin not in _STARTERS), None)
            row = {
                "name": info["registered_name"] and atom_text(info["registered_name"]),
                "pid": str(pid),
                "status": info["status"],
                "in": function_text(info["current_function"]),
                "started_as": function_text(start),
                "parent": parents.get(info.get("parent")),
            }
            rows[pid] = {key: value for key, value in row.items() if value}
        return rows

    async def names(self, pids: Sequence[Any]) -> dict[Any, str]:
        """Return each pid's registered name, or else the pid as text. Terms that are not pids are left out."""
        distinct = [pid for pid in dict.fromkeys(pids) if isinstance(pid, Handle)]
        here = self.pids[0].node
        names = {pid: f"a process of {pid.node}" for pid in distinct if pid.node != here}
        local = [pid for pid in distinct if pid not in names]
        infos = await self._read_all(local, ["registered_name"])
        for pid in local:
            name = infos[pid]["registered_name"] if pid in infos else f"{pid} (exited)"
            names[pid] = atom_text(name) if name else str(pid)
        return names

    async def _read(self, pids: Sequence[Handle], item: Item) -> dict[Handle, Any]:
        answers = await self.link.ask(pids, Call.PROCESS_INFO, item)
        return {pid: answer[1] for pid, answer in zip(pids, answers, strict=True) if answer != "undefined"}

    async def _read_all(self, pids: Sequence[Handle], items: list[Item]) -> dict[Handle, Row]:
        answers = await self.link.ask(pids, Call.PROCESS_INFO, items)
        return {pid: dict(answer) for pid, answer in zip(pids, answers, strict=True) if answer != "undefined"}

    def _binaries(self, collection: list[tuple[str, int]]) -> int:
        return self.word * sum(words for key, words in collection if key in ("bin_vheap_size", "bin_old_vheap_size"))


def called(row: Row) -> str:
    return str(row.get("name") or row["pid"])


def spread(things: Sequence[T], most: int) -> Sequence[T]:
    return things if len(things) <= most else [things[place * len(things) // most] for place in range(most)]


def text_of(characters: list[int]) -> str:
    return "".join(map(chr, characters))


def atom_text(atom: str) -> str:
    return atom.removeprefix("Elixir.")


def function_text(function: Any) -> str | None:
    """Format a function as its module's language does: `gen_server:loop/7`, or `Process.sleep/1`."""
    match function:
        case (str(module), str(name), int(arity)) if module.startswith("Elixir."):
            if anonymous := _ANONYMOUS.fullmatch(name):
                return f"anonymous fn in {atom_text(module)}.{anonymous[1]}"
            return f"{atom_text(module)}.{name}/{arity}"
        case (str(module), str(name), int(arity)):
            return f"{module}:{name}/{arity}"
    return None


def _module_of(function: str) -> str:
    """Return the module of a function that `function_text` formatted."""
    return function.partition(":")[0] if ":" in function else function.rpartition(" ")[2].rpartition(".")[0]


def _collection(settings: list[tuple[str, Any]]) -> Row:
    return {key: value for key, value in settings if key in ("minor_gcs", "fullsweep_after")}


def _commonest(rows: list[Row], *keys: str) -> Row:
    """Return each key's commonest value, if at least half of the rows have it. `in` needs no such majority."""
    found = {key: Counter(row.get(key) for row in rows).most_common(1)[0] for key in keys}
    return {key: value for key, (value, count) in found.items() if value and (2 * count >= len(rows) or key == "in")}
