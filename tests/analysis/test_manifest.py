import csv
import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkit.analysis.manifest import read_manifest
from toolkit.errors import InputError

CSV = 'audio,text,speech_end\na.wav,"oh, hi",1.25\nmy clips/é.flac,,\n'
JSONL = '{"audio": "a.wav", "text": "oh, hi", "speech_end": 1.25}\n{"audio": "my clips/é.flac"}\n'
CLIPS = [("a.wav", "oh, hi", 1.25), ("my clips/é.flac", None, None)]
FORMS = {
    "csv": CSV.encode(),
    "jsonl": JSONL.encode(),
    "byte-order mark": JSONL.encode("utf-8-sig"),
    "utf-16": CSV.encode("utf-16"),
    "crlf": CSV.replace("\n", "\r\n").encode(),
    "cr": JSONL.replace("\n", "\r").encode(),
    "decomposed accents": unicodedata.normalize("NFD", CSV).encode(),
    "semicolons": "sep=;\nAudio;TEXT;Speech End\na.wav;oh, hi;1,25\n;;\nmy clips\\é.flac;;n/a\n".encode(),
    "title and blank rows": f"My clips, take 2\n\n{CSV}\n,,\n".encode(),
    "tabs and other names": "sentence\tpath\tspeechEnd\noh, hi\ta.wav\t1.25\n\tmy clips/é.flac\n".encode(),
    "total": f"{CSV}Total:,,1.25\n".encode(),
    "title that names a column": f"Transcript\nsaved on Monday\n{CSV}".encode(),
    "table with comments": CSV.replace("my clips", "# soon, more\n#todo\nmy clips").encode(),
    "header again": CSV.replace("my clips", "audio,text,speech_end\nmy clips").encode(),
    "indented list": json.dumps([json.loads(line) for line in JSONL.splitlines()], indent=2).encode(),
    "pasted table": f"```csv\n{CSV}\n```\n".encode(),
    "pasted jsonl": f"```\n{JSONL}\n```".encode(),
    "comments": f"# clips\n\n{JSONL.replace('1.25', json.dumps('1.25'))}".encode(),
}


def read(folder, data):
    (folder / "clips.txt").write_bytes(data)
    return [(clip.name, clip.text, clip.speech_end) for clip in read_manifest(folder / "clips.txt")]


@pytest.mark.parametrize("form", FORMS)
def test_manifests_as_people_save_them(tmp_path, form):
    assert read(tmp_path, FORMS[form]) == CLIPS


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "it is empty"),
        (b"audio,text\n", "no clips"),
        (b"name,words\na.wav,hi\n", "no header with an 'audio' column"),
        (b"audio,text\na.wav,caf\xe9\n", "line 2 is not UTF-8"),
        (b"audio,text\na.wav,oh, hi\n", "line 2 has more cells"),
        (b'audio,text\na.wav,"hi\nb.wav,ho\n', "line 2 may have a quote"),
        (b'audio,text\na.wav,"hi\nb.wav,"ho\n', "line 2 may have a quote"),
        (b"audio,text,Text\na.wav,hi,ho\n", "two columns named 'text'"),
        (b"audio\na.wav\n\na.wav\n", "line 4: a.wav is listed twice"),
        (b"audio,speech_end\na.wav,soon\n", "line 2: speech_end must be a number, not 'soon'"),
        (b'{"audio": "a.wav", "speech_end": -1}', "line 1: speech_end must be 0 or more"),
        (b'{"audio": "a.wav"}\n{"audio": "b.w', "line 2 is not valid JSON"),
        (b'{"audio": "a.wav"}\n{"speech_end": 1}', "line 2: there is no path"),
        (b"recording,text\na.wav,hi\n", "line 2: there is no path under 'audio'; rename 'recording'"),
        (b'audio,text\na.wav,"I will go\nb.wav,That is all."\n', "line 2 may have a quote"),
        (b"conversation,text\nsums,a\nSums,b\n", "line 3: conversation 'Sums' may or may not be 'sums'"),
        (b"audio,kind,onset\na.wav,cough,1\n", "line 2: kind must be one of"),
        (b"audio,kind\na.wav,bakchannel\n", "line 2: kind must be .* not 'bakchannel'"),
        (b"text,expect\nhi,[a] or [b]\n", "line 2: expect is no valid list"),
        (b"id,utterance\n1,hi\n2,text\n3,ho\n", "no header with an 'audio' column"),
        (b"audio;offset\na.wav;600\nb.wav;1,200\n", "line 3: offset 1,200 may be thousands"),
        (b"audio;offset\na.wav;0,5\nb.wav;1.200\n", "line 3: offset 1.200 may be thousands"),
        (b"audio,onset,until\na.wav,2,1\n", "line 2: until must be later"),
        (b"audio,channel\na.wav,0.5\n", "line 2: channel must be a whole number"),
        (b"audio,duration\na.wav,0\n", "line 2: duration must be above 0"),
        (b"audio,words\na.wav,a.json\n", "line 2: Cannot read .*a.json"),
        (b'{"audio": "a.wav", "Audio": "b.wav"}', "given twice"),
        (b'{"audio": ' + b"[" * 100_000, "line 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_manifest_is_named_with_its_line_and_cause(tmp_path, data, cause):
    with pytest.raises(InputError, match=f"clips.txt: .*{cause}"):
        read(tmp_path, data)


@pytest.mark.parametrize("word", ["path", "audio", "text", "file", "Play song.mp3", "#1", "hi", "Total"])
@pytest.mark.parametrize("row", ["{text}", "#{n},{text}", "{text},path", "{n}|{text}|{text}"])
def test_no_cell_of_a_script_is_taken_for_a_header_a_comment_or_a_repeat(tmp_path, row, word):
    header = {"{text}": "text", "#{n},{text}": "id,text", "{text},path": "text,expect"}.get(row, "")
    texts = ["hi", word, "Open a.wav", word, "bye"]
    lines = [header, *(row.format(n=n, text=text) for n, text in enumerate(texts))]
    clips = read(tmp_path, "\n".join(lines).encode())
    assert [text for _, text, _ in clips] == texts
    assert len({name for name, _, _ in clips}) == len(texts)


@pytest.mark.parametrize("cell", ["4|four", '["4", "four"]', "['4', 'four']", "[4, four]", "[“4”, “four”]"])
def test_alternatives_in_one_cell(tmp_path, cell):
    (tmp_path / "script.tsv").write_text(f"text\texpect\nTwo and two?\t{cell}\nTOTAL\t1\n")
    assert [clip.expect for clip in read_manifest(tmp_path / "script.tsv")] == [("4", "four")]


def test_a_kind_is_understood_however_it_is_spelt(tmp_path):
    written = ["back-channel", "Back channels", "interrupt", "user_interruption", "Barge-in", "NOISE", "turn"]
    (tmp_path / "m.csv").write_text("audio,kind\n" + "\n".join(f"{kind}.wav,{kind}" for kind in written))
    kinds = [clip.kind for clip in read_manifest(tmp_path / "m.csv")]
    assert kinds == [*["backchannel"] * 2, *["interruption"] * 3, "noise", None]


@pytest.mark.parametrize(("column", "audio"), [("id", "{}.wav"), ("Utterance ID", "wavs/{}.ogg")])
def test_ids_name_the_recordings_beside_them(tmp_path, column, audio):
    (tmp_path / "wavs").mkdir()
    (tmp_path / audio.format("02")).touch()
    (tmp_path / "metadata.csv").write_text(f"{column},transcription\n01,hi\n02,ho\n")
    missing, found = read_manifest(tmp_path)
    assert (found.path, found.text) == (tmp_path / audio.format("02"), "ho")
    with pytest.raises(InputError, match="01: no such file"):
        missing.read()
    (tmp_path / "metadata.csv").write_text(f"{column},transcription\n1,hi\n2,ho\n")
    with pytest.raises(InputError, match="names none of the recordings"):
        read_manifest(tmp_path)


def test_segments_may_share_an_id_but_a_speaker_is_no_recording(tmp_path):
    (tmp_path / "ann.wav").touch()
    for column, path in ("id", tmp_path / "ann.wav"), ("speaker", None):
        (tmp_path / "rows.csv").write_text(f"{column},offset,text\nann,0,hi\nann,5,ho\n")
        assert [clip.path for clip in read_manifest(tmp_path / "rows.csv")] == [path, path]


def test_linked_folders_are_read_once_and_a_blank_transcript_is_none(tmp_path):
    for name, text in {"set/own/a": " \n", "elsewhere/b": "hi", "other/c": "no"}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / f"{name}.wav").touch()
        (tmp_path / f"{name}.txt").write_text(text)
    for link, target in {"linked": "../elsewhere", "alias": "own", "loop": ".", "up": ".."}.items():
        (tmp_path / "set" / link).symlink_to(target)
    found = [(clip.name, clip.text) for clip in read_manifest(tmp_path / "set")]
    assert found == [("linked/b.wav", "hi"), ("own/a.wav", None)]


def test_a_manifest_may_pass_128_mib(tmp_path):
    rows = "".join(f"{'0' * 2**16}\t{n}.mp3\thi\n" for n in range(2**11))
    (tmp_path / "validated.tsv").write_text(f"client_id\tpath\tsentence\n{rows}")
    assert len(read_manifest(tmp_path)) == 2**11


def test_paths_start_at_the_manifest_and_find_either_spelling_of_an_accent(tmp_path):
    (tmp_path / "my clips").mkdir()
    (tmp_path / unicodedata.normalize("NFD", "my clips/é.flac")).touch()
    (tmp_path / "manifest.csv").write_bytes(FORMS["semicolons"])
    first, second = read_manifest(tmp_path)
    assert first.path == tmp_path / "a.wav" and second.path.exists()


def test_a_folder_gives_its_audio_with_any_text_beside_it(tmp_path):
    (tmp_path / "more").mkdir()
    with pytest.raises(InputError, match="no audio files"):
        read_manifest(tmp_path)
    for name in ("b.WAV", "more/a.mp3", "._b.wav", "notes.md"):
        (tmp_path / name).touch()
    (tmp_path / "b.txt").write_text("Hello\nthere\n")
    assert [(c.name, c.text) for c in read_manifest(tmp_path)] == [
        ("b.WAV", "Hello there"),
        ("more/a.mp3", None),
    ]
    assert [clip.text for clip in read_manifest(tmp_path / "b.WAV")] == ["Hello there"]


PIECES = st.sampled_from(
    [b"", b'"', b",", b";", b"\n", b"\0", b"{", b"}", b"[", b"\\ud800", b"\\u0000", b"1e999"]
)


@given(
    st.sampled_from(list(FORMS.values())),
    st.lists(st.tuples(st.integers(0, 120), st.integers(0, 5), PIECES | st.binary(max_size=3)), max_size=4),
)
def test_a_damaged_manifest_is_read_or_refused_in_one_line(tmp_path_factory, data, edits):
    for at, cut, piece in edits:
        data = data[:at] + piece + data[at + cut :]
    try:
        assert all(name and (end or 0) >= 0 for name, _, end in read(tmp_path_factory.getbasetemp(), data))
    except InputError as error:
        assert len(str(error).splitlines()) == 1


@given(st.lists(st.text('ab ,;"\n\t|#é', max_size=12), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_any_text_survives_a_spreadsheet(tmp_path_factory, texts, delimiter):
    path = tmp_path_factory.getbasetemp() / "sheet.csv"
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        rows = [(f"{index}.wav", text) for index, text in enumerate(texts)]
        csv.writer(file, delimiter=delimiter).writerows([("audio", "text"), *rows])
    assert [clip.text or "" for clip in read_manifest(path)] == [" ".join(text.split()) for text in texts]


def test_a_clip_knows_its_call_and_speaker(tmp_path):
    (tmp_path / "turns.csv").write_text("text,Speaker ID,call\nOne,7,x\nTwo,n/a,\n")
    assert [clip.origin for clip in read_manifest(tmp_path / "turns.csv")] == [
        {"call": "x", "speaker": "7"},
        {},
    ]
