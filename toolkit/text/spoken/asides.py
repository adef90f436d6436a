"""What is written but not said: tags, stage directions, and scripts that the voice lacks."""

from __future__ import annotations

from collections.abc import Iterator

import regex

from toolkit.text.spoken.stage import Edit

_VALUE = r"""\s*=\s*(?:"[^"<]*"|'[^'<]*'|[^\s"'<>]+)"""
_FLAGS = "disabled|checked|selected|required|controls|hidden|open|async|defer|autoplay|readonly"
_TAG = regex.compile(
    rf"</?(?P<name>[a-z][\w-]*(?::[a-z]+)?|[A-Z][A-Z\d]*)(?:\s+(?:[\w:-]+{_VALUE}|{_FLAGS}))*\s*/?>"
    r"|<!--.*?-->|<\|\w+\|>",
    regex.DOTALL,
)
_PARTS_WORDS = regex.compile(r"br|break|p|s|div|li|t[dhr]|h\d|hr", regex.IGNORECASE)

_SOUNDS = (
    "(?:sigh|laugh|cough|gasp|groan|yawn|sniff|snort|scoff|gulp)(?:s|ing)?|sob(?:s|bing)?|laughter|applause|"
    r"(?:chuckl|giggl|sniffl|inhal|exhal|sneez)(?:es?|ing)|clears? (?:\w+ )?throat|takes? a (?:deep )?breath"
)
_GESTURES = (  # these words have other uses
    "(?:smirk|wink|frown|whisper)(?:s|ing)?|(?:grin|nod|shrug|clap|hug)(?:s|.ing)?|blush(?:es|ing)?|"
    r"(?:smil|paus|wav)(?:es?|ing)|breath|music|silence|rolls? (?:\w+ )?eyes"
)
_ACT = regex.compile(
    rf"(?:\w+ly |(?:a )?(?:long|short|deep|soft|nervous|big|dramatic) )?"
    rf"(?:(?P<sound>{_SOUNDS})|{_GESTURES})\b",
    regex.IGNORECASE,
)
_WORDS = r"(?P<words>\p{L}[\p{L},'’-]*(?: [\p{L},'’-]+){0,7})"
_STARS = r"(?P<stars>\*\*(?=\p{Ll})|[*_])"
_ASIDE = regex.compile(
    rf"(?<!\S)(?:{_STARS}{_WORDS}\.?(?P=stars)(?!\*)|\({_WORDS}\)|\[{_WORDS}\](?![(\[]))"
    r"(?!\w)(?P<mark>[.,]?)[^\S\n]*"
)
_OPEN = regex.compile(rf"(?<!\S)(?:{_STARS}|[(\[]){_WORDS}(?:\.?(?:\*\*|[*_)\]]))? \Z")
_AFTER_SENTENCE = regex.compile(r"(?<=(?:\A|\n|[.!?…*])\W*)")
_AFTER_CLAUSE = regex.compile(r"(?<=(?:\A|\n|[.!?…*,;:—])\W*)")
_AFTER_ARTICLE = regex.compile(r"(?<=\b(?:the|some|of|my|your|those|these) )")
_AFTER_NOUN = regex.compile(r"(?:is|are|was|were|can|have|has|of|or)\b")
_NO_VERBS = ("yes", "thanks", "always", "this", "perhaps", "sometimes", "nothing", "everything", "anything")


class Tags:
    """HTML and SSML. `a < b`, `x<y and y>z` and `<ann@example.com>` are no tags."""

    def waits(self, text: str, start: int) -> bool:
        opened = text.rfind("<", start)
        return opened >= 0 and bool((tag := _TAG.match(text, opened, partial=True)) and tag.partial)

    def edits(self, text: str, start: int) -> Iterator[Edit]:
        for tag in _TAG.finditer(text, start):
            yield Edit(tag.start(), tag.end(), " " if _PARTS_WORDS.fullmatch(tag["name"] or "") else "")


class Directions:
    """`*sighs*` and `(laughs)`. Stars within a sentence are emphasis, and their words stay."""

    def waits(self, text: str, start: int) -> bool:
        if not (aside := _OPEN.search(text, start)):
            return False
        return bool(_ACT.match(aside["words"] + " ", partial=True)) or _stands_apart(aside)

    def edits(self, text: str, start: int) -> Iterator[Edit]:
        for aside in _ASIDE.finditer(text, start):
            if _is_direction(aside):
                ends_clause = aside["mark"] and not _AFTER_CLAUSE.match(text, aside.start())
                yield Edit(aside.start(), aside.start("mark") if ends_clause else aside.end(), "")


def _stands_apart(aside: regex.Match[str]) -> bool:
    """Stars where a sentence should begin, around a verb that does not begin like one."""
    first = aside["words"].split()[0]
    verb = first.islower() and first.endswith(("s", "ing")) and first not in _NO_VERBS
    return bool(aside["stars"] and verb and _AFTER_SENTENCE.match(aside.string, aside.start()))


def _is_direction(aside: regex.Match[str]) -> bool:
    """In doubt, the words are said: "she *smiles* a lot", "*Waves* crash", "press (pause) to stop"."""
    text, following = aside.string, aside.string[aside.end() :][:1].strip()
    sentence_follows = not aside["mark"] and (not following or following.isupper())
    if not (act := _ACT.match(aside["words"])):
        return _stands_apart(aside) and sentence_follows
    if not _AFTER_CLAUSE.match(text, aside.start()):
        verb = aside["words"].split()[0].endswith("s") and not _AFTER_ARTICLE.match(text, aside.start())
        return bool(act["sound"] and not aside["stars"]) or (sentence_follows and verb)
    subject = aside["stars"] and (aside["words"][0].isupper() or _AFTER_NOUN.match(text, aside.end()))
    return sentence_follows or not subject


class Scripts:
    """Drops letters that are not of `scripts`, and notes them. Latin and lone Greek letters have names."""

    def __init__(self, scripts: str) -> None:
        known = "".join(rf"\p{{{name}}}" for name in (*scripts.split(), "Latin", "Common", "Inherited"))
        letter = rf"[^{known}\P{{L}}]"
        self._foreign = regex.compile(rf"(?!\p{{Greek}}(?!\p{{Greek}})){letter}(?:{letter}|[\p{{M}}ー])*")
        self.skipped: list[str] = []

    def waits(self, text: str, start: int) -> bool:
        return False

    def edits(self, text: str, start: int) -> Iterator[Edit]:
        for found in self._foreign.finditer(text, start):
            self.skipped.append(found[0])
            yield Edit(found.start(), found.end(), " " if text[found.end() :][:1].isalnum() else "")
