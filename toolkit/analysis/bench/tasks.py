"""Whether an agent did its task: its tool calls against those expected, turn by turn and in all."""

from __future__ import annotations

import functools
import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import scipy
from unicode_rbnf import RbnfEngine

from toolkit import events as ev
from toolkit.analysis.bench.scoring import contains
from toolkit.analysis.manifest import Clip
from toolkit.analysis.quality import respell
from toolkit.analysis.results import Row
from toolkit.analysis.trace.replies import only
from toolkit.errors import require
from toolkit.generation.tools import Tool

_DATE = re.compile(r"\d{4}-\d\d?-\d\d?|\d\d?-\d\d?-\d{4}")


def check_expected(clip: Clip, tools: Sequence[Tool]) -> None:
    """Refuse a call that no agent with these tools could make."""
    for call in clip.expect_calls or ():
        schemas = [tool.parameters for tool in tools if tool.name == call["name"]]
        names = ", ".join(dict.fromkeys(tool.name for tool in tools)) or "none; give each with --tool"
        require(schemas, f"{clip.place}: expect_calls names the tool {call['name']!r:.60}; there are {names}")
        known = dict.fromkeys(name for schema in schemas for name in schema.get("properties", ()))
        for name in call.get("arguments", ()):
            cause = f"{call['name']} has no argument {name!r:.60}; it has {', '.join(known) or 'none'}"
            require(name in known, f"{clip.place}: {cause}")


def recorded_calls(calls: Sequence[ev.ToolCall], events: Sequence[ev.Event]) -> list[Row]:
    """As a row holds them. Arguments that are not JSON stay text."""
    results, rows = {result.call_id: result for result in only(ev.ToolResult, events)}, []
    for call in calls:
        rows.append(row := {"name": call.name, "arguments": call.arguments})
        with suppress(ValueError, RecursionError):
            row["arguments"] = json.loads(call.arguments or "{}", parse_constant=str)
        if (result := results.get(call.call_id)) and result.failed:
            row["error"] = result.output
    return rows


def judge_calls(clip: Clip, turns: Sequence[Row], language: str) -> Row:
    """Those of the `turns` together. An agent that never answered is not right for having called nothing."""
    if clip.expect_calls is None:
        return {}
    calls = [call for turn in turns for call in turn.get("calls", ())]
    alive = bool(calls) or not all(turn["missed"] for turn in turns)
    failed = {"tool_failed": True} if any("error" in call for call in calls) else {}
    right = alive and calls_match(clip.expect_calls, calls, language)
    return {"expect_calls": clip.expect_calls, "calls_right": right, **failed}


def judge_task(clips: Sequence[Clip], turns: Sequence[Row], language: str) -> Row:
    """What the last turn's row says of the whole conversation. A reply without text leaves it open."""
    verdict: Row = {}
    if (goal := clips[0]).goal:
        verdict = judge_calls(goal, turns, language)
        if goal.expect:
            verdict["reply_right"] = any(contains(turn["reply"], goal.expect, language) for turn in turns)
        turns = [verdict]
    held = [
        turn.get(figure)
        for turn, clip in zip(turns, clips, strict=False)
        for figure, wanted in (("reply_right", clip.expect), ("calls_right", clip.expect_calls is not None))
        if wanted
    ]
    return verdict | ({"task_right": all(held)} if False in held or (held and all(held)) else {})


def calls_match(expected: Sequence[Mapping[str, Any]], calls: Sequence[Row], language: str = "en") -> bool:
    """Each expectation needs a call of its own, in any order. All other calls must fit an optional one."""
    fits = [
        [
            call["name"] == each["name"] and _same(each.get("arguments", {}), call["arguments"], language)
            for each in expected
        ]
        for call in calls
    ]
    table = np.array(fits, bool).reshape(len(calls), len(expected))
    optional = np.array([each.get("optional", False) for each in expected], bool)
    if (spare := len(calls) - np.count_nonzero(~optional)) < 0:
        return False
    places = np.hstack([table[:, ~optional], np.tile(table[:, optional].any(axis=1, keepdims=True), spare)])
    return bool(places[scipy.optimize.linear_sum_assignment(places, maximize=True)].all())


def _same(expected: Any, given: Any, language: str) -> bool:
    """Of a mapping, only the names that are expected."""
    if isinstance(expected, Mapping):
        return isinstance(given, dict) and all(_same(v, given.get(n), language) for n, v in expected.items())
    if isinstance(expected, list | tuple):
        as_long = isinstance(given, list) and len(given) == len(expected)
        return as_long and all(_same(*pair, language) for pair in zip(expected, given, strict=True))
    if expected is None or given is None:
        return expected is given
    return _plain(expected, language) == _plain(given, language)


def _plain(value: object, language: str) -> str:
    """Without case, and with each number in one spelling. All else counts, unlike in a word error rate."""
    text = unicodedata.normalize("NFKC", str(value)).casefold().replace("’", "'").replace("−", "-")
    text = " ".join(_in_figures(text, language).split())
    text = re.sub(r"\b0?(\d\d?)(?::00|:(\d\d))\b", r"\1\2", text)  # 7:30 is said as 730 is, and 7:00 as 7
    text = re.sub(r"(?<=\d)(?:st|nd|rd|th)\b", "", text)
    if re.fullmatch(r"-?(?:0|[1-9]\d*|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?", text):
        return (
            f"{Decimal(text.replace(',', '')):f}".rstrip("0").rstrip(".")
            if "." in text
            else text.replace(",", "")
        )
    dictated = re.fullmatch(r"\+?\(?\d(?:(?:, |[ ()-]+)?\d){2,}", text) and not _DATE.fullmatch(text)
    return re.sub(r"[ (),-]", "", text) if dictated else text


def _in_figures(text: str, language: str) -> str:
    if language != "en":
        known = _number_words(language)
        return known.get(text) or re.sub(r"[\w-]+", lambda word: known.get(word[0], word[0]), text)
    from transformers.models.whisper.english_normalizer import EnglishNumberNormalizer

    read, text = EnglishNumberNormalizer(), respell(text)
    words = "|".join(word for word in read.words if word.isalpha())
    run = rf"(?<![\w'@.-])(?:{words})(?:[ -](?:{words}))*(?![\w'@-])"
    return re.sub(run, lambda found: re.sub(r"\bone\b", "1", read(found[0].replace("-", " "))), text)


@functools.cache
def _number_words(language: str) -> dict[str, str]:
    """Up to a hundred."""
    with suppress(ValueError):  # there are no rules for it
        rules = RbnfEngine.for_language(language)
        spelt = ((n, rules.format_number(n).text_by_ruleset.values()) for n in range(101))
        return {word.casefold().replace("\u00ad", ""): str(n) for n, words in spelt for word in words}
    return {}
