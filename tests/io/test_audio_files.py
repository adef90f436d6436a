import io
import json
import os
import random
import struct
import tracemalloc

import av
import numpy as np
import pytest
import soundfile

from toolkit.errors import InputError
from toolkit.io import audio_decoding as readers
from toolkit.io.audio_files import check_audio_output, load_audio, read_audio, read_blocks, save_audio

RATE = 16000
TONE = (0.5 * np.sin(2 * np.pi * 440 * np.arange(4 * RATE) / RATE)).astype(np.float32)
SNDFILE = ["WAV", "RF64", "NIST", "AIFF", "AU", "FLAC", "OGG", "MP3"]
FFMPEG = {"mp4": "aac", "webm": "libopus", "matroska": "pcm_s16le"}


def encoded(kind, options=None, channels=(TONE, TONE)):
    file = io.BytesIO()
    if kind not in FFMPEG:
        soundfile.write(file, np.stack(channels, 1), RATE, format=kind)
        return file.getvalue()
    with av.open(file, "w", format=kind, options=options) as container:
        stream = container.add_stream(FFMPEG[kind], rate=RATE, layout="stereo")
        frame = av.AudioFrame.from_ndarray(np.stack(channels), format="fltp", layout="stereo")
        frame.sample_rate, frame.pts = RATE, 0
        container.mux(stream.encode(frame) + stream.encode(None))
    return file.getvalue()


def assert_is_tone(samples):
    assert (samples.dtype, samples.ndim) == (np.float32, 1)
    assert len(samples) == pytest.approx(len(TONE), abs=0.07 * RATE)  # an AAC frame
    assert samples.std() == pytest.approx(TONE.std(), rel=0.05)
    assert np.abs(np.fft.rfft(samples, RATE)).argmax() == 440


def assert_refused(path, cause):
    with pytest.raises(InputError, match=cause) as caught:
        load_audio(path)
    assert path.name in str(caught.value)
    assert "\n" not in str(caught.value)


def test_files_as_people_have_them(data):
    rows = [json.loads(line) for line in (data / "formats/manifest.jsonl").read_text().splitlines()]
    assert rows
    for row in rows:
        path = data / "formats" / row["audio"]
        samples, rate = read_audio(path)
        assert rate == row["rate"], path
        assert len(samples) / rate == pytest.approx(row["seconds"], abs=1e-3), path
        assert len(load_audio(path)) / RATE == pytest.approx(row["seconds"], abs=1e-3), path
        if row["format"].startswith(("MP4", "WebM")):
            with av.open(path) as container:
                expected = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
        else:
            expected = soundfile.read(path, always_2d=True)[0].mean(axis=1)
        assert samples.std() == pytest.approx(expected.std(), rel=0.01), path


@pytest.mark.parametrize("kind", [*SNDFILE, *FFMPEG])
def test_content_decides_and_truncation_is_noticed(kind, tmp_path, capfd):
    path, content = tmp_path / "crème brûlée.raw", encoded(kind)
    path.write_bytes(content)
    assert_is_tone(load_audio(path))
    path.write_bytes(content[: len(content) * 2 // 3])
    assert_refused(path, "truncated")
    assert capfd.readouterr().err == ""


def test_a_truncated_mp4_with_its_index_first(tmp_path):
    path = tmp_path / "memo.m4a"
    path.write_bytes(encoded("mp4", {"movflags": "frag_keyframe+empty_moov"})[:-9000])
    assert_refused(path, "truncated")


@pytest.mark.parametrize("placeholder", [0, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF])
def test_a_streamed_wav_has_a_placeholder_length(placeholder):
    content = bytearray(encoded("WAV"))
    content[4:8] = content[40:44] = struct.pack("<I", placeholder)
    assert_is_tone(load_audio(io.BytesIO(content)))


@pytest.mark.parametrize("kind", ["OGG", "MP3"])
def test_files_joined_end_to_end_are_read_whole(kind):
    samples = load_audio(io.BytesIO(encoded(kind) + encoded(kind)))
    assert len(samples) / RATE == pytest.approx(8, abs=0.2)
    assert_is_tone(samples[-len(TONE) :])
    second, _ = read_audio(io.BytesIO(encoded(kind) + encoded(kind)), start=5, stop=6)
    np.testing.assert_allclose(second, samples[5 * RATE : 6 * RATE], atol=1e-3)


@pytest.mark.parametrize("kind", ["MP3", "OGG"])
def test_padding_may_follow_the_end(kind):
    assert_is_tone(load_audio(io.BytesIO(encoded(kind) + bytes(3000))))


def test_a_pipe_can_be_read():
    reader, writer = os.pipe()
    os.write(writer, encoded("OGG"))
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        assert_is_tone(load_audio(pipe))


def test_bad_files_get_one_line(tmp_path):
    path = tmp_path / "question.wav"
    assert_refused(path, "no such file")
    assert_refused(tmp_path, "folder")
    for content, cause in (b"", "empty"), (b"Dear diary\n" * 99, "not audio"), (b"RIFF1234WAVE", "truncated"):
        path.write_bytes(content)
        assert_refused(path, cause)
    soundfile.write(path, np.zeros(0), RATE)
    assert_refused(path, "no audio")
    soundfile.write(path, [0, np.nan], RATE, "FLOAT")
    assert_refused(path, "NaN")


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "OGG", "MP3", "mp4", "webm"])
def test_damage_gives_audio_or_an_input_error(kind, tmp_path):
    rng, whole, path, refused = random.Random(0), encoded(kind), tmp_path / "damaged", 0
    for _ in range(15):
        content = bytearray(whole)
        for _ in range(8):
            content[rng.randrange(-400, 100)] = rng.randrange(256)
        path.write_bytes(content)
        try:
            assert np.isfinite(read_audio(path)[0]).all()
        except InputError:
            refused += 1
    assert refused or kind == "MP3"  # which finds its next frame


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.ffconcat", "ffconcat version 1.0\nfile other.mp3\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\nother.mp3\n#EXT-X-ENDLIST\n"),
    ],
)
def test_playlists_are_not_followed(name, text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.mp3").write_bytes(encoded("MP3"))
    (tmp_path / name).write_text(text)
    assert_refused(tmp_path / name, "not audio")


def test_the_limit_holds_without_a_declared_duration():
    recording = io.BytesIO(encoded("webm", {"live": "1"}))
    assert_is_tone(load_audio(recording, max_seconds=4))
    with pytest.raises(InputError, match="limit of 3 seconds"):
        load_audio(recording, max_seconds=3)


@pytest.mark.parametrize(
    ("suffix", "kind"),
    [(".WAV", "WAV"), ("", "WAV"), (".flac", "FLAC"), (".ogg", "OGG"), (".opus", "OGG"), (".mp3", "MP3")],
)
def test_saving_goes_by_the_extension(suffix, kind, tmp_path):
    path = tmp_path / f"reply{suffix}"
    save_audio(path, load_audio(io.BytesIO(encoded("WAV")), 22050), 22050)
    assert soundfile.info(path).format == kind
    assert_is_tone(load_audio(path))
    assert list(tmp_path.iterdir()) == [path]


def test_saving_clips_and_takes_an_empty_reply(tmp_path):
    save_audio(path := tmp_path / "reply.wav", [2.0, -2.0], RATE)
    np.testing.assert_allclose(load_audio(path), [1, -1], atol=1e-4)
    save_audio(path, [], RATE)
    assert soundfile.info(path).frames == 0
    save_audio(flac := tmp_path / "reply.flac", [], RATE)
    assert not load_audio(flac).any()


def test_an_unknown_extension_is_refused_ahead(tmp_path):
    with pytest.raises(InputError, match=r"reply\.txt: the extension must be one of \.wav"):
        check_audio_output(tmp_path / "reply.txt")


@pytest.mark.parametrize("kind", ["WAV", "MP3"])
def test_opposed_channels_are_heard_and_each_can_be_read_alone(kind):
    file = io.BytesIO()
    soundfile.write(file, np.stack([TONE, -0.9 * TONE], 1), RATE, format=kind)
    assert_is_tone(load_audio(file))
    assert read_audio(file, channel=1)[0].std() == pytest.approx(0.9 * TONE.std(), rel=0.03)
    with pytest.raises(InputError, match="no channel 2"):
        read_audio(file, channel=2)


@pytest.mark.parametrize("kind", ["OGG", "MP3", "webm", "W64"])
def test_a_recording_whose_length_cannot_be_told_says_when_it_is_cut_short(kind, caplog):
    content = encoded(kind, {"live": "1"}).replace(b"Xing", b"None").replace(b"Info", b"None")
    whole = load_audio(io.BytesIO(content))
    assert not caplog.text
    cut = content.rindex(b"OggS") if kind == "OGG" else len(content) - 1000
    assert 0 < len(load_audio(io.BytesIO(content[:cut]))) < len(whole)
    assert "cut short" in caplog.text


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "OGG", "MP3", "NIST", "mp4", "webm"])
def test_a_stretch_is_that_part_of_the_whole_and_costs_its_own_length(kind, monkeypatch):
    sweep = (0.5 * np.sin(2 * np.pi * 5 * (np.arange(12 * RATE) / RATE) ** 2)).astype(np.float32)
    file = io.BytesIO(encoded(kind, channels=(sweep, sweep / 2)))
    blocks = list(read_blocks(file))
    whole, rate = np.concatenate([block.channels for block in blocks], axis=1), blocks[0].rate
    assert whole.std(axis=1) == pytest.approx([sweep.std(), sweep.std() / 2], rel=0.05)

    decoded, take = [], readers._Stretch.take
    monkeypatch.setattr(readers._Stretch, "take", lambda *a: decoded.append(a[1].shape[1]) or take(*a))
    part, _ = read_audio(file, 1, start=7.25, stop=8)
    assert sum(decoded) < (6 if kind == "webm" else 2) * rate  # WebM's index has an entry every 5 s
    tolerance = 0.07 if kind == "webm" else 0.002  # and its times are whole milliseconds
    np.testing.assert_allclose(part, whole[1, int(7.25 * rate) : 8 * rate], atol=tolerance)
    assert len(read_audio(file, start=11, stop=20)[0]) == pytest.approx(whole.shape[1] - 11 * rate, abs=24)
    with pytest.raises(InputError, match="no audio after 20 s"):
        read_audio(file, start=20)


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "OGG", "MP3", "webm"])
def test_a_stretch_that_runs_into_a_cut_is_refused(kind):
    content = encoded(kind)
    with pytest.raises(InputError, match="truncated"):
        read_audio(io.BytesIO(content[: len(content) * 2 // 3]), start=2, stop=3.9)


def test_a_long_file_is_refused_whole_but_read_in_blocks_or_stretches(tmp_path):
    path, size = tmp_path / "long.wav", 3601 * 1000 * 4
    header = bytearray(encoded("WAV")[:44])
    header[24:32] = struct.pack("<II", 1000, 4000)  # samples and bytes a second
    header[4:8], header[40:44] = struct.pack("<I", size + 36), struct.pack("<I", size)
    path.write_bytes(header)
    os.truncate(path, size + 44)
    tracemalloc.start()
    try:
        assert_refused(path, "limit of 3600 seconds")
        assert len(read_audio(path, start=3599)[0]) == 2000
        assert sum(block.channels.size for block in read_blocks(path)) == size // 2
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()
