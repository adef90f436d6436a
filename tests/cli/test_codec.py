import json

import pytest

from tests.published import published_mimi
from toolkit import cli, load_audio, save_audio
from toolkit.analysis.fidelity import log_mel_distance
from toolkit.streams.audio import resample


@pytest.fixture
def run(speak, tmp_path, monkeypatch, capsys):
    """Runs the command on `in.wav`, and gives what it printed: its error, if it failed."""
    mimi = published_mimi()
    monkeypatch.setattr("toolkit.models.codecs.loading.load_codec", lambda _, n, __: mimi.using(n or 8))
    monkeypatch.chdir(tmp_path)
    save_audio("in.wav", speak("The yellow moon was rising.")[:15_000], 16_000)

    def command(*flags, out="out.wav"):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            cli.main(["codec", "in.wav", "--out", out, *flags])
        printed = capsys.readouterr()
        return printed.err if stop.value.code else printed.out

    return command


def test_it_writes_the_recording_and_says_how_it_was_decoded(run):
    printed = run()
    assert "1100 bit/s" in printed and "own state" in printed and "SNR against offline" in printed
    given, written = resample(load_audio("in.wav"), 16_000, 24_000), load_audio("out.wav", 24_000)
    assert log_mel_distance(given, written, 24_000) < log_mel_distance(given, written[::-1], 24_000) / 2


def test_every_option_reaches_the_figures(run):
    flags = "--codebooks 2 --first-chunk-frames 4 --chunk-frames 4 --context-frames 1 --overlap-frames 1"
    figures = json.loads(run(*flags.split(), "--json"))
    assert (figures["codebooks"], figures["context_frames"], figures["chunks"]) == (2, [1, 0], 4)
    assert figures["snr_db"] < 40
    assert figures["first_chunk_delay_ms"] == pytest.approx(320 + figures["first_chunk_ms"])
    assert figures["gapless_delay_ms"] > 400


def test_one_chunk_has_no_seam_to_measure(run):
    figures = json.loads(run("--first-chunk-frames", "99", "--json"))
    assert (figures["seam_step"], figures["click_score"], figures["snr_db"]) == (None, None, "inf")


def test_what_would_be_ignored_or_lost_is_refused(run):
    assert "--fade needs" in run("--fade", "equal_power")
    assert "at most the chunk's 2" in run("--chunk-frames", "2", "--overlap-frames", "3")
    assert "overwritten" in run(out="in.wav")
