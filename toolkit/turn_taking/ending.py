"""The default judge of the end of a turn (endpointing): it weighs cues that cost almost nothing."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field

from toolkit.engine import EndOfTurn, Engine
from toolkit.events import FrameArray, Samples, Verdict
from toolkit.languages import HESITATIONS, LANGUAGES, Language, bare
from toolkit.turn_taking.phrases import closing_question, made_of
from toolkit.turn_taking.prosody import CONTEXT, Prosody, prosody
from toolkit.turn_taking.weights import CAPS, JudgeWeights, default_weights

SURE = 0.85  # a verdict that needs no excuse
WHOLE_NUMBER = 10  # digits
# The last mark stands in for the probabilities of a recogniser that gives none.
MARKS = dict.fromkeys("?？", 1.5) | dict.fromkeys(".!。！", 1.0) | dict.fromkeys(",;:-—…，、", -1.0)
# English words that seldom end a sentence. The second set can end a question.
DANGLING = frozenset({"a", "an", "the", "and", "or", "but", "because", "if", "my", "your", "our", "i", "i'm"})
LEANING = frozenset({"to", "of", "for", "with", "from", "at", "in", "by", "about", "is", "are", "be", "than"})
ASKS_FOR_TIME = re.compile(
    r"\b(?:let me (?:just )?(?:see|think|check|look|(?:have|take) a look)|(?:hold|hang) on|bear with me"
    r"|(?:wait|just|me|on|^) ?(?:a|one) (?:sec|second|moment|minute))(?: please)?$"
)
CLAUSE = re.compile(r"[,.;!?…，。、]")
DIGIT = r"(?:\d+|zero|oh|one|two|three|four|five|six|seven|eight|nine|double|triple)"
LAST_DIGITS = re.compile(rf"\b{DIGIT}(?:[ -]{DIGIT})*$")
NUMBERED = re.compile(r"\b(?:number|digits|phone|mobile|code|postcode|zip|pin|card|account|reference)\b")
OPEN_QUESTION = re.compile(r"\b(?:what|why|how|which|where|when|who)\b[^.!?]*\?", re.IGNORECASE)

WHY = {  # for people, when this cue weighs most against an end
    "recogniser": "the sentence sounds unfinished",
    "mark": "the sentence sounds unfinished",
    "sound": "you sound as if you will go on",
    "meaning": "the words seem to go on",
    "last_word": "the last word leads on to another",
    "answer": "that may only be an opening",
    "voice": "the voice did not fall",
    "judge": "it sounds unfinished",
    "moment": "you asked for a moment",
    "digits": "more digits may follow",
}


@dataclass(frozen=True)
class Evidence:
    """All that is known at one moment of a pause. What is None counts neither way."""

    words: str
    language: Language = LANGUAGES["en"]
    closed: float | None = None  # the recogniser's probability of a stop rather than a comma
    embedding: FrameArray | None = field(default=None, repr=False)  # its encoder's view of the last sound
    ending: float | None = None  # the chat model's log-probability of a stop
    prosody: Prosody | None = None
    asked: str = ""  # the last reply, as far as it was heard
    opinion: float | None = None  # another judge's verdict


@dataclass(frozen=True)
class DefaultJudge:
    """Without `weights`, it has those for the engine's recogniser. The `other` judge's verdict is a cue."""

    weights: JudgeWeights | None = None
    other: EndOfTurn | None = None

    def finished(self, samples: Samples, words: str) -> float:
        """On its own it lacks the cues that a conversation takes from the models."""
        opinion = self.other.finished(samples, words) if self.other else None
        evidence = Evidence(words, prosody=prosody(samples[-CONTEXT:]), opinion=opinion)
        return judge_ending(evidence, self.weights).finished


def weights_of(engine: Engine) -> JudgeWeights:
    own = engine.end_of_turn.weights if isinstance(engine.end_of_turn, DefaultJudge) else None
    return own or default_weights(engine.info.get("asr", ""))


def judge_ending(evidence: Evidence, weights: JudgeWeights | None = None) -> Verdict:
    """The chance that the turn is finished, with the value of each cue."""
    weights = weights or default_weights()
    cues = {
        name: round(value, 3) for name, value in (_cues(evidence) | weights.hear(evidence.embedding)).items()
    }
    finished, weighed = weights.finished(cues), weights.weighed(cues)
    against = next((name for name in CAPS if cues[name]), None) or min(weighed, key=weighed.__getitem__)
    return Verdict(finished, why="it sounds finished" if finished >= SURE else WHY[against], evidence=cues)


def joined(finished: float, opinion: float) -> float:
    """A verdict that a model gave itself, tempered by another judge's."""
    return JudgeWeights(log_odds(finished), {}).finished({"judge": log_odds(opinion, 0.01)})


def log_odds(probability: float, margin: float = 0.002) -> float:
    probability = _within(probability, margin, 1 - margin)
    return math.log(probability / (1 - probability))


def _cues(evidence: Evidence) -> dict[str, float]:
    cues = {
        "last_word": float(_leads_on(evidence)),
        "answer": _short_answer(evidence),
        "moment": float(bool(ASKS_FOR_TIME.search(bare(evidence.words)))),
        "digits": float(_dictates(evidence)),
    }
    if evidence.closed is not None:
        cues["recogniser"] = log_odds(evidence.closed)
    elif (mark := evidence.words.replace("...", "…")[-1:]) in MARKS:
        cues["mark"] = MARKS[mark]
    if evidence.ending is not None:
        cues["meaning"] = _within(evidence.ending, -5, 0)
    if voice := evidence.prosody:
        cues["voice"] = math.log(_within(voice.movement / 4, 0.2, 1)) + _within(voice.fade, 0, 5) / 3
    if evidence.opinion is not None:
        cues["judge"] = log_odds(evidence.opinion, 0.01)
    return cues


def _leads_on(evidence: Evidence) -> bool:
    words, asks = bare(evidence.words), evidence.words.endswith("?")
    language, last = evidence.language, words.rpartition(" ")[2]
    clause = CLAUSE.split(evidence.words.rstrip(".…,! "))[-1]  # "so" fills a pause, but not in "I think so"
    stock = last in HESITATIONS or made_of(clause, language.fillers | language.backchannels | DANGLING)
    if stock and not asks and any(f" {words}".endswith(f" {filler}") for filler in language.fillers):
        return True
    return language.code == "en" and (last in DANGLING or (last in LEANING and not asks))


def _short_answer(evidence: Evidence) -> float:
    """A bare "okay" or "yes" often opens a longer turn, unless the question called for no more."""
    if not made_of(evidence.words, evidence.language.backchannels | {"no"}):
        return 0.0
    question = closing_question(evidence.asked)
    return 1.5 if question and not OPEN_QUESTION.search(question) else -1.0


def _dictates(evidence: Evidence) -> bool:
    words = bare(evidence.words)
    if evidence.words.endswith("?") or not (run := LAST_DIGITS.search(words)):
        return False
    groups = re.split("[ -]", run[0])
    digits = sum(len(group) if group.isdigit() else 1 for group in groups)
    expected = len(groups) > 2 or not run.start() or NUMBERED.search(f"{evidence.asked.lower()} {words}")
    return bool(expected) and 2 + (not run.start()) <= digits < WHOLE_NUMBER


def _within(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
