import json
import traceback
from urllib.parse import quote_plus

import pytest

from toolkit.errors import InputError, ModelError, explain
from toolkit.models.options import EngineOptions
from toolkit.models.parts import describe, resolve
from toolkit.redaction import is_secret, public, public_address, redact, remember

SECRETS = """llm.accessToken clientSecret secretKey llm.api_key APIKEY X-API-Key apiKeys key2 key_for_eu
    accesstoken HF_TOKEN id_token refresh_tokens token_v2 dbPassword PASSWD db_pass pin Authorization
    aws_secret_access_key credentials X-Amz-Signature sig Cookie end_of_turn.token"""
OTHERS = """max_tokens maxNewTokens max_token token_log tokenizer llm.tokenizer_name eos_token pad_token_id
    first_token_ms token_gap_ms tokens keyword hotkey monkey author secretary bypass high_pass model top_k
    num_key_value_heads api_key_env key_file api-version"""


def test_a_secret_is_known_by_any_word_of_its_name():
    assert [name for name in SECRETS.split() if not is_secret(name)] == []
    assert [name for name in OTHERS.split() if is_secret(name)] == []


@pytest.mark.parametrize(
    ("name", "given", "recorded"),
    [
        ("llm.pin", 482913, "***"),
        ("llm.keys", ["hunter2", "other"], ["***", "***"]),
        ("llm.auth", {"user": "hunter2"}, {"user": "***"}),
        ("llm.extra", {"a": [{"apiKey": "hunter2", "n": 1}]}, {"a": [{"apiKey": "***", "n": 1}]}),
        ("llm.extra", '{"a":{"Token":482913},"max_tokens":9}', '{"a": {"Token": "***"}, "max_tokens": 9}'),
        ("llm.extra", "{'n': 1, 'api_key': 'hunter2'}", "{'n': 1, 'api_key': ***}"),
        ("llm.header", "Authorization: Bearer hunter2", "Authorization: ***"),
        ("llm.database", "host=a;password=hunter2;port=1", "host=a;password=***;port=1"),
        ("llm.base", "https://bob:hunter2@host/v1?model=m", "https://host/v1?model=m"),
    ],
)
def test_a_secret_is_recorded_only_as_set_and_leaves_errors(name, given, recorded):
    assert public(given, name) == recorded == public(recorded, name)
    remember(given, name)
    secret = "hunter2" if "hunter2" in str(given) else "482913"
    assert str(InputError(f"bad key '{secret}'.")) == "bad key '***'."


@pytest.mark.parametrize(
    ("name", "given"),
    [("key", ""), ("key", None), ("use_auth", "true"), ("extra", '{"n":1}'), ("llm", "my_keys:Model")],
)
def test_what_is_no_secret_stays_as_it_was_typed(name, given):
    assert public(given, name) == given


def test_an_address_keeps_what_selects():
    url = "wss://bob:pw@host/realtime?api-version=2025-04&api-key=a&model=m%2F1&code=b&access_token=c#d"
    assert public_address(url) == "wss://host/realtime?api-version=2025-04&model=m%2F1"
    assert redact(f"no answer ('{url}').") == f"no answer ('{public_address(url)}')."


def test_a_secret_is_found_however_it_is_quoted_and_a_short_one_only_as_a_word(monkeypatch):
    remember({"key": (key := 'a/b "c"\\é+d'), "pin": "test", "token": "a"})
    monkeypatch.setenv("MY_SERVICE_API_KEY", "from-the-environment")
    quoted = f"{key} {key!r} {json.dumps(key)} {quote_plus(key)} from-the-environment test a latest"
    assert redact(quoted) == """*** '***' "***" *** *** *** a latest"""


def test_no_traceback_or_repr_shows_a_parts_key():
    class Part:
        def __init__(self, **options):
            raise ValueError(f"refused {options}")

    key = "hunter2"
    options = EngineOptions(part_options={"llm.clientSecret": key})
    with pytest.raises(ModelError, match="refused") as raised:
        resolve("llm", Part, options, print)
    assert key not in f"{traceback.format_exception(raised.value)} {options} {explain(KeyError(key))}"
    with pytest.raises(InputError, match=r"option 'llm\.key' as"):
        EngineOptions(part_options=["llm.key:other"])


def test_a_key_that_a_part_holds_or_describes_is_a_secret():
    class Part:
        def __init__(self):
            self.api_key = "hunter2"
            self.info = {"size": 3, "route": "/hunter2/v1", "options": {"token": "sesame"}}

    info = describe("llm", "mine", resolve("llm", Part(), EngineOptions(), print))
    assert info == {"llm": "mine", "size": "3", "route": "/***/v1", "options": "{'token': '***'}"}
    assert redact("hunter2 sesame") == "*** ***"
