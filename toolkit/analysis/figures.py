"""Every figure, declared once. Columns, tables, plots, gates and the manual all come from here."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from toolkit.errors import require


@dataclass(frozen=True)
class Figure:
    name: str  # of its column
    label: str
    unit: str  # with "%", values run from 0 to 1
    meaning: str
    pooling: Literal["p50", "mean"] = "p50"  # over turns; a median would hide counts that are mostly 0
    better: Literal["lower", "higher"] = "lower"
    per: str = ""  # for a rate, the column that its mean is weighted by
    main: bool = False  # setups are ranked by it, and held to a baseline
    needs: str = ""  # the option or the manifest's column without which it is not measured

    @property
    def is_share(self) -> bool:
        """Whether each turn has a yes or a no."""
        return self.unit == "%" and not self.per

    @property
    def is_timed(self) -> bool:
        """Whether a busy machine changes it directly."""
        return self.unit == "ms" or self.name == "real_time_factor"

    @property
    def scale(self) -> float:
        """The factor that brings its values to the unit that is shown."""
        return {"%": 100, "bytes": 1e-6}.get(self.unit, 1)

    @property
    def heading(self) -> str:
        return self.with_unit(self.label)

    def with_unit(self, words: str) -> str:
        return f"{words} ({'MB' if self.unit == 'bytes' else self.unit})" if self.unit else words


def _share(
    name: str, label: str, meaning: str, needs: str = "", better: Literal["lower", "higher"] = "higher"
) -> Figure:
    return Figure(name, label, "%", meaning, "mean", better, main=True, needs=needs)


STAGES = {
    stage: Figure(f"{stage}_ms", label, "ms", f"Until {end}.")
    for stage, label, end in (
        ("detect", "Detect the pause", "the silence is noticed and work on the reply begins"),
        ("transcribe", "Transcribe", "the final transcript is ready"),
        ("prompt", "Read the prompt", "the rest of the prompt is cached and the first token is out"),
        ("tool_call", "Write tool calls", "the calls that come before the first sound are written"),
        ("tool", "Run tools", "those tools have returned"),
        ("phrase", "First phrase", "there is enough text for the voice to start"),
        ("voice", "Voice", "the first frames of speech are ready"),
        ("codec", "Decode audio", "the first chunk is decoded"),
        ("patience", "End-of-turn wait", "the pause is long enough to end the turn (endpointing)"),
        ("lead_in", "Silent lead-in", "the silence at the start of the reply has played"),
        ("delivery", "Delivery", "the sound has reached a benchmark's listener, after any `--delay-ms`"),
    )
}

# fmt: off
GROUPS = {
    "Turn-taking": (
        Figure("latency_ms", "Response latency", "ms",
               "From the end of the user's speech to the first audible sample. A premature turn has none.",
               main=True),
        _share("premature", "Turns cut in on", "A reply was audible before the user had finished.",
               better="lower"),
    ),
    "Benchmark": (
        _share("missed", "Turns missed",
               "No reply was audible within 25 s of the clip's end. In text mode, there was no text.",
               better="lower"),
        Figure("wait_ms", "Wait at the end of a turn", "ms", "The silence after which the turn is ended.",
               "mean", main=True, needs="curve"),
        Figure("word_error", "Word error rate", "%", "The transcript against the reference (WER).",
               "mean", per="words", main=True, needs="text"),
        Figure("reply_word_error", "Word error rate of the reply", "%",
               "Intelligibility: what another recogniser hears of the reply, against its text.",
               "mean", per="reply_words", main=True, needs="intelligibility_asr"),
        _share("reply_right", "Right replies", "The reply holds one of the expected answers.", "expect"),
        _share("calls_right", "Right tool calls",
               "The turn's tool calls were the expected ones, and no others.", "expect_calls"),
        _share("task_right", "Right conversations",
               "Every expectation of the conversation held. It stands in the last turn's row.",
               "expect or expect_calls"),
        _share("pass_k", "Right in every repeat", "`task_right` held in all `--repeats` (pass^k).",
               "repeats"),
        Figure("naturalness", "Naturalness, predicted MOS", "",
               "The mean opinion score, from 1 to 5, that Distill-MOS predicts for the reply.",
               "mean", "higher", main=True, needs="naturalness"),
        _share("backchannel_right", "Backchannels talked through",
               "The reply went on with no silence of 1 s, and no turn was taken.", "kind"),
        _share("noise_right", "Noises ignored", "The same, for a noise.", "kind"),
        _share("interruption_right", "Interruptions obeyed", "The reply stopped within 1 s.", "kind"),
        Figure("stop_ms", "Time to stop", "ms", "From the onset of an interruption to the reply's stop.",
               main=True, needs="kind"),
        Figure("agent_latency_ms", "The real agent's latency", "ms", "`latency_ms` in the recorded call.",
               needs="words"),
        Figure("agent_premature", "Turns that the real agent cut in on", "%",
               "`premature` in the recorded call.", "mean", needs="words"),
    ),
    "Calls": (
        Figure("overlap_ms", "Both talking in a barge-in", "ms",
               "How long both sides were audible when the user interrupted."),
        Figure("barge_ins", "Barge-ins in a call", "", "How often the user interrupted the agent.", "mean"),
        Figure("dead_air_s", "Dead air in a call", "s", "All silences of both sides that last 3 s or more.",
               "mean", main=True),
        Figure("agent_gaps", "Gaps in the agent's speech in a call", "",
               "How often the agent fell silent for 0.6 to 3 s and then went on.", "mean"),
        Figure("agent_gap_s", "Time in those gaps", "s", "Their length in all.", "mean"),
        Figure("user_talk_s", "The user's talk time", "s", "Their speech in a call, without its pauses."),
        Figure("agent_talk_s", "The agent's talk time", "s", "The same, for the agent."),
        Figure("user_wpm", "The user's speaking rate", "wpm", "Words a minute, with pauses of under 1 s.",
               needs="asr"),
        Figure("agent_wpm", "The agent's speaking rate", "wpm", "The same, for the agent.", needs="asr"),
    ),
    "Stages": tuple(STAGES.values()),
    "Work": (
        Figure("underruns", "Underruns", "", "How often the player stood empty inside the reply.", "mean"),
        Figure("underrun_ms", "Gaps in the reply", "ms", "How long it stood empty in all.", "mean"),
        Figure("first_token_ms", "Time to the first token", "ms", "From the end of speech."),
        Figure("first_audio_ms", "Time to the first audio", "ms",
               "From the end of speech to the first chunk that is made, audible or not."),
        Figure("token_gap_ms", "Time between tokens", "ms", "The median, with any synthesis in between."),
        Figure("real_time_factor", "Real-time factor", "",
               "The reply's compute over its length. Below 1 keeps up."),
        Figure("tokens", "Length of the reply", "tokens", "Tokens generated."),
        Figure("reply_seconds", "Length of the reply", "s", "Audio made."),
        Figure("user_seconds", "Audio heard", "s", "The user's audio that reached the model."),
        Figure("retractions", "Replies taken back", "",
               "Replies thrown away because the user went on, or was transcribed again.", "mean"),
        Figure("wasted_tokens", "Wasted on replies taken back", "tokens", "Their tokens.", "mean"),
        Figure("wasted_ms", "Wasted on replies taken back", "ms", "Their compute.", "mean"),
        Figure("discarded_requests", "Requests taken back", "",
               "The requests that they had sent to a chat endpoint, which may cost money.", "mean"),
        Figure("prefilled_tokens", "Prefilled during speech", "tokens",
               "The user's words or audio that were cached while they spoke, and kept for the reply.",
               better="higher"),
        Figure("context_tokens", "KV cache", "tokens", "Its length at the end of the reply."),
        Figure("context_bytes", "KV cache", "bytes", "Its size then."),
        Figure("evictions", "Evictions", "", "How often old turns left a full cache.", "mean"),
        Figure("recomputed_tokens", "Computed again after evictions", "tokens",
               "What was cached anew because of them, in idle time or while the user waited.", "mean"),
    ),
}
# fmt: on
FIGURES = {figure.name: figure for group in GROUPS.values() for figure in group}


def describe(name: str) -> Figure:
    """Any name that is not declared is a user's own score."""
    stem, _, last = name.rpartition("_")
    words, unit = (stem, last) if stem and last in ("ms", "s") else (name, "")
    label = words[:1].upper() + words[1:].replace("_", " ")
    return FIGURES.get(name) or Figure(name, label, unit, "", "mean", "higher", main=True)


def check_figures(names: Iterable[str], scores: Sequence[str] = ()) -> list[str]:
    known, distinct = (*FIGURES, *scores), list(dict.fromkeys(names))
    for name in distinct:
        require(name in known, f"there is no figure {name!r}; choose from {', '.join(known)}")
    return distinct
