"""Speech models that listen and answer in real time. Each name loads on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from toolkit.bridge import TextStreamBridge as TextStreamBridge
    from toolkit.conversation import Conversation as Conversation
    from toolkit.engine import EndOfTurn as EndOfTurn
    from toolkit.engine import Engine as Engine
    from toolkit.engine import Recogniser as Recogniser
    from toolkit.engine import Replier as Replier
    from toolkit.engine import Synthesiser as Synthesiser
    from toolkit.errors import ToolkitError as ToolkitError
    from toolkit.generation.chat import Settings as Settings
    from toolkit.generation.message import Message as Message
    from toolkit.generation.sampling import Sampling as Sampling
    from toolkit.generation.snapshot import Snapshot as Snapshot
    from toolkit.generation.tools import Tool as Tool
    from toolkit.io.audio_files import load_audio as load_audio
    from toolkit.io.audio_files import save_audio as save_audio
    from toolkit.models.codecs.loading import load_codec as load_codec
    from toolkit.models.loading import load_engine as load_engine
    from toolkit.models.loading import load_voice as load_voice
    from toolkit.session import StreamingSession as StreamingSession
    from toolkit.streams.decoder import AudioStreamDecoder as AudioStreamDecoder
    from toolkit.streams.decoder import Chunking as Chunking
    from toolkit.text.detokenizer import TextDeltaDecoder as TextDeltaDecoder
    from toolkit.text.phrases import PhraseSplitter as PhraseSplitter
    from toolkit.text.tokenizer import TextDeltaTokenizer as TextDeltaTokenizer
    from toolkit.turn_taking import TurnTaking as TurnTaking

_HOMES = {
    "AudioStreamDecoder": "streams.decoder",
    "Chunking": "streams.decoder",
    "Conversation": "conversation",
    "EndOfTurn": "engine",
    "Engine": "engine",
    "Message": "generation.message",
    "PhraseSplitter": "text.phrases",
    "Recogniser": "engine",
    "Replier": "engine",
    "Sampling": "generation.sampling",
    "Settings": "generation.chat",
    "Snapshot": "generation.snapshot",
    "StreamingSession": "session",
    "Synthesiser": "engine",
    "TextDeltaDecoder": "text.detokenizer",
    "TextDeltaTokenizer": "text.tokenizer",
    "TextStreamBridge": "bridge",
    "Tool": "generation.tools",
    "ToolkitError": "errors",
    "TurnTaking": "turn_taking",
    "load_audio": "io.audio_files",
    "load_codec": "models.codecs.loading",
    "load_engine": "models.loading",
    "load_voice": "models.loading",
    "save_audio": "io.audio_files",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'toolkit' has no attribute {name!r}")
    return getattr(import_module(f"toolkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
