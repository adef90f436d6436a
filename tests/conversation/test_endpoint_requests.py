"""A chat model elsewhere may cost money, so it is asked early only when the turn seems finished."""

from dataclasses import replace

import pytest

from tests.conversation.call import Call
from tests.conversation.test_second_hearing import Ears
from tests.fakes import LoudnessDetector, WordVoice, silence, tone
from tests.session.bots import Bot
from toolkit import Engine
from toolkit.engine import Capabilities
from toolkit.parts.cascade import Cascade
from toolkit.parts.hearing import StreamingRecogniser
from toolkit.parts.replying import ReplierModel


def calling(ears, **options):
    bot = Bot("Tom.")
    bot.waits = True
    model, hearing = ReplierModel(bot, {"llm": "bot"}), StreamingRecogniser(ears, LoudnessDetector)
    engine = Engine(lambda: Cascade(hearing.turns(), model.adapter()), voice=WordVoice())
    return bot, Call(
        replace(engine, detector=LoudnessDetector, capabilities=Capabilities(endpoint=True)), **options
    )


def test_a_doubtful_pause_sends_nothing_until_its_patience_is_over():
    bot, call = calling(Ears(0.3, 0.3))
    call.send(tone(1), silence(0.8), tone(0.5), silence(0.8))
    assert not bot.asked
    call.send(silence(2.5))
    assert len(bot.asked) == 1 and call.events("audio")


@pytest.mark.parametrize("ears", [Ears(0.999), Ears(0.3, 0.999)], ids=["at once", "when heard again"])
def test_a_turn_that_seems_finished_is_sent_once_and_ahead_of_its_patience(ears):
    bot, call = calling(ears, min_patience=1.0)
    call.send(tone(1), silence(0.5))
    assert len(bot.asked) == 1 and not call.events("audio")
    assert call.send(silence(2)).events("audio") and len(bot.asked) == 1


def test_it_can_be_asked_in_every_pause_but_never_twice_in_one():
    bot, call = calling(Ears(0.3, 0.3), speculate_from=0)
    call.send(tone(1), silence(0.8), tone(0.5), silence(3))
    assert len(bot.asked) == 2


def test_without_a_judge_it_is_asked_when_the_wait_is_over():
    bot, call = calling(Ears(), by_meaning=False)
    assert not call.send(tone(1), silence(1.2)).events("audio") and not bot.asked
    assert call.send(silence(0.4)).events("audio") and len(bot.asked) == 1
