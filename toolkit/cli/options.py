"""The flags that commands share, made from `EngineOptions`, `Settings` and `TurnTaking`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import typer

from toolkit.generation.chat import Settings
from toolkit.models.options import EngineOptions
from toolkit.turn_taking import TurnTaking


@dataclass(frozen=True)
class _Group:
    title: str
    build: Callable[[dict[str, Any]], Any]
    flags: dict[str, tuple[type, str]]


GROUPS: dict[type, _Group] = {
    EngineOptions: _Group(
        "Models",
        lambda values: EngineOptions(**values),
        {
            "engine": (str, "fast, quality, gemma, lfm3, moshi, moshi-remote or minicpm."),
            "asr": (str, "A Whisper model: a Hub name or a folder."),
            "llm": (str, "A chat model: a Hub name or a folder; with --llm-url, its name there."),
            "voice": (str, "A Piper voice or a MOSS-TTS-Realtime checkpoint: a name, file or folder."),
            "llm_url": (str, "An OpenAI-compatible endpoint to use as the chat model."),
            "model": (str, "A native family's checkpoint, or its name on a remote server."),
            "codec": (str, "A native family's codec checkpoint."),
            "reference_voice": (str, "An audio file whose voice to clone."),
            "url": (str, "The WebSocket of a remote family."),
            "token_log": (str, "A folder for Moshi's token logs."),
            "backend": (str, "auto, int8 or torch."),
            "device": (str, "auto, cpu, cuda, cuda:N or mps."),
            "dtype": (str, "auto, float32, bfloat16 or float16."),
            "trust_remote_code": (bool, "Run code that comes with a checkpoint."),
            "language": (str, "The code of the language that the user speaks."),
            "full_window": (bool, "Run Whisper's encoder over all 30 s."),
            "draft": (bool, "Check the last partial transcript in one pass."),
        },
    ),
    Settings: _Group(
        "Replies",
        Settings.from_dict,
        {
            "system": (str, "The system prompt."),
            "mode": (str, "text, speech or both."),
            "history": (bool, "Remember earlier turns."),
            "temperature": (float, "0 is greedy."),
            "top_k": (int, "Sample among this many tokens; 0 is all."),
            "top_p": (float, "Sample within this much probability."),
            "repetition_penalty": (float, "Above 1 discourages repeats."),
            "seed": (int, "For sampling and for the voice."),
            "max_new_tokens": (int, "The longest reply."),
            "max_context": (int, "Cache positions before old turns are evicted."),
            "prefill": (bool, "Transcribe and prefill while the user speaks."),
            "first_phrase_words": (int, "The voice starts once it has this many words."),
            "first_chunk_frames": (int, "Frames in the first audio chunk; about 160 ms by default."),
            "chunk_frames": (int, "Frames in a full chunk; about 1 s by default."),
            "context_frames": (int, "Frames decoded on each side of a chunk; the codec's own by default."),
            "overlap_frames": (int, "Frames to crossfade."),
            "fade": (str, "linear or equal_power."),
        },
    ),
    TurnTaking: _Group(
        "Turn-taking",
        lambda values: TurnTaking(**values),
        {
            "min_patience": (float, "Seconds of silence that end a plainly finished turn."),
            "max_patience": (float, "Seconds of silence that end any turn."),
            "by_meaning": (bool, "Judge the end of a turn by its words too."),
            "speculate": (bool, "Prepare the reply from the first moment of silence."),
            "hurry": (bool, "End a phrase early when the player would otherwise run dry."),
            "barge_in": (bool, "Let speech stop a reply."),
        },
    ),
}


def with_options(only: Collection[str] | None = None) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Turn a command's keyword-only option parameters into their flags, or into `only` some."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        own = inspect.signature(command, eval_str=True).parameters
        kinds = {
            name: p.annotation for name, p in own.items() if any(p.annotation is kind for kind in GROUPS)
        }
        flags = {
            name: [f for f in _flags(kind) if only is None or f.name in only] for name, kind in kinds.items()
        }

        @functools.wraps(command)
        def run(**values: Any) -> None:
            for name, kind in kinds.items():
                values[name] = GROUPS[kind].build({flag.name: values.pop(flag.name) for flag in flags[name]})
            command(**values)

        parameters = [p for name, p in own.items() if name not in kinds] + [
            f for fs in flags.values() for f in fs
        ]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in parameters}
        return run

    return decorate


def _flags(kind: type) -> list[inspect.Parameter]:
    defaults, group = Settings().flat() if kind is Settings else asdict(kind()), GROUPS[kind]
    return [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=defaults[name],
            annotation=Annotated[
                value | None if defaults[name] is None else value,
                typer.Option(help=text, rich_help_panel=group.title),
            ],
        )
        for name, (value, text) in group.flags.items()
    ]
