// The Speak tab: text through the voice on /api/speak, or a recording through a codec on /api/codec.
import { INSECURE, Sound } from "./audio.js";
import { enable, onFile, parts, say } from "./dom.js";
import { Knobs } from "./knobs.js";
import { whenReady } from "./server.js";
import { Take } from "./take.js";
import { Typing } from "./typing.js";
import { Waveform } from "./waveform.js";

const WORD_MS = 80; // about a small chat model's pace
const REST_MS = 400; // that the knobs must rest before it is played again
const MAX_SECONDS = 30; // of a recording; the server's limit
const KEEP_CHUNKS = ["overlap_frames", "fade", "context_frames", "windows", "codebooks"]; // knobs that move no chunk
const NO_VOICE = "This engine speaks only in conversation: it has no voice that takes text. A recording still works.";

export async function mount(root) {
  const ui = parts(root);
  const info = await whenReady();
  if (window.isSecureContext) new Speak(ui, info);
  else say(ui.message, INSECURE, "error");
}

class Speak {
  take = null; // the latest, which may be over
  again = null; // plays the latest text or recording once more
  voice = null; // the two sources of `Knobs`
  codec = null;
  recording = null; // 16-bit samples at the speaker's rate
  #sound;

  constructor(ui, info) {
    Object.assign(this, { ui, wave: new Waveform(ui), typing: new Typing(ui.text) });
    this.knobs = new Knobs(ui, info.voices, (name) => this.replay(KEEP_CHUNKS.includes(name) ? "place" : "time"));
    if (info.voices.length) this.voice = Knobs.source("the voice", info, info.settings);
    else say(ui.message, NO_VOICE);
    this.knobs.show(this.voice);
    ui.text.disabled = ui.pace.disabled = !this.voice;
    enable(ui.speak, Boolean(this.voice));
    enable(ui.choose, true);
    enable(ui.stop, false);
    ui.speak.onclick = () => (this.typingTake?.unended ? this.type(true) : this.speak());
    ui.stop.onclick = () => this.take.stop();
    ui.recode.onclick = () => this.recode();
    onFile(ui.choose, ui.recording, (file) => this.open(file));
    ui.text.oninput = ({ isComposing, inputType }) => {
      if (ui.pace.value !== "typing") return;
      this.typing.follow();
      if (!isComposing) this.type(inputType === "insertLineBreak");
    };
    ui.text.addEventListener("compositionend", () => ui.text.oninput({}));
    ui.pace.onchange = () => {
      this.take?.stop();
      this.typing.skip();
      if (ui.pace.value !== "typing") return;
      ui.text.placeholder = "Type here. Each phrase is spoken once it is complete; Enter ends the utterance.";
      ui.text.select();
    };
  }

  get sound() {
    return (this.#sound ??= Sound.open({ progress: (progress) => this.take.progress(progress) }));
  }

  get typingTake() {
    return this.take?.typed && !this.take.over ? this.take : null;
  }

  ended() {
    enable(this.ui.stop, false);
  }

  /** Once the knobs rest: a key that is held or pressed again and again changes one many times. */
  replay(keep) {
    if (!this.again) return;
    this.take.stop();
    this.ui.measures.hidden = true;
    clearTimeout(this.resting);
    this.resting = setTimeout(() => this.again(keep), REST_MS);
  }

  /** `keep` says how the chosen seam is found again. */
  begin(source, keep, options) {
    clearTimeout(this.resting);
    this.take?.stop();
    this.knobs.show(source);
    this.wave.reset(keep);
    enable(this.ui.stop, true);
    return (this.take = new Take(this, { query: source && Knobs.query(source), ...options }));
  }

  beginText(keep, typed) {
    this.again = (keep) => this.speak(keep);
    return this.begin(this.voice, keep, { path: "api/speak", typed });
  }

  async speak(keep) {
    const text = this.ui.text.value;
    if (!text.trim()) return say(this.ui.message, "There is no text to speak.", "error");
    const take = this.beginText(keep, false);
    this.typing.skip();
    for (const piece of this.ui.pace.value === "stream" ? text.match(/\s*\S+/g) : [text]) {
      await take.sendText(piece);
      if (piece !== text) await pause(WORD_MS);
      if (take.over) return;
    }
    take.end();
  }

  /** Sends what has been typed and not yet spoken. `ends` also ends the utterance. */
  type(ends) {
    const words = this.typing.take(ends);
    const take = this.typingTake ?? (words.trim() && this.beginText(null, true));
    if (!take) return;
    if (take.unended ? words : words.trim()) take.sendText(words);
    if (ends && take.unended) take.end();
  }

  async open(file) {
    const { ui } = this;
    const sound = await this.sound;
    const buffer = await sound.decode(await file.arrayBuffer()).catch(() => null);
    if (!buffer?.length) return say(ui.message, `${file.name} has no audio that this browser can read.`, "error");
    this.recording = toPcm(buffer, MAX_SECONDS * sound.rate);
    const length = `${buffer.duration.toFixed(1)} s`;
    const used = buffer.duration > MAX_SECONDS ? `the first ${MAX_SECONDS} s of ${length}` : length;
    ui.recordingNote.textContent = `${file.name}, ${used}`;
    ui.recode.hidden = false;
    this.recode();
  }

  async recode(keep) {
    this.again = (keep) => this.recode(keep);
    const codec = (facts) => this.knobs.show((this.codec ??= Knobs.source(facts.name, facts, {})));
    const take = this.begin(this.codec, keep, { path: "api/codec", on: { codec } });
    const { rate } = await this.sound;
    for (let sent = 0; sent < this.recording.length && !take.over; ) {
      if (await take.sendAudio(this.recording.slice(sent, sent + rate))) sent += rate;
      else await pause(WORD_MS);
    }
    if (!take.over) take.end();
  }
}

function pause(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** Up to `limit` mono 16-bit samples. */
function toPcm(buffer, limit) {
  const channels = Array.from({ length: buffer.numberOfChannels }, (_, i) => buffer.getChannelData(i));
  return Int16Array.from(channels[0].subarray(0, limit), (_, i) => {
    const mean = channels.reduce((sum, channel) => sum + channel[i], 0) / channels.length;
    return Math.max(-32768, Math.min(32767, Math.round(32768 * mean)));
  });
}
