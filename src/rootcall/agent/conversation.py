"""A role's messages in one case. They are only ever appended: to shrink, a new conversation starts."""

from collections.abc import Sequence

from rootcall.agent.messages import Message, Part, result_of
from rootcall.core.evidence import Actor
from rootcall.core.units import CHARS_PER_TOKEN, shortened, tokens
from rootcall.gateway import Gateway
from rootcall.store.store import add_message

MESSAGE_TOKENS = 8  # what a provider adds around each part
NOTES_CHARACTERS = 1200


class Conversation:
    def __init__(self, role: str, gateway: Gateway) -> None:
        self._role, self._gateway, self._ledger = role, gateway, gateway.ledger
        self._stored: list[Message] = []
        self._opening = self._question = ""
        self.messages: list[Message] = []

    async def load(self) -> None:
        self._stored = stored = list(map(Message.model_validate, await self._ledger.messages(self._role)))
        self._opening = stored[0].text if stored else ""
        self.messages = stored[max((at for at, message in enumerate(stored) if message.fresh), default=0) :]

    def begin(self, text: str, run: str | None = None) -> list[Message]:
        """Start or continue the conversation with `text`, first closing any calls that another run left open.

        If this `run` has begun before, add nothing, and return what the model has said in it.
        """
        start = next((at for at, message in enumerate(self._stored) if run and message.run == run), None)
        if start is not None:
            self._question = self._stored[start].text if start else ""
            return [message for message in self._stored[start:] if message.speaker == "model"]
        self._question = text if self._opening else ""
        self._opening = self._opening or text
        unanswered = self.messages[-1].calls if self.messages else []
        closed = [result_of(call, "Not run: the turn ended first.", failed=True) for call in unanswered]
        self.add(Message(speaker="user", parts=(*closed, Part(kind="text", text=text)), run=run))
        return []

    def tell(self, results: Sequence[Part], text: str = "") -> None:
        self.add(Message(speaker="user", parts=(*results, *([Part(kind="text", text=text)] if text else []))))

    def add(self, message: Message) -> None:
        self.messages = [message] if message.fresh else [*self.messages, message]
        # The provider gets the model's words back exactly; the store gets them without secrets.
        clean = self._gateway.redactor.text
        parts = [
            part if part.kind == "thinking" else part.model_copy(update={"text": clean(part.text)})
            for part in message.parts
        ]
        body = message.model_copy(update={"parts": tuple(parts)}).model_dump(mode="json", exclude_defaults=True)
        self._ledger.write(lambda db: add_message(db, self._ledger.case, self._role, body | {"format": message.format}))

    @property
    def size(self) -> int:
        """In tokens, roughly."""
        return sum(tokens(part.text) + MESSAGE_TOKENS for message in self.messages for part in message.parts)

    def compact(self, budget: int, closing: str = "") -> None:
        """Start again, in about `budget` tokens, from the opening, the model's notes and the ledger's index."""
        room = (budget - MESSAGE_TOKENS) * CHARS_PER_TOKEN - len(closing)
        sections = [shortened(text, room // share) for text, share in ((self._opening, 2), (self._question, 6)) if text]
        if notes := " ".join(message.text for message in self.messages if message.speaker == "model").strip():
            sections.append(f"Your notes so far: {notes[-min(NOTES_CHARACTERS, room // 8) :]}")
        sections.append("Earlier turns were removed to save room. evidence_read reaches every result:")
        room -= sum(len(section) + 2 for section in sections)
        index: list[str] = []
        for evidence in reversed([evidence for evidence in self._ledger.values() if evidence.actor is Actor.MODEL]):
            line = f"[{evidence.id}] {shortened(evidence.call, 160)}: {evidence.status}"
            whole = f"{line}\n{shortened(evidence.digest, max(room // 2, 1))}"
            entry = whole if room > 800 else line
            if (room := room - len(entry) - 1) < 0:
                break
            index.insert(0, entry)
        self.add(Message.of("\n\n".join(filter(None, [*sections, "\n".join(index), closing])), fresh=True))
