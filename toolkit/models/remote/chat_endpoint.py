"""Any OpenAI-compatible chat endpoint as a cascade's chat model."""

from __future__ import annotations

import json
import os
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import httpx2

from toolkit.engine import Capabilities
from toolkit.errors import InputError, ModelError, require
from toolkit.models.remote.address import address
from toolkit.models.remote.chat_replier import EndpointReplier
from toolkit.models.remote.chat_request import Concessions, fields_of
from toolkit.models.remote.chat_stream import Reasoning
from toolkit.models.remote.event_stream import HttpClient, Refused
from toolkit.parts.replying import ReplierAdapter, ReplierModel
from toolkit.redaction import public_address, redact

KEY = "TOOLKIT_LLM_KEY"
EXACT = ("llamacpp", "vllm")  # servers that list all that they serve; the first answers to any name


class ChatEndpoint:
    """A model on a server, and what all conversations have learnt of it.

    `name` may be left out if the server lists only one. `fields` are added to each request. The environment
    `variable` holds the key.
    """

    capabilities = Capabilities(endpoint=True, tools=True, measures=True)

    def __init__(
        self, url: str, name: str | None = None, fields: Mapping[str, Any] | None = None, variable: str = KEY
    ) -> None:
        base = httpx2.URL(address(url, ("http", "https"), "/v1"))
        self._base = base.copy_with(path=base.path.removesuffix("/chat/completions"))
        key, self.fields = os.environ.get(variable, "").strip(), fields_of(fields or {})
        require(key.isascii() and key.isprintable(), f"{KEY} holds characters that no key has")
        self._http = HttpClient({"Authorization": f"Bearer {key}"} if key else {})
        self.where = public_address(str(self._base))
        with self.explained():
            self.name, model = self._choose(name)
            positions = model.get("max_model_len") or (model.get("meta") or {}).get("n_ctx")
            self.positions = int(positions or model.get("context_length") or 0) or None
        self.info = {"llm": self.name, "llm_url": self.where, "llm_backend": "remote"}
        self.conceded = Concessions()  # those with which the server last answered
        self.reasoning = Reasoning.guess(f"{self.name} {model.get('root')}", " ".join(fields or ()))

    def adapter(self) -> ReplierAdapter:
        return ReplierModel(EndpointReplier(self), self.info).adapter()

    def complete(self, body: Mapping[str, Any], wait: float) -> Generator[str, None, None]:
        """As `HttpClient.events`."""
        return self._http.events(
            self._url("chat/completions"), {"model": self.name, "stream": True, **body}, wait
        )

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turns what goes wrong with the server into a `ModelError`."""
        server = f"the chat server at {self.where}"
        try:
            yield
        except InputError:
            raise
        except Refused as error:
            said = self._complaint(error)
            raise ModelError(f"{server} answered {error.status}: {said}; {_remedy(error, said)}") from None
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            why = str(error) or "it timed out"
            raise ModelError(f"cannot reach {server} ({why}); start it, or correct --llm-url") from error
        except httpx2.HTTPError as error:
            why = str(error) or type(error).__name__
            raise ModelError(f"lost {server} ({why}); check that it still runs, then ask again") from error
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ModelError(f"{server} does not speak OpenAI's chat API; correct --llm-url") from error

    def _choose(self, name: str | None) -> tuple[str, dict[str, Any]]:
        """The model's name, and what the server says of it. Hosted services answer to more than they list."""
        response, models = self._http.get(self._url("models")), {}
        with suppress(ValueError, LookupError, TypeError):
            listed = response.json()
            models = {str(m["id"]): m for m in (listed if isinstance(listed, list) else listed["data"])}
        choices = f"{', '.join(models):.300}"
        if not name:
            require(
                len(models) < 2, f"{self.where} has {len(models)} models; choose one with --llm: {choices}"
            )
            if not models:
                refusal = Refused(response.status_code, response.text)
                said = "" if response.is_success else f" ({refusal.status}: {self._complaint(refusal)})"
                raise ModelError(
                    f"the chat server at {self.where} lists no model{said}; name one with --llm, "
                    f"or check --llm-url and the key in {KEY}"
                )
            return next(iter(models.items()))
        for known, model in models.items():
            # Gemini lists a prefix, and Ollama a default tag.
            if name in (
                known,
                known.removeprefix("models/").removesuffix(":latest"),
                *(model.get("aliases") or ()),
            ):
                return name, model
        if any(model.get("owned_by") in EXACT for model in models.values()):
            raise ModelError(f"{self.where} has no model {name!r}; set --llm to one of {choices}")
        return name, {}

    def _url(self, path: str) -> httpx2.URL:
        return self._base.copy_with(path=f"{self._base.path}/{path}")

    def _complaint(self, error: Refused) -> str:
        """What the server said, on one line and without our secrets, which some repeat."""
        said: Any = error.body
        with suppress(ValueError, AttributeError, IndexError):
            said = json.loads(said)
            said = said[0] if isinstance(said, list) else said  # Gemini's
            said = said.get("error", said)
            said = said.get("message", said)
        return " ".join(redact(str(said)).split())[:300] or "no reason given"


def _remedy(error: Refused, said: str) -> str:
    if error.retry_after:
        return f"it asks to be left for {error.retry_after:.0f} s"
    if (status := error.status) in (401, 403):
        return f"put its API key in the environment variable {KEY}"
    if status < 400 or status in (404, 405):
        return "check --llm and --llm-url, which usually ends in /v1"
    if "context" in said.lower():
        return "lower --max-context, or give the server a longer context"
    if status in (400, 422):
        return "check --llm, its part options and the tools"
    return "try again, or see the server's log"
