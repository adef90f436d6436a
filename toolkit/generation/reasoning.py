"""Keeps a model's reasoning out of its reply."""

from __future__ import annotations

import regex

OPENING, CLOSING = "<think>", "</think>"
_TAG = regex.compile(r"<(/?)think(?:ing)?>")


class ReasoningFilter:
    """Drops what stands between `<think>` and `</think>`, and the space after it.

    A reply whose first tag is `</think>` began with reasoning, since its template opened the tag.
    """

    def __init__(self) -> None:
        self.first_tag = ""  # `OPENING` or `CLOSING`, once there has been one
        self.misread = False  # the text that earlier calls let through has proved to be reasoning
        self._held = ""  # it may be the start of a tag
        self._inside = self._begun = False
        self._spaced = False  # the space before the next word is dropped
        self._last = " "  # the last character let through

    def push(self, text: str) -> str:
        text, kept, begun = self._held + text, "", self._begun
        while (tag := _TAG.search(text, partial=True)) and not tag.partial:
            kept += self._keep(text[: tag.start()])
            if tag[1] and not self.first_tag:
                kept, self._last, self.misread = "", " ", begun
            self.first_tag = self.first_tag or (CLOSING if tag[1] else OPENING)
            text, self._inside, self._spaced = text[tag.end() :], not tag[1], self._last.isspace()
        safe = tag.start() if tag else len(text)
        self._held = text[safe:]
        return kept + self._keep(text[:safe])

    def flush(self) -> str:
        held, self._held = self._held, ""
        return self._keep(held)

    def _keep(self, text: str) -> str:
        text = "" if self._inside else text.lstrip() if self._spaced else text
        if text:
            self._spaced, self._last, self._begun = False, text[-1], True
        return text
