"""A declared command. Values reach it as environment variables or whole arguments, never as shell text."""

import re
import shlex
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from rootcall.core.errors import InputError
from rootcall.sdk.process import output_of
from rootcall.sdk.templates.hazards import ANYWHERE, hazards
from rootcall.sdk.templates.runner import Call, Parameter, Runner
from rootcall.sdk.templates.shell import Script, variable_for
from rootcall.sdk.templates.slots import MARK, Marked, Slot, Text, variants

_COMMENT = re.compile(r"(?m)^[ \t]*#(?!!).*\{\{.*\n?")  # its braces are prose
_SHEBANG = re.compile(r"\s*#!(.*)")
_SHELL = re.compile(r"\s*(?:\S*/env\s+)?(?:\S*/)?(?:ba|da)?sh((?:\s+-[euxo]+|\s+pipefail)*)\s*")


class CommandRunner(Runner):
    def __init__(
        self,
        source: str | Sequence[str],
        declared: Mapping[str, Parameter],
        known: Mapping[str, Any],
        seconds: float,
        folder: Path | None,
    ) -> None:
        self._listed, self._seconds, self._folder = not isinstance(source, str), seconds, folder
        self._environment = () if self._listed else known.get("env", ())
        parts = [_COMMENT.sub("", source)] if isinstance(source, str) else source
        self._texts = [Text(part, known) for part in parts]
        super().__init__(self._texts, declared)
        shebang = None if self._listed else _SHEBANG.match(parts[0])
        shell = _SHELL.fullmatch(shebang[1] if shebang else "sh")
        self._interpreter = shebang[1].split() if shebang and not shell else None
        self._shell = [shutil.which("bash") or "sh", *(shell[1].split() if shell else ()), "-c"]
        if self._interpreter and self._texts[0].names:
            raise InputError(
                "parameters can be filled in safely only in a shell script; put this one in a file, and pass them "
                "to it as arguments in 'command'"
            )
        choices = {
            name: self.parameters[name].samples[: None if name in text.optional else 1]
            for text in self._texts
            for name in text.names
        }
        tried = [] if self._interpreter else [self._rendered(arguments)[1] for arguments in variants(choices)]
        for whole in {marked.text: marked for marked in tried}.values():
            self._checked(whole, values=False)

    def prepare(self, arguments: Mapping[str, Any]) -> Call:
        words, whole = self._rendered(self.bind(arguments))
        if self._interpreter:
            return Call(whole.text.strip(), partial(self._interpreted, self._interpreter, whole.text))
        script = self._checked(whole, values=True)
        if self._listed:
            program, variables = [whole.filled(part=word) for word in words], {}
            shown = shlex.join(program)
        else:
            program = [*self._shell, script.text]
            variables = {variable_for(mark): slot.text for mark, slot in whole.slots.items()}
            shown = whole.filled(lambda slot: shlex.quote(slot.text)).strip()
        return Call(shown, partial(output_of, program, variables, self._seconds, self._folder))

    def _rendered(self, arguments: Mapping[str, Any]) -> tuple[list[str], Marked]:
        """Return the command's arguments, if it is a list of them, and the whole command as shell text."""
        slots: dict[str, Slot] = {}
        parts = [text.render(arguments, slots).text for text in self._texts]
        if not self._listed:
            return [], Marked(parts[0], slots)
        words = [word for part in parts for word in ([part] if MARK.sub("", part).strip() else part.split())]
        if not words:
            raise InputError("its command names no program")
        return words, Marked(shlex.join(words), slots)

    def _checked(self, whole: Marked, *, values: bool) -> Script:
        script = Script(whole.text, self._environment)
        found = hazards(script)
        for mark, slot in whole.slots.items():
            sources = [self.parameters[name] for name in slot.parameters]
            if all(
                slot.value in (parameter.default, *parameter.single.json_schema.get("enum", ()))
                for parameter in sources
            ):
                continue  # the author's own words
            for hazard in sorted(
                [*found[mark], *ANYWHERE], key=lambda hazard: (not hazard.role, hazard.role, hazard.rule)
            ):
                if hazard.role and not all(parameter.narrow for parameter in sources):
                    raise InputError(
                        f"{slot.label} would be {hazard.role}; give it an 'enum', a 'pattern' or a number's type, "
                        "or pass it as a plain argument"
                    )
                if values and hazard.refused.search(slot.text):
                    raise InputError(f"{slot.label} {hazard.rule}")
        return script

    async def _interpreted(self, interpreter: list[str], text: str) -> str:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            return await output_of([*interpreter, file.name], {}, self._seconds, self._folder)
