"""The prompt behind `rootcall chat`."""

import asyncio
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace

from rootcall.app.config import home
from rootcall.app.wiring import Options, open_runtime, open_store
from rootcall.cases.questions import answer, case_for, require_model
from rootcall.cli import approving, browse, terminal
from rootcall.cli.running import Progress
from rootcall.core.errors import InputError, RootcallError
from rootcall.gateway import Redactor
from rootcall.render import wording

SHOWN_PROPOSALS = 20
COMMANDS = {
    "/help": "list these commands",
    "/evidence": "list this case's evidence",
    "/show": "[ID] print a piece of evidence, or the report",
    "/tools": "list the tools that the model has",
    "/model": "NAME: change the model",
    "/usage": "tokens and cost so far",
    "/cases": "list recent cases",
    "/resume": "CASE: continue that case",
    "/proposals": "list proposed fixes",
    "/approve": "TOKEN: apply a proposed fix; with --dry-run, only try it",
    "/reject": "TOKEN: turn it down",
    "/new": "start a new case",
    "/exit": "leave; so does Ctrl-D",
}


class Chat:
    def __init__(self, options: Options, case: str | None) -> None:
        self._options, self._case = options, case

    def run(self) -> None:
        redactor = asyncio.run(self._checked(self._options))
        if self._case:
            self._resume(self._case)
        read = _reader(redactor)
        while True:
            try:
                line = read().strip()
                if line in ("/exit", "/quit"):
                    return
                if line.startswith("/"):
                    self._command(*line.partition(" ")[::2])
                elif line:
                    asyncio.run(self._ask(line))
            except EOFError:
                return
            except KeyboardInterrupt:
                terminal.say("Stopped. /exit or Ctrl-D leaves.")
            except RootcallError as error:
                print(f"rootcall: {wording.one_line(str(error))}", file=sys.stderr)

    async def _checked(self, options: Options) -> Redactor:
        async with open_runtime(options) as runtime:
            require_model(runtime)
            self._tools = [name for name, tool in runtime.toolbox.tools.items() if tool.for_model]
            terminal.say(f"Talking to {runtime.models[0].name}. /help lists commands.")
            return runtime.redactor

    async def _ask(self, question: str) -> None:
        progress, streaming = Progress(), sys.stdout.isatty()
        async with open_runtime(replace(self._options, **progress.hooks)) as runtime:
            case = case_for(runtime, question, self._case, self._options.window)
            self._case = case.id

            def stream(text: str) -> None:
                progress.stop()
                print(wording.printable(text), end="", flush=True)

            with progress:
                reply = await answer(case, question, on_text=stream if streaming else None)
        if reply.incomplete:
            raise RootcallError(reply.incomplete)
        if streaming:
            terminal.say("")
        terminal.print_answer(reply, streamed=streaming)

    def _resume(self, prefix: str) -> None:
        with closing(open_store()) as store:
            record = store.case(prefix)
        self._case = record.id
        terminal.say(f"Case {record.id}: {record.report.diagnosis.summary if record.report else record.signal.title}")
        if record.report and (proposal := record.report.proposal) and wording.approval_line(proposal):
            terminal.say(f"Proposed: {proposal.plan.preview} `/approve {proposal.token}` applies it.")

    def _decide(self, name: str, words: list[str]) -> None:
        """Run `/approve` or `/reject`. Only what the person types gets here, and never the model's words."""
        options = replace(self._options, bundle=None)
        match name, sorted(words):
            case "/approve", ["--dry-run", token]:
                asyncio.run(approving.preview(token, options))
            case "/approve", [token]:
                asyncio.run(approving.approve(token, options))
            case "/reject", [token]:
                asyncio.run(approving.reject(token, options))
            case _:
                raise InputError(f"{name} takes a proposal's token; /proposals lists them")

    def _command(self, name: str, argument: str) -> None:
        argument = argument.strip()
        match name, self._case:
            case "/help", _:
                terminal.show(terminal.grid(COMMANDS.items()))
            case "/tools", _:
                terminal.say(", ".join([*self._tools, "evidence_read", "python_repl"]))
            case "/cases", _:
                browse.cases()
            case "/proposals", _:
                asyncio.run(approving.listing(SHOWN_PROPOSALS))
            case "/approve" | "/reject", _:
                self._decide(name, argument.split())
            case "/new", _:
                self._case = None
                terminal.say("The next question starts a new case.")
            case "/resume", _:
                self._resume(argument or "last")
            case "/model", _:
                options = replace(self._options, model=argument or self._options.model)
                asyncio.run(self._checked(options))
                self._options = options
            case "/show" | "/evidence" | "/usage", None:
                raise InputError("there is no case yet; ask something, or /resume one")
            case "/show", str(case):
                browse.show(case, argument or None)
            case "/evidence", str(case):
                browse.show(case, ledger=True)
            case "/usage", str(case):
                with closing(open_store()) as store:
                    terminal.say(wording.spending(store.case(case).usage) or "No model has been asked yet.")
            case _:
                raise InputError(f"there is no command {name}; /help lists them")


def _reader(redactor: Redactor) -> Callable[[], str]:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        return input
    from prompt_toolkit import PromptSession
    from prompt_toolkit.completion import WordCompleter
    from prompt_toolkit.history import FileHistory

    class History(FileHistory):
        def store_string(self, string: str) -> None:
            with suppress(OSError):
                super().store_string(redactor.text(string))

    completer = WordCompleter(list(COMMANDS), meta_dict=COMMANDS, sentence=True)
    session: PromptSession[str] = PromptSession(
        history=History(home() / "history"), completer=completer, complete_while_typing=False
    )
    return lambda: session.prompt("\n› ")  # noqa: RUF001
