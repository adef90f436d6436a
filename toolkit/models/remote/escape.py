"""Keeps text from spelling a special token of a model whose tokenizer we cannot see."""

import json
import re

from toolkit.generation.prompt import JOINT

# How special tokens begin: <|im_start|>, </s>, <start_of_turn>, <｜User｜>, [INST], ]~b], ◁think▷
# A square bracket that opens a list of values opens none, so JSON has a match only inside its strings.
_VALUE = r"""[\s\d"'{\[\]-]|(?:true|false|null|True|False|None|NaN|Infinity)\b"""
_OPENING = re.compile(rf"[<〈◁](?=[^\s\d=])|\[(?!{_VALUE}|$)|\](?=~)")


def escape(text: str) -> str:
    """Put a zero-width space after every bracket that could open one."""
    return _OPENING.sub(rf"\g<0>{JOINT}", text)


def unescape(text: str) -> str:
    """For what a model has copied from escaped text."""
    return re.sub(rf"(?<=[<〈◁\[\]]){JOINT}", "", text)


def escape_result(text: str) -> str:
    """JSON keeps its value: such a bracket is written as its code."""
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return escape(text)
    return _OPENING.sub(lambda bracket: f"\\u{ord(bracket[0]):04x}", text)
