"""Whatever a user does, in any order."""

from dataclasses import replace

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from tests.conversation.call import Call
from tests.fakes import RATE, LoudnessDetector, ScriptedResponder, WordVoice, silence, tone
from toolkit import Engine, StreamingSession
from toolkit.errors import StateError
from toolkit.events import Step, Transcript
from toolkit.generation.context import Context
from toolkit.parts.cascade import Cascade


class LevelTranscriber:
    """Each level of sound is a word of its own, so that every word can be followed. Lower ones are echo."""

    stable = ""

    def __init__(self):
        self.words = {}

    def hear(self, samples):
        self.words |= dict.fromkeys(f"w{round(level * 1000)}" for level in np.unique(samples) if level > 0.1)

    def partial(self):
        return iter(())

    def final(self):
        yield Step("encoder")
        yield Transcript(" ".join(self.words), final=True, audio=tone(0.1) if self.words else None)


class WordCache:
    bytes = 0

    def __init__(self):
        self.held = []

    def extend(self, slots, keep):
        self.held += slots
        return np.zeros((keep, 1))

    def crop(self, length):
        del self.held[length:]
        return length


def words_of(history):
    return [word for message in history for word in message.text.split()]


class CachingResponder(ScriptedResponder):
    def __init__(self):
        super().__init__("Red. Green. Blue.", lambda words: [1.0, 0.7][len(words.split()) % 2])
        self.cache = WordCache()
        self.context = Context(self.cache)

    def prefill(self, chat, words):
        slots = words_of(chat.history) + words.split()
        return self.context.sync(slots, ["text"] * len(slots))

    def reply(self, chat, words):
        yield from self.prefill(chat, words)
        for event in super().reply(chat, words):
            if event.kind == "text":
                self.context.append(event.text.split())
            yield event


class User(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.call = Call(
            Engine(
                lambda: Cascade(LevelTranscriber, CachingResponder()),
                voice=WordVoice(),
                detector=LoudnessDetector,
                transcriber=LevelTranscriber,
            )
        )
        self.conversation, self.session = self.call.conversation, self.call.session
        self.said, self.owed = 0, []  # words that the user has not taken back
        self.pressed, self.undecided = False, []

    def new_word(self):
        self.said += 1
        self.owed.append(f"w{200 + self.said}")
        return self.owed[-1]

    def taken_back(self):
        """A sound over the reply that was still being judged is no turn yet, and starts the next."""
        kept = words_of(self.session.history) + self.undecided
        self.owed, self.pressed = [word for word in self.owed if word in kept], False

    @precondition(lambda self: self.pressed or not self.conversation.options.push_to_talk)
    @rule(busy=st.booleans())
    def speak(self, busy):
        sound = np.full(int(0.64 * RATE), int(self.new_word()[1:]) / 1000, np.float32)
        if busy and self.conversation.phase == "hearing":  # it arrives at once, with no step between
            self.call.get(self.conversation.hear(sound, RATE))
        else:
            self.call.send(sound)

    @rule(seconds=st.sampled_from([0.064, 0.32, 1.28, 3.2]))
    def stay_silent(self, seconds):
        self.call.send(silence(seconds))

    @rule()
    def type(self):
        self.call.get(self.conversation.say(self.new_word()))
        self.pressed = False

    @rule()
    def press_or_let_go(self):
        self.pressed = not self.pressed
        self.call.get(self.conversation.start_turn() if self.pressed else self.conversation.end_turn())

    @rule()
    def undo(self):
        before = {message.turn for message in self.session.history}
        try:
            self.call.get(self.conversation.undo())
        except StateError:
            assert not before
        assert len(before - {message.turn for message in self.session.history}) <= 1
        self.taken_back()

    @rule()
    def reset(self):
        self.call.get(self.conversation.change(StreamingSession.reset))
        assert not self.session.history
        self.taken_back()

    @rule()
    def stop(self):
        self.call.get(self.conversation.interrupt())
        self.call.work()
        self.taken_back()

    @rule(temperature=st.sampled_from([0.0, 0.5]))
    def change_settings(self, temperature):
        changed = self.session.settings.updated({"temperature": temperature})
        self.call.get(self.conversation.change(lambda session: session.configure(changed)))

    @rule()
    def change_voice(self):
        self.call.get(self.conversation.change(lambda session: session.set_voice(WordVoice())))

    @rule(name=st.sampled_from(["push_to_talk", "speculate", "by_meaning"]))
    def switch(self, name):
        options = self.conversation.options
        self.pressed &= self.conversation.phase == "hearing"
        self.conversation.options = replace(options, **{name: not getattr(options, name)})

    @invariant()
    def note_what_is_undecided(self):
        self.undecided = self.owed[-1:] if self.conversation.phase == "judging" else []

    @invariant()
    def the_cache_matches_the_history_whenever_nothing_is_due(self):
        if self.conversation.phase == "waiting" and self.conversation.due() is None:
            assert self.session.dialogue.adapter.cache.held == words_of(self.session.history)

    def teardown(self):
        """Every word that was not taken back is in the history once, and the last turn has its answer."""
        if self.pressed:
            self.call.get(self.conversation.end_turn())
        self.call.send(silence(5))
        assert self.conversation.phase == "waiting"
        self.the_cache_matches_the_history_whenever_nothing_is_due()
        heard = words_of(message for message in self.session.history if message.role == "user")
        assert sorted(heard) == self.owed
        assert [message.role for message in self.session.history] == ["user", "assistant"] * (
            len(self.session.history) // 2
        )
        assert len(self.call.events("end")) == len(self.call.events("release"))


TestUser = User.TestCase
TestUser.settings = settings(max_examples=80, stateful_step_count=14)
