"""A client's edits to its items, as edits to the session's history."""

from __future__ import annotations

from dataclasses import replace

from toolkit.errors import InputError, require
from toolkit.events import Event, Transcript
from toolkit.generation.message import Call, Message, check_text
from toolkit.session import StreamingSession
from toolkit.web.protocols.realtime.items import Item, Items, Refusal, call_item
from toolkit.wire import realtime as wire
from toolkit.wire.realtime import Json, field, optional

MAX_ID = 512  # characters
MAX_ITEMS, MAX_CHARACTERS = 4096, 2_000_000  # past these, a client can add no item


class HistoryEditor:
    """Each method that edits returns the session's events."""

    def __init__(self, session: StreamingSession, items: Items) -> None:
        self._session, self._items = session, items
        self._sizes: dict[Item, int] = {}  # of those that the client made

    def create(self, given: Json, after: str | None) -> list[Event]:
        require(not self._session.engine.capabilities.duplex, "a duplex model takes no typed messages")
        items = self._items.items
        item, message = _read(given)
        if any(other.id == item.id for other in items):
            raise Refusal("item_create_duplicate_item_id", f"there is already an item {item.id!r:.60}")
        size = len(str(item.fields))
        fits = len(self._sizes) < MAX_ITEMS and sum(self._sizes.values()) + size <= MAX_CHARACTERS
        require(fits, "the conversation is full; delete some of its items")
        index = 0 if after == "root" else len(items)
        if after not in (None, "root") and (previous := self._items.find(after)) in items:
            index = items.index(previous) + 1
        events = self._insert(message, index)
        self._sizes[item] = size
        self._items.add(item, index)
        return events

    def take_question(self) -> tuple[Item, str] | None:
        """Lift a message that the user has just typed out of the history, to be the next turn's text."""
        items, history = self._items.items, self._session.history
        typed = history and history[-1].role == "user" and history[-1].audio is None
        if typed and items and items[-1].id == history[-1].id:
            self._session.delete(history[-1].id)
            return items[-1], history[-1].text
        return None

    def keep_question(self, heard: list[Item], asked: Transcript | None) -> list[Event]:
        """Put back the words of a failed response's items, which the session has dropped with the turn."""
        heard = [item for item in heard if item in self._items.items]
        if not heard or any(map(heard[-1].holds, self._session.history)):
            return []
        item, events = heard.pop(), []
        text = item.fields["content"][0].get("text") or (asked.text if asked else "")
        message = Message("user", text, audio=asked.audio if asked else None, id=item.id)
        try:
            require(text or message.audio is not None, "the recogniser failed")
            events, item.turn = self._insert(message, self._items.items.index(item)), None
        except InputError:  # it cannot be answered, and the response's failure has said why
            heard.append(item)
        for other in heard:
            self._remove(other)
        return events

    def drop_forgotten(self, open_items: list[Item]) -> None:
        """Delete the items that the history no longer holds, but for those that have still to enter it."""
        for item in list(self._items.items):
            if item not in open_items and not any(map(item.holds, self._session.history)):
                self._remove(item)

    def retrieve(self, name: str) -> None:
        item = self._items.find(name, "item_retrieve_invalid_item_id")
        said = [m.text for m in self._session.history if item.holds(m) and m.role == "assistant"]
        if item.role == "assistant" and said:  # an interruption may have cut it
            (part,) = item.fields["content"]
            part["text" if "text" in part else "transcript"] = "".join(said)
        self._items.tell("conversation.item.retrieved", {"item": item.fields})
        if item not in self._items.items:  # or the client would put it back in its own list
            self._items.remove(item)

    def delete(self, item: Item) -> list[Event]:
        """Audio that was committed in parts is one message, so its items go together."""
        if item not in self._items.items:
            self._items.remove(item)
            return []
        alike = (item.turn, "user") if item.role == "user" and item.turn is not None else None
        for other in [o for o in self._items.items if o is item or (o.turn, o.role) == alike]:
            self._remove(other)
        announced = {other.fields.get("call_id") for other in self._items.items if other.turn == item.turn}
        kept = (_without(item, m, announced) if item.holds(m) else m for m in self._session.history)
        return self._session.set_history([message for message in kept if message])

    def cut(self, item: Item, samples: int) -> list[Event]:
        """For a reply whose word times are gone: keep the share of its words that was played."""
        history = list(self._session.history)
        places = [n for n, m in enumerate(history) if item.holds(m) and m.role == "assistant"]
        words = sum(len((history[n].text + history[n].unheard).split()) for n in places)
        left = round(words * samples / item.samples) if item.samples else words
        for n in places:
            text, unheard = history[n].text, history[n].unheard
            if len(parts := text.split(maxsplit=left)) > left:
                heard = text.removesuffix(parts[-1]).rstrip()
                history[n] = replace(
                    history[n], text=heard, unheard=text[len(heard) :] + unheard, frames=None
                )
            left = max(0, left - len(text.split()))
        return self._session.set_history(history)

    def _insert(self, message: Message, index: int) -> list[Event]:
        """Before the messages of the items from `index` on."""
        history = self._session.history
        later = (
            n for item in self._items.items[index:] for n, kept in enumerate(history) if item.holds(kept)
        )
        return self._session.add(message, next(later, None))

    def _remove(self, item: Item) -> None:
        self._sizes.pop(item, None)
        self._items.remove(item)


def _without(item: Item, message: Message, announced: set[str | None]) -> Message | None:
    """What other items need of a message. A reply and its calls are one message, but several items."""
    if item.role:
        calls = tuple(call for call in message.calls if call.id in announced)
        return replace(message, text="", unheard="", frames=None, calls=calls) if calls else None
    calls = tuple(call for call in message.calls if call.id != item.fields["call_id"])
    return replace(message, calls=calls) if item.turn is not None and (calls or message.text) else None


def _read(given: Json) -> tuple[Item, Message]:
    name = optional(given, "id", str) or wire.new_id("item")
    require(len(name) <= MAX_ID, f"an id is limited to {MAX_ID} characters")
    match optional(given, "type", str) or "message":
        case "message":
            role, parts = given.get("role"), field(given, "content", list)
            require(role in ("system", "user", "assistant"), "a message's role is system, user or assistant")
            text = "\n".join(map(_words, parts))
            check_text(text, "the message")
            require(text.strip(), "the message is empty")
            return Item(wire.text_item(name, given["role"], text)), Message(given["role"], text, id=name)
        case "function_call":
            call = Call(_text(given, "call_id"), _text(given, "name"), _text(given, "arguments"))
            return Item(call_item(name, call)), Message("assistant", "", calls=(call,), id=name)
        case "function_call_output" as kind:
            call_id, output = _text(given, "call_id"), _text({"output": ""} | given, "output")
            fields = {"id": name, "object": "realtime.item", "type": kind, "status": "completed"}
            item = Item({**fields, "call_id": call_id, "output": output})
            return item, Message("tool", output, call_id=call_id, id=name)
        case kind:
            raise InputError(f"an item is a message, function_call or function_call_output, not {kind!r:.40}")


def _words(part: object) -> str:
    """A part's text, or the transcript that comes with its audio."""
    if isinstance(part, dict) and part.get("type") in ("input_text", "output_text", "text"):
        return field(part, "text", str)
    if isinstance(part, dict) and (transcript := optional(part, "transcript", str)):
        return transcript
    raise InputError("a message is made of input_text, output_text, or audio with its transcript")


def _text(values: Json, name: str) -> str:
    check_text(text := field(values, name, str), name)
    return text
