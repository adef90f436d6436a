"""MOSS-TTS-Realtime as a `Voice`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from transformers import AutoTokenizer, PreTrainedConfig

from toolkit.errors import ModelError, require
from toolkit.io.audio_files import read_audio
from toolkit.models import hub
from toolkit.models.moss.codec import MossCodec
from toolkit.models.moss.model import MossModel
from toolkit.models.moss.prompt import Prompter
from toolkit.models.moss.speaker import MossSynthesisStream
from toolkit.models.moss.synthesis import Synthesis
from toolkit.models.options import EngineOptions
from toolkit.streams.audio import check_rate, to_array, to_mono
from toolkit.text.spoken.form import SpokenForm

MODEL = "OpenMOSS-Team/MOSS-TTS-Realtime"
CODEC = "OpenMOSS-Team/MOSS-Audio-Tokenizer"


@dataclass(frozen=True, eq=False)
class MossVoice(Synthesis):
    """Speaks text token by token, in a voice that it can clone."""

    info: Mapping[str, str] = field(default_factory=dict)  # model names and revisions

    def speaker(self) -> MossSynthesisStream:
        return MossSynthesisStream(self)

    def reading(self, form: SpokenForm) -> Self:
        """A variant that reads by `form`."""
        return replace(self, spoken_form=form)

    def clone_file(self, path: str | os.PathLike[str]) -> Self:
        """A variant that imitates the voice in an audio file."""
        return self.clone_samples(*read_audio(path))

    def clone_samples(self, pcm: object, rate: int) -> Self:
        """A variant that imitates the voice in some audio."""
        samples = to_mono(pcm)
        seconds, most = len(samples) / check_rate(rate), (self.room + len(self.reference)) / self.frame_rate
        require(samples.any(), "the reference voice is empty or silent")
        require(
            seconds <= most,
            f"the reference voice lasts {seconds:.0f} s, and {most:.0f} s fit; use a short clip",
        )
        return replace(self, reference=self.encode(samples, rate))

    def clone_codes(self, codes: object) -> Self:
        """A variant that imitates codes[T, C] of the codec. Codebooks beyond the model's are ignored."""
        array, layout = to_array(codes), self.model.layout
        require(
            array.ndim == 2 and len(array) and array.shape[1] >= layout.codebooks,
            f"reference codes have the shape [frames, {layout.codebooks} or more], not {list(array.shape)}",
        )
        valid = array.dtype.kind in "iu" and array.min() >= 0 and array.max() < layout.audio_pad
        require(valid, f"reference codes are whole numbers from 0 to {layout.audio_pad - 1}")
        return replace(self, reference=tuple(map(tuple, array[:, : layout.codebooks].tolist())))


def load(options: EngineOptions) -> MossVoice:
    """The checkpoint `options.voice` with the codec `options.codec`, imitating `options.reference_voice`."""
    name, codec_name = str(options.voice or MODEL), options.codec or CODEC
    if not options.trust_remote_code:
        raise ModelError(f"the codec {codec_name} ships its own code; read it, then pass --trust-remote-code")
    reference = (
        read_audio(options.reference_voice) if options.reference_voice else None
    )  # before any download
    folder, codec_folder = hub.fetch(name), hub.fetch(codec_name, (*hub.CHECKPOINT, "*.py"))
    model = MossModel.load(folder, options.device, options.dtype)
    with hub.loading(name):  # the checkpoint's own config class is remote code that is not needed
        tokenizer = AutoTokenizer.from_pretrained(folder, config=PreTrainedConfig(), trust_remote_code=False)
    codec = MossCodec.load(codec_folder, options.device)
    if codec.size != model.layout.audio_pad:
        raise ModelError(f"{codec_name} has {codec.size} codes, but {name} needs {model.layout.audio_pad}")
    if model.device.type == "cuda":
        model.compile_local()
    info = {"voice": name, "voice_revision": hub.revision(folder)}
    info |= {"codec": codec_name, "codec_revision": hub.revision(codec_folder)}
    voice = MossVoice(model, Prompter(tokenizer, model.layout), codec, info=info)
    return voice.clone_samples(*reference) if reference else voice
