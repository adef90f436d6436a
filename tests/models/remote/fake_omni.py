"""A stand-in for vLLM-Omni's duplex server, with journal and resume tokens, that drops connections."""

import base64
import json
import threading
from contextlib import suppress

import numpy as np
from websockets.exceptions import ConnectionClosed

from tests.models.remote.loopback import cut

TONE = (8000 * np.sin(np.arange(12_000) / 8)).astype("<i2")


def error(code, cause=None):
    return {"type": "error", "error": {"code": code, "message": f"it says {code}", "event_id": cause}}


class FakeOmni:
    """Its model answers the first silent second after speech: half then, and half with the next second.

    `faults` maps the number of an operation, from 0, to "unread" (the link breaks before it arrives), or
    "unanswered" (it arrives, and the link breaks before any answer to it does).
    """

    def __init__(self):
        self.received, self.units, self.paths, self.faults = [], [], [], {}
        self.operations = self.resumes = self.sessions = 0
        self.resumable, self.endless = True, False
        self._lock = threading.Lock()

    def events(self, kind):
        return [event for event in self.received if event["type"] == kind]

    @property
    def audio(self):
        return np.frombuffer(b"".join(base64.b64decode(unit["audio"]) for unit in self.units), "<i2")

    def __call__(self, connection):
        first = json.loads(connection.recv())
        with self._lock:
            self.paths.append(connection.request.path)
            self.received.append(first)
            if not self._attach(connection, first):
                return
        for message in connection:
            with self._lock:
                if self._current is not connection or not self._take(json.loads(message)):
                    break
        cut(connection)

    def _attach(self, connection, first):
        if first["type"] == "session.resume":
            if not self.resumable or (first["session_id"], first["resume_token"]) != ("s", self._token):
                return connection.send(json.dumps(error("session_resume_expired")))
            self.resumes += 1
            greeting, seen = {"type": "session.resumed"}, first["last_received_server_event_seq"]
        elif "ref_audio" not in first["session"]:
            return connection.send(json.dumps(error("ref_audio_required")))
        else:
            self._journal, self._heard, self._reply = [], False, None
            self.sessions += 1
            greeting, seen = {"type": "session.created", "session": {"id": "s"}}, 0
        self._current, self._deaf, self._token = connection, False, f"token{self.resumes}"
        for event in [{**greeting, "resume_token": self._token}, *self._journal[seen:]]:
            connection.send(json.dumps(event))
        return True

    def _take(self, event):
        kind = event["type"]
        if kind.startswith("input_audio_buffer"):
            fault, self.operations = self.faults.get(self.operations), self.operations + 1
            if fault == "unread":
                return False
            self._deaf = fault == "unanswered"
        self.received.append(event)
        if kind == "input_audio_buffer.append":
            self.units.append(event)
            self._think(event)
        elif kind == "conversation.item.retrieve":
            self.emit(error("item_not_found", event["event_id"]))
        elif kind == "response.cancel" and self._reply:
            self._speak(" late")
            self._finish("cancelled")
        elif kind == "session.heartbeat":
            self.emit({"type": "session.heartbeat_ack"})
            return not self._deaf
        return True

    def _think(self, unit):
        if self._reply:
            self._speak(" there.")
            if not self.endless:
                self._finish("completed")
        elif self._heard and not (unit["is_speech"] or unit["force_listen"]):
            self._heard, self._reply = False, f"r{len(self.units)}"
            self.emit({"type": "response.created", "response_id": self._reply})
            self._speak("Hello")
        else:
            self._heard = self._heard or unit["is_speech"]
            self.emit({"type": "response.listen"})

    def _speak(self, text):
        audio = {"delta": base64.b64encode(TONE).decode(), "format": "pcm16", "sample_rate_hz": 24_000}
        self.emit({"type": "response.output_audio.delta", "response_id": self._reply, **audio})
        self.emit(
            {"type": "response.output_audio_transcript.delta", "response_id": self._reply, "delta": text}
        )

    def _finish(self, status):
        self.emit({"type": "response.done", "response_id": self._reply, "response": {"status": status}})
        self._reply = None

    def emit(self, event):
        self._journal.append({**event, "server_event_seq": len(self._journal) + 1})
        if not self._deaf:
            with suppress(ConnectionClosed):
                self._current.send(json.dumps(self._journal[-1]))
