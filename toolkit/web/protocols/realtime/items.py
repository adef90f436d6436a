"""The conversation as the client sees it: a list of items."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from toolkit.errors import InputError
from toolkit.generation.message import Call, Message
from toolkit.wire import realtime as wire
from toolkit.wire.realtime import Json

REMEMBERED = 16  # items that we took back, of which a client may still speak


class Refusal(InputError):
    """With the code that OpenAI's clients look for."""

    def __init__(self, code: str, text: str) -> None:
        super().__init__(text)
        self.code = code


@dataclass(eq=False)
class Item:
    fields: Json  # as the protocol has it
    turn: int | None = None  # of the session, if that made its messages; else one message has its id
    samples: int = 0  # of its audio, as the engine made it
    rate: int = wire.RATE

    @property
    def id(self) -> str:
        return str(self.fields["id"])

    @property
    def role(self) -> str | None:
        return self.fields.get("role")

    def holds(self, message: Message) -> bool:
        if self.turn is None:
            return message.id == self.id
        return message.turn == self.turn and (message.role == "user") == (self.role == "user")


class Items:
    """Sends events, and keeps the list that they describe."""

    def __init__(self, send: Callable[[str], None]) -> None:
        self._send = send
        self.items: list[Item] = []
        self.withdrawn: deque[Item] = deque(maxlen=REMEMBERED)

    def tell(self, kind: str, fields: Json | None = None) -> None:
        self._send(wire.encode(kind, fields))

    def find(self, name: str, code: str = "item_not_found") -> Item:
        for item in (*self.items, *self.withdrawn):
            if item.id == name:
                return item
        raise Refusal(code, f"there is no item {name!r:.60}")

    def add(self, item: Item, index: int | None = None) -> None:
        self.items.insert(len(self.items) if index is None else index, item)
        self.announce("conversation.item.added", item)
        if item.fields["status"] == "completed":
            self.announce("conversation.item.done", item)

    def announce(self, kind: str, item: Item) -> None:
        index = self.items.index(item)
        self.tell(
            kind, {"previous_item_id": self.items[index - 1].id if index else None, "item": item.fields}
        )

    def remove(self, item: Item) -> None:
        if item in self.items:
            self.items.remove(item)
            self.withdrawn.appendleft(item)
        self.tell("conversation.item.deleted", {"item_id": item.id})


def call_item(name: str, call: Call, status: str = "completed") -> Json:
    fields = {"call_id": call.id, "name": call.name, "arguments": call.arguments}
    return {"id": name, "object": "realtime.item", "type": "function_call", "status": status, **fields}
