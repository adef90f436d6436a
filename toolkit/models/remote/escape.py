"""Keeps text from spelling a special token of a model whose tokenizer we cannot see."""

import re

from toolkit.generation.prompt import JOINT

# How special tokens begin: <|im_start|>, </s>, <start_of_turn>, <｜User｜>, [INST], ]~b], ◁think▷
_OPENING = re.compile(r"[<\[〈◁](?=\S)|\](?=~)")


def escape(text: str) -> str:
    """Put a zero-width space after every bracket that could open one."""
    return _OPENING.sub(rf"\g<0>{JOINT}", text)
