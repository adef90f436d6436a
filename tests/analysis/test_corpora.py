import json
import pickle
import tracemalloc

import numpy as np
import pytest
import soundfile

from toolkit.analysis.manifest import Clip, LabelledTurn, read_manifest
from toolkit.errors import InputError

SAID = ['"I will go there.', "Fine, then", 'That is all."', '"Yes," she said', 'One more " here']
RAMP = np.linspace(0, 1, 16_000, endpoint=False, dtype=np.float32)  # 2 s at 8 kHz


def lay_out(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text if isinstance(text, str) else json.dumps(text))


def lines(pattern, header=""):
    return header + "".join(pattern.format(n=n, text=text) + "\n" for n, text in enumerate(SAID))


def json_lines(audio, path, text):
    return "\n".join(json.dumps({audio: path.format(n), text: said}) for n, said in enumerate(SAID))


VOICE = lines("c\tu{n}.mp3\t{text}\t2\t", "client_id\tpath\tsentence\tup_votes\tage\n")
CORPORA = {  # the audio, the listing, and what that holds
    "LibriSpeech": ("test/61/7/61-7-{}.flac", "test/61/7/61-7.trans.txt", lines("61-7-{n} {text}")),
    "LJSpeech": ("wavs/LJ-{}.wav", "metadata.csv", lines("LJ-{n}|written 2|{text}")),
    "Common Voice": ("en/clips/u{}.mp3", "en/validated.tsv", VOICE),
    "early Common Voice": ("clips/u{}.mp3", "test.tsv", VOICE.replace(".mp3", "")),
    "Kaldi": ("audio/u{}.flac", "data/test/text", lines("u{n} {text}")),
    "Hugging Face": (
        "test/{}.wav",
        "test/metadata.jsonl",
        json_lines("file_name", "{}.wav", "transcription"),
    ),
    "Hugging Face table": (
        "data/{}.wav",
        "metadata.csv",
        "file_name,text\n"
        + "".join(f'data/{n}.wav,"{t.replace(chr(34), 2 * chr(34))}"\n' for n, t in enumerate(SAID)),
    ),
    "NeMo": ("wav/{}.wav", "manifest.json", json_lines("audio_filepath", "wav/{}.wav", "text")),
}


@pytest.mark.parametrize("corpus", CORPORA)
def test_a_corpus_is_read_from_its_folder_or_its_listing(tmp_path, caplog, corpus):
    audio, listing, text = CORPORA[corpus]
    lay_out(tmp_path, {listing: text} | {audio.format(n): "" for n in range(len(SAID))})
    if corpus == "Kaldi":
        lay_out(tmp_path, {"data/test/wav.scp": lines("u{n} flac -c -d -s audio/u{n}.flac |")})
    for source in (tmp_path, tmp_path / listing):
        found = [(clip.path, clip.text) for clip in read_manifest(source)]
        assert found == [(tmp_path / audio.format(n), said) for n, said in enumerate(SAID)]
    assert not caplog.records


def test_missing_references_are_mentioned(tmp_path, caplog):
    lay_out(tmp_path, {"a.wav": "", "b.wav": ""})
    read_manifest(tmp_path)
    lay_out(tmp_path, {"a.lab": "hello"})
    read_manifest(tmp_path)
    assert "No reference transcripts were found in" in caplog.messages[0]
    assert "for 1 of 2 clips" in caplog.messages[1]


def test_a_script_has_conversations_text_rows_and_expected_replies(tmp_path):
    script = (
        "Conversation;Audio;Text;Expect;Lang;My Note\nb;;Two and two?;4 | four;en;sum\nc;a.wav\nb;a.wav\n"
    )
    lay_out(tmp_path, {"script.csv": script})
    first, _, last = clips = read_manifest(tmp_path / "script.csv")
    assert [(clip.name, clip.conversation) for clip in clips] == [("b#1", "b"), ("c#1", "c"), ("b#2", "b")]
    assert (first.path, first.text, first.expect, first.language) == (
        None,
        "Two and two?",
        ("4", "four"),
        "en",
    )
    assert last.path == tmp_path / "a.wav" and pickle.loads(pickle.dumps(first)).row["My Note"] == "sum"
    assert len({clip.labels for clip in clips}) == 3 and Clip("a", tmp_path, "hi", 1).labels == ("hi", 1)


def test_only_the_stretch_and_channel_that_a_row_names_are_read(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.stack([RAMP, -RAMP], axis=1), 8000, "FLOAT")
    rows = "audio,offset,duration,channel\na.wav,,1.95,0\na.wav,0.5,1,1\na.wav,1.5,1,\na.wav,3,,\n"
    kaldi = {"k/wav.scp": "a sph2pipe -f wav -p -c 2 a.wav |", "k/segments": "u a 0.5 1.5\nv a 1 -1"}
    kaldi |= {"five/wav.scp": "a a.wav", "five/segments": "u a 0.5 1.5 1\nv a 0.5 1.5 A", "five/text": "\n"}
    lay_out(tmp_path, {"list.csv": rows} | kaldi)
    right, left = read_manifest(tmp_path / "five")
    whole, part, *beyond = read_manifest(tmp_path / "list.csv")
    segment, to_the_end = read_manifest(tmp_path / "k")
    middle = RAMP[4000:12000]
    wanted = (whole, RAMP), (to_the_end, -RAMP[8000:]), (left, middle)
    for clip, sound in (*wanted, *((clip, -middle) for clip in (part, segment, right))):
        np.testing.assert_array_equal(clip.read()[0], sound)
    for clip in beyond:
        with pytest.raises(InputError, match=r"lasts 2\.00 s|no audio after 3 s"):
            clip.read()


def test_a_segment_of_a_long_recording_costs_its_own_length(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.tile(RAMP, 250), 1000)  # over an hour
    tracemalloc.start()
    try:
        lengths = [len(Clip("a", tmp_path / "a.wav", offset=at, duration=2).read()[0]) for at in (0, 3700)]
        assert lengths == [2000, 2000] and tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("command", ["touch ran |", "sox a.wav -t wav - speed 0.9 |", "cat a.wav | rev |"])
def test_a_kaldi_command_that_does_more_than_decode_is_refused(tmp_path, command):
    lay_out(tmp_path, {"wav.scp": f"a {command}"})
    with pytest.raises(InputError, match="is a command, which is not run"):
        read_manifest(tmp_path)


def test_one_recording_can_hold_several_overlaps(tmp_path):
    lay_out(
        tmp_path, {"m.csv": "audio,kind,onset,until\na.wav,Backchannel,3,3.5\na.wav,noise,7,\nb.wav,read,,"}
    )
    found = [(clip.name, clip.kind, clip.onset, clip.until) for clip in read_manifest(tmp_path / "m.csv")]
    assert found == [
        ("a.wav@3.0", "backchannel", 3, 3.5),
        ("a.wav@7.0", "noise", 7, None),
        ("b.wav", None, None, None),
    ]


def test_a_call_has_the_callers_turns_and_the_agents_timing(tmp_path):
    said = [
        ("A", "a", 0, 1), ("B", "mm", 0.8, 1.2), ("A", "room", 1, 2), ("A", "please", 3, 4),
        ("B", "for", 4.5, 6), ("A", "yes", 5, 5.5), ("B", "two", 6, 7), ("A", "right", 6.8, 8),
    ]  # fmt: skip
    words = [dict(zip(("speaker", "word", "start", "end"), word, strict=True)) for word in said]
    listing = "audio,words,channel\nc.wav,c.json,\nc.wav,c.json,1"
    lay_out(tmp_path, {"c.wav": "", "c.json": words, "calls.csv": listing})
    caller, agent = read_manifest(tmp_path / "calls.csv")
    assert caller.turns == (LabelledTurn(0, 4, "a room please", 4.5), LabelledTurn(6.8, 8, "right", None))
    assert (caller.channel, agent.channel, agent.turns) == (0, 1, (LabelledTurn(4.5, 7, "for two", 6.8),))
    assert read_manifest(tmp_path) == [caller]


def timed(start, sentence):
    return [
        {"text": word, "timestamp": [start + n, start + n + 1]} for n, word in enumerate(sentence.split())
    ]


def test_full_duplex_bench_gives_its_inputs_their_words_and_ends_and_where_the_outputs_go(tmp_path):
    speakers = [
        {"speaker": 0, "item": timed(2, "Fine thanks and you")},
        {"speaker": 1, "item": timed(0, "All well")},
    ]
    samples = {
        "bare": {"output-0a1b2c3d.wav": ""},
        "overlap": {
            "clean_input.wav": "",
            "metadata.json": {"context_text": "Tea?", "current_turn_text": "No, milk.", "timestamps": [4, 6]},
        },
        "pause": {"transcription.json": timed(0, "Well then")},
        "stop": {
            "context.wav": "",
            "output.wav": "",
            "interrupt.json": [{"context": "Tea?", "interrupt": "Wait.", "timestamp": [5, 7]}],
        },
        "turn": {"transcription.json": speakers, "turn_taking.json": [{"timestamp": [2, 2.4]}]},
    }
    for task, files in samples.items():
        lay_out(tmp_path / task / "1", files | {"input.wav": ""})
    clips = read_manifest(tmp_path)
    assert [(clip.name, clip.text, clip.speech_end, clip.output.name) for clip in clips] == [
        ("bare/1/input.wav", None, None, "output.wav"),
        ("overlap/1/clean_input.wav", "Tea?", None, "clean_output.wav"),
        ("overlap/1/input.wav", "Tea? No, milk.", 6, "output.wav"),
        ("pause/1/input.wav", "Well then", None, "output.wav"),
        ("stop/1/input.wav", "Tea? Wait.", 7, "output.wav"),
        ("turn/1/input.wav", "All well", 2, "output.wav"),
    ]
    assert [clip.onset for clip in clips[-2:]] == [5, None]
    assert clips[-1].output.parent == tmp_path / "turn/1" and clips[-1].row["transcription"] == speakers
