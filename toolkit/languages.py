"""What the toolkit knows about each language. The word lists are model-written."""

from __future__ import annotations

import re
from dataclasses import dataclass

from toolkit.errors import InputError

AUTO = "auto"  # follow the speaker


def _set(phrases: str) -> frozenset[str]:
    return frozenset(phrases.split(", "))


# How Whisper spells sounds that are no words, in any language.
MURMURS = _set(
    "mm, mmm, mmmm, hm, hmm, hmmm, mhm, mhmm, mmhm, mmhmm, mm-hmm, mm-hm, mm hmm, m-hm, um-hum, um-hmm, "
    "hmm-hmm, mm-mm, uh-huh, uh huh, uhuh, uhum, ah-ha, aha, ah, ahh, oh, ooh, huh, hum, ha, haha, ha-ha, heh"
)
HESITATIONS = _set("uh, uhh, um, umm, uhm, erm, ehm, hm, hmm, mm, mmm")


@dataclass(frozen=True)
class Language:
    """The sets hold lower-case words and short phrases, in the form that `bare` gives."""

    code: str  # as Whisper has it
    name: str
    native: str = ""  # its own name for itself
    script: str = "Latin"  # Unicode's names, parted by spaces
    voice: str | None = None  # the default Piper voice
    request: str = ""  # "Answer in it", in the language itself
    backchannels: frozenset[str] = MURMURS  # a listener's "go on"
    fillers: frozenset[str] = HESITATIONS  # a speaker's "I have not finished"
    silencers: frozenset[str] = frozenset()  # these ask for silence, and for no answer

    @property
    def instruction(self) -> str:
        """For a system prompt. Small models heed it better in the language itself."""
        return f"Always reply in {self.name}. {self.request}".strip()

    @property
    def spaced(self) -> bool:
        """Whether spaces part its words."""
        return self.script.split()[0] not in ("Han", "Thai", "Lao", "Myanmar", "Khmer", "Tibetan")

    @property
    def character_error(self) -> bool:
        """Whether the field reports its character error rate (CER) in place of the word error rate."""
        return not self.spaced or self.code == "ko"


def _main(names: str, voice: str | None, request: str, agrees: str, fills: str, stops: str) -> Language:
    code, name, native, script = names.split(", ")
    words = MURMURS | _set(f"ok, okay, {agrees}"), HESITATIONS | _set(fills), _set(stops)
    return Language(code, name, native, script, voice, request, *words)


_MAIN = (
    _main(
        "en, English, English, Latin",
        "en_US-ljspeech-medium",
        "",
        "yeah, yes, yep, yup, right, alright, all right, sure, i see, got it, gotcha, cool, nice, great, "
        "good, wow, true, exactly, indeed, of course, go on, interesting, makes sense, that's right, mkay, "
        "yea, ya, yay, fine, perfect, really, i know, that's true, that's it, absolutely, fair enough",
        "er, ah, eh, well, so, like, you know, i mean, let me see, let me think",
        "stop, stop it, stop talking, stop speaking, be quiet, quiet, silence, shut up, hush, shush, shh, "
        "enough, that's enough, never mind, nevermind, cancel, wait, hold on, hang on, pause",
    ),
    _main(
        "de, German, Deutsch, Latin",
        "de_DE-thorsten-medium",
        "Antworte immer auf Deutsch.",
        "ja, jo, genau, gut, klar, alles klar, richtig, stimmt, verstehe, ach so, achso, eben, sicher",
        "äh, ähm, öh, öhm, also, naja, tja",
        "stopp, stop, halt, hör auf, hören sie auf, sei still, sei ruhig, ruhe, genug, das reicht, warte",
    ),
    _main(
        "es, Spanish, español, Latin",
        "es_ES-davefx-medium",
        "Responde siempre en español.",
        "sí, si, ya, vale, claro, ajá, bien, bueno, exacto, entiendo, de acuerdo, cierto",
        "eh, em, este, pues, bueno, o sea, a ver",
        "para, pare, basta, alto, cállate, calla, silencio, deja de hablar, espera, ya basta",
    ),
    _main(
        "fr, French, français, Latin",
        "fr_FR-siwis-medium",
        "Réponds toujours en français.",
        "oui, ouais, d'accord, bien, bon, voilà, je vois, exactement, tout à fait, bien sûr, c'est ça",
        "euh, heu, ben, bah, alors, enfin, du coup",
        "stop, arrête, arrêtez, arrête de parler, tais-toi, taisez-vous, silence, chut, ça suffit, attends",
    ),
    _main(
        "pt, Portuguese, português, Latin",
        "pt_BR-faber-medium",
        "Responda sempre em português.",
        "sim, tá, certo, claro, aham, uhum, pois, exato, entendi, isso, tá bom, está bem",
        "é, hã, ahn, então, tipo, bem",
        "para, pare, chega, basta, silêncio, cala a boca, pare de falar, para de falar, espera",
    ),
    _main(
        "it, Italian, italiano, Latin",
        "it_IT-paola-medium",
        "Rispondi sempre in italiano.",
        "sì, si, già, certo, esatto, bene, va bene, capisco, giusto, d'accordo",
        "eh, cioè, allora, dunque, tipo",
        "stop, basta, fermati, smettila, zitto, zitta, silenzio, smetti di parlare, aspetta",
    ),
    _main(
        "nl, Dutch, Nederlands, Latin",
        "nl_NL-pim-medium",
        "Antwoord altijd in het Nederlands.",
        "ja, oké, precies, juist, goed, klopt, inderdaad, zeker",
        "eh, euh, nou, dus",
        "stop, hou op, stil, wees stil, genoeg, wacht",
    ),
    _main(
        "pl, Polish, polski, Latin",
        "pl_PL-darkman-medium",
        "Zawsze odpowiadaj po polsku.",
        "tak, no, dobrze, dobra, jasne, rozumiem, właśnie, okej",
        "yyy, eee, no, więc, znaczy",
        "stop, przestań, cisza, cicho, dość, wystarczy, czekaj",
    ),
    _main(
        "ru, Russian, русский, Cyrillic",
        "ru_RU-denis-medium",
        "Всегда отвечай по-русски.",
        "да, ага, угу, так, хорошо, ладно, понятно, ясно, конечно, окей",
        "э, ээ, эм, ну, это, значит",
        "стоп, хватит, замолчи, тихо, перестань, подожди",
    ),
    _main(
        "zh, Chinese, 中文, Han",
        "zh_CN-huayan-medium",
        "请始终用中文回答。",
        "嗯, 嗯嗯, 哦, 对, 對, 对对, 是, 是的, 好, 好的, 明白",
        "呃, 额, 嗯, 那个, 那個, 就是",
        "停, 停下, 停止, 别说了, 別說了, 安静, 安靜, 闭嘴, 等一下",
    ),
    _main(
        "ja, Japanese, 日本語, Han Hiragana Katakana",
        None,
        "必ず日本語で答えてください。",
        "はい, うん, うんうん, ええ, そう, そうですね, なるほど, へえ",
        "えーと, えっと, えー, あの, あのー",
        "ストップ, やめて, 止めて, 静かに, 黙って, もういい, 待って",
    ),
    _main(
        "ko, Korean, 한국어, Hangul",
        "ko_KR-kss-medium",
        "항상 한국어로 대답하세요.",
        "네, 예, 응, 그래, 그래요, 맞아, 맞아요",
        "어, 음, 그, 저기",
        "그만, 그만해, 멈춰, 조용히 해, 잠깐만",
    ),
)

# The rest of Whisper's languages: code, name, script, and a Piper voice where one has eSpeak's
# phonemes. Piper's Hebrew, Japanese, Lithuanian and Thai voices have other phonemes.
_OTHERS = """
af Afrikaans Latin af_ZA-google-medium; am Amharic Ethiopic; ar Arabic Arabic ar_JO-kareem-medium;
as Assamese Bengali; az Azerbaijani Latin; ba Bashkir Cyrillic; be Belarusian Cyrillic;
bg Bulgarian Cyrillic bg_BG-dimitar-medium; bn Bengali Bengali bn_BD-google-medium; bo Tibetan Tibetan;
br Breton Latin; bs Bosnian Latin; ca Catalan Latin ca_ES-upc_ona-medium; cs Czech Latin cs_CZ-jirka-medium;
cy Welsh Latin cy_GB-gwryw_gogleddol-medium; da Danish Latin da_DK-talesyntese-medium;
el Greek Greek el_GR-rapunzelina-medium; et Estonian Latin et_EE-news-medium;
eu Basque Latin eu_ES-maider-medium; fa Persian Arabic fa_IR-amir-medium; fi Finnish Latin fi_FI-harri-medium;
fo Faroese Latin; gl Galician Latin; gu Gujarati Gujarati gu_IN-google-medium; ha Hausa Latin;
haw Hawaiian Latin; he Hebrew Hebrew; hi Hindi Devanagari hi_IN-pratham-medium; hr Croatian Latin;
ht Haitian Latin; hu Hungarian Latin hu_HU-anna-medium; hy Armenian Armenian hy_AM-gor-medium;
id Indonesian Latin id_ID-news_tts-medium; is Icelandic Latin is_IS-salka-medium; jw Javanese Latin;
ka Georgian Georgian ka_GE-natia-medium; kk Kazakh Cyrillic kk_KZ-issai-high; km Khmer Khmer;
kn Kannada Kannada kn_IN-google-medium; la Latin Latin; lb Luxembourgish Latin lb_LU-marylux-medium;
ln Lingala Latin; lo Lao Lao; lt Lithuanian Latin; lv Latvian Latin lv_LV-aivars-medium;
mg Malagasy Latin; mi Maori Latin; mk Macedonian Cyrillic; ml Malayalam Malayalam ml_IN-meera-medium;
mn Mongolian Cyrillic; mr Marathi Devanagari mr_IN-google-medium; ms Malay Latin; mt Maltese Latin;
my Burmese Myanmar; ne Nepali Devanagari ne_NP-chitwan-medium; nn Nynorsk Latin;
no Norwegian Latin no_NO-talesyntese-medium; oc Occitan Latin; pa Punjabi Gurmukhi; ps Pashto Arabic;
ro Romanian Latin ro_RO-mihai-medium; sa Sanskrit Devanagari; sd Sindhi Arabic;
si Sinhala Sinhala si_LK-google-medium; sk Slovak Latin sk_SK-lili-medium;
sl Slovenian Latin sl_SI-artur-medium; sn Shona Latin; so Somali Latin; sq Albanian Latin sq_AL-edon-medium;
sr Serbian Cyrillic; su Sundanese Latin; sv Swedish Latin sv_SE-nst-medium;
sw Swahili Latin sw_CD-lanfrica-medium; ta Tamil Tamil ta_IN-google-medium;
te Telugu Telugu te_IN-maya-medium;
tg Tajik Cyrillic; th Thai Thai; tk Turkmen Latin; tl Tagalog Latin; tr Turkish Latin tr_TR-dfki-medium;
tt Tatar Cyrillic; uk Ukrainian Cyrillic uk_UA-lada-medium; ur Urdu Arabic ur_PK-fasih-medium;
uz Uzbek Latin uz_UZ-cv30fd02-medium; vi Vietnamese Latin vi_VN-vais1000-medium; yi Yiddish Hebrew;
yo Yoruba Latin; yue Cantonese Han
"""


def _other(code: str, name: str, script: str, voice: str | None = None) -> Language:
    return Language(code, name, script=script, voice=voice)


LANGUAGES = {each.code: each for each in (*_MAIN, *(_other(*row.split()) for row in _OTHERS.split(";")))}
_ALIASES = {"nb": "no", "jv": "jw", "fil": "tl", "iw": "he", "cmn": "zh", "mandarin": "zh", "farsi": "fa"}
_BY_NAME = {
    name.lower(): each for each in LANGUAGES.values() for name in (each.native, each.name, each.code) if name
} | {alias: LANGUAGES[code] for alias, code in _ALIASES.items()}


def find(typed: str | None) -> Language | None:
    """The language that a code, a locale or a name means: `de`, `DE`, `de-DE`, `German`, `Deutsch`."""
    return _BY_NAME.get(re.split(r"[-_. (]", str(typed).strip().lower())[0])


def language(typed: str) -> Language:
    """As `find`, but one that is unknown is an `InputError`."""
    if found := find(typed):
        return found
    raise InputError(f"there is no language {typed!r}; give a code or a name, such as de or German")


def normalise(typed: str) -> str:
    """The code of the language that a user typed, or `AUTO`."""
    return AUTO if str(typed).strip().lower() == AUTO else language(typed).code


def bare(text: str) -> str:
    """A transcript as the word sets hold it: lower case, with no marks but inner hyphens and apostrophes."""
    return " ".join(re.findall(r"\w+(?:['-]\w+)*", text.lower().replace("’", "'")))
