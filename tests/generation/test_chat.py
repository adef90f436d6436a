from dataclasses import asdict

import pytest
from transformers import AutoTokenizer

from toolkit import Settings
from toolkit.errors import InputError, ModelError
from toolkit.generation.chat import Chat
from toolkit.generation.message import MAX_TEXT, Message
from toolkit.generation.prompt import ChatTemplate


def test_settings_take_flat_and_nested_names():
    settings = Settings().updated({"temperature": 0.5, "chunking": {"overlap_frames": 2}, "system": "Hi"})
    assert settings.changes() == {"temperature": 0.5, "overlap_frames": 2, "system": "Hi"}
    assert Settings.from_dict(asdict(settings)) == settings


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"heat": 1}, "no setting 'heat'"),
        ({"temperature": "hot"}, "temperature must be a number"),
        ({"max_new_tokens": 0}, "max_new_tokens"),
        ({"system": "x" * (MAX_TEXT + 1)}, "the limit is 100,000"),
        ({"system": "\ud800"}, "not valid Unicode"),
    ],
)
def test_bad_settings_are_named(values, cause):
    with pytest.raises(InputError, match=cause):
        Settings().updated(values)


def test_a_template_without_a_system_role_gets_it_in_the_first_turn():
    tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
    with pytest.raises(ModelError, match="no chat template"):
        ChatTemplate(tokenizer)
    tokenizer.chat_template = (
        "{% for m in messages %}{% if m.role == 'system' %}{{ raise_exception('no') }}{% endif %}"
        "[{{ m.role }}] {{ m.content | trim }}<|endoftext|>{% endfor %}"
        "{% if add_generation_prompt %}[assistant]{% endif %}"
    )
    template, chat = (
        ChatTemplate(tokenizer),
        Chat(Settings(system="Rules"), (Message("user", "A"), Message("assistant", "B"))),
    )
    opening = "[user] Rules\n\nA<|endoftext|>[assistant] B<|endoftext|>[user] C"
    assert tokenizer.decode(template.listening(chat, "C").ids) == opening
    assert tokenizer.decode(template.answering(chat, "C").ids) == opening + "<|endoftext|>[assistant]"
