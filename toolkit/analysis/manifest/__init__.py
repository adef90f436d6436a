"""The clips of a benchmark: from a manifest, a corpus, a folder or one audio file."""

from __future__ import annotations

import logging
from pathlib import Path

from toolkit.analysis.manifest.calls import with_turns
from toolkit.analysis.manifest.clip import Clip, LabelledTurn
from toolkit.analysis.manifest.folders import read_source
from toolkit.io.output import PathLike, one_line

__all__ = ["Clip", "LabelledTurn", "read_manifest"]
log = logging.getLogger(__name__)


def read_manifest(source: PathLike) -> list[Clip]:
    """The clips that a manifest lists, or that a folder holds.

    A manifest is JSON Lines, a JSON list or a table, with paths that start from its own folder. A folder may
    be laid out as LibriSpeech, LJSpeech, Common Voice, Kaldi, Hugging Face or Full-Duplex-Bench has it.
    An unlabelled recording with a speaker on each of two channels is a call, and its turns are found.
    """
    clips = list(map(with_turns, read_source(Path(source))))
    turns = [clip for clip in clips if not (clip.kind or clip.turns or clip.goal)]
    if missing := sum(not clip.text for clip in turns):
        which = "" if missing == len(turns) else f" for {missing} of {len(turns)} clips"
        log.warning(
            "No reference transcripts were found%s in %s, so word error is empty.", which, one_line(source)
        )
    return clips
