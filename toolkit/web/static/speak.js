// The Speak tab: one utterance at a time on /api/speak.
import { Sound } from "./audio.js";
import { parts, say, showValues } from "./dom.js";
import { Link, whenReady } from "./server.js";
import { Waveform } from "./waveform.js";

const WORD_MS = 80; // about a small chat model's pace

export async function mount(root) {
  const ui = parts(root);
  const info = await whenReady();
  if (!info.voices.length) say(ui.message, "This engine speaks only in conversation: it has no voice that takes text.");
  else if (window.isSecureContext) new Speak(ui, info);
}

class Speak {
  take = null; // the utterance in progress
  spoken = false;

  constructor(ui, info) {
    Object.assign(this, { ui, wave: new Waveform(ui) });
    this.setUpKnobs(info);
    ui.speak.disabled = false;
    ui.speak.onclick = () => (this.take?.typing ? this.finishTyping() : this.start());
    ui.stop.onclick = () => this.stop();
    ui.knobs.onchange = () => this.spoken && this.start();
    ui.text.oninput = () => ui.pace.value === "typing" && this.type();
    ui.text.onkeydown = (event) => {
      if (event.key !== "Enter" || !this.take?.typing) return;
      event.preventDefault();
      this.finishTyping();
    };
    ui.pace.onchange = () => {
      this.stop();
      if (ui.pace.value !== "typing") return;
      ui.text.placeholder = "Type here. Each phrase is spoken once it is complete; Enter ends the utterance.";
      ui.text.select();
    };
  }

  setUpKnobs({ voices, settings, chunk_sizes: [first, full], codec_context: context, frame_rate: perSecond }) {
    const knobs = this.ui.knobs.elements;
    knobs.voice.append(...voices.map((name) => new Option(name)));
    const values = { ...settings, first_chunk_frames: first, chunk_frames: full };
    values.context_frames ??= context ?? 0;
    for (const knob of knobs) if (knob.name) knob.value = values[knob.name];
    knobs.context_frames.disabled = knobs.overlap_frames.disabled = knobs.fade.disabled = context === null;
    const needs = context === null ? "This codec keeps its own state." : `With ${context} of context, the seams are exact.`;
    this.ui.frameNote.textContent = `A frame is ${(1000 / perSecond).toFixed(1)} ms. ${needs} A change speaks the text again.`;
    showValues(this.ui.knobs)();
  }

  async start(typing = false) {
    this.stop();
    const { ui } = this;
    if (!typing && !ui.text.value.trim()) return say(ui.message, "There is no text to speak.", "error");
    const take = (this.take = { typing, sent: "", chunks: 0, starved: 0 });
    ui.stop.disabled = false;
    this.sound = await (this.opening ??= Sound.open({ progress: (progress) => this.progress(progress) }));
    if (take !== this.take) return;
    const query = { ...Object.fromEntries(new FormData(ui.knobs)), rate: this.sound.rate };
    query.first_chunk_frames = Math.min(query.first_chunk_frames, query.chunk_frames);
    take.link = new Link("/api/speak", query, this.listeners(take));
    const slow = setTimeout(() => say(ui.message, "Loading the voice. Its first use downloads it."), 1500);
    take.open = await take.link.opened;
    clearTimeout(slow);
    if (!take.open) return;
    say(ui.message, "");
    this.wave.reset(this.sound.rate);
    this.spoken = true;
    if (take.typing) return this.type();
    const text = ui.text.value;
    for (const piece of ui.pace.value === "stream" ? text.match(/\s*\S+/g) : [text]) {
      if (take !== this.take) return;
      this.send(piece);
      if (piece !== text) await new Promise((resolve) => setTimeout(resolve, WORD_MS));
    }
    take.link.sendEvent("end");
  }

  listeners(take) {
    const fail = (text) => {
      this.stop();
      say(this.ui.message, text, "error");
    };
    return {
      audio: (samples) => {
        take.firstAudio ??= performance.now() - take.began;
        this.sound.play(samples);
        this.wave.add(samples);
      },
      chunk: (chunk) => {
        take.chunks++;
        this.wave.mark(chunk);
      },
      reply_end: ({ reason, detail }) => {
        this.sound.endReply();
        take.link.close();
        if (reason !== "finished") say(this.ui.message, `The voice stopped early (${reason}): ${detail}`);
        else if (!take.chunks) say(this.ui.message, "The text has nothing that can be spoken.");
      },
      error: fail,
      closed: fail,
    };
  }

  send(piece) {
    this.take.began ??= performance.now();
    this.take.link.sendText(piece);
    this.ui.sent.textContent = this.take.sent += piece;
    this.ui.sent.hidden = false;
  }

  /** Sends the words that are complete. One that is still being typed can be corrected. */
  type(all = false) {
    const { take, ui } = this;
    if (!take?.typing || !ui.text.value.startsWith(take.sent)) return this.start(true);
    const fresh = ui.text.value.slice(take.sent.length);
    const words = all ? fresh : fresh.replace(/[^\s。！？，]+$/u, "");
    if (take.open && words) this.send(words);
  }

  finishTyping() {
    this.type(true);
    this.take.typing = false;
    this.take.link?.sendEvent("end");
  }

  progress({ played, starved, done }) {
    const { take, sound } = this;
    this.wave.follow(played);
    if (take?.chunks) {
      this.ui.figures.textContent = [
        `first audio after ${Math.round(take.firstAudio)} ms`,
        `${take.chunks} chunks`,
        `${Math.round((1000 * starved) / sound.rate)} ms of gaps`,
      ].join(" · ");
    }
    if (done) this.stop();
  }

  stop() {
    this.take?.link?.close();
    this.sound?.clear();
    this.take = null;
    this.ui.stop.disabled = true;
  }
}
