// One run of the Speak tab, from its socket to the end of its playback. Typing can add utterances to it.
import { make, say } from "./dom.js";
import { counted } from "./knobs.js";
import { Link, sentence } from "./server.js";

const SLOW_MS = 1500;
const MEASURES = {
  first_chunk_delay_ms: ["First-chunk delay", 0, " ms"],
  both_ways: ["Real-time factor", 2, ""],
  encoder_real_time_factor: ["Of which encoding", 2, ""],
  snr_db: ["SNR against offline", 1, " dB"],
  seam_step: ["Largest step at a seam", 4, ""],
  click_score: ["Worst click score", 2, ""],
};

export class Take {
  over = false;
  unended = false; // whether anything was sent since the last end
  #page;
  #link;
  #ready; // resolves to whether the server took the call
  #awaited = 0; // utterances that have ended, and whose audio is not all here
  #offset = 0; // of the current utterance in the waveform
  #chunks = 0;
  #gaps = 0; // samples
  #began;
  #firstAudio;

  /** `page` has `ui`, `wave`, a promise of `sound`, and `ended`. `on` may add listeners to the socket. */
  constructor(page, { path, query, typed = false, on = {} }) {
    [this.#page, this.typed] = [page, typed];
    const { ui } = page;
    ui.figures.textContent = ui.sent.textContent = "";
    ui.sent.hidden = ui.measures.hidden = true;
    say(ui.message, "");
    this.#ready = this.#open(path, query, on);
  }

  sendText(text) {
    this.#page.ui.sent.append(text);
    this.#page.ui.sent.hidden = false;
    return this.#send((link) => link.sendText(text));
  }

  /** Resolves to false if the network is too far behind to take it. */
  sendAudio(samples) {
    return this.#send((link) => link.sendAudio(samples));
  }

  end() {
    this.#send((link) => link.sendEvent("end"));
    this.#awaited++;
    this.unended = false;
  }

  progress({ played, starved }) {
    const { ui, wave } = this.#page;
    wave.follow(played);
    if (played < wave.length) this.#gaps = starved;
    const figures = [`first audio after ${Math.round(this.#firstAudio)} ms`, counted(this.#chunks, "chunk")];
    if (!this.typed) figures.push(`${Math.round((1000 * this.#gaps) / wave.rate)} ms of gaps`);
    ui.figures.textContent = figures.join(" · ");
    if (this.#complete && played >= wave.length) this.stop();
  }

  stop() {
    if (this.over) return;
    this.over = true;
    this.#link?.close();
    this.sound?.clear();
    this.#page.ended();
  }

  get #complete() {
    return !this.#awaited && !this.unended;
  }

  async #open(path, query, on) {
    const { ui, wave } = this.#page;
    const sound = await this.#page.sound;
    if (this.over) return false;
    [this.sound, wave.rate] = [sound, sound.rate];
    this.#link = new Link(path, { ...query, rate: sound.rate }, { ...this.#listeners(), ...on });
    const slow = setTimeout(() => say(ui.message, "Loading the model. Its first use downloads it."), SLOW_MS);
    const open = await this.#link.opened;
    clearTimeout(slow);
    if (ui.message.dataset.tone !== "error") say(ui.message, "");
    return open;
  }

  async #send(action) {
    this.unended = true;
    if (!(await this.#ready)) return true;
    this.#began ??= performance.now();
    return action(this.#link);
  }

  #listeners() {
    const { ui, wave } = this.#page;
    const fail = (text) => {
      this.stop();
      say(ui.message, text, "error");
    };
    return {
      audio: (samples) => {
        this.#firstAudio ??= performance.now() - this.#began;
        this.sound.play(samples);
        wave.add(samples);
      },
      chunk: ({ start, new_phrase: isPhrase }) => {
        this.#chunks++;
        wave.mark(this.#offset + start, isPhrase);
      },
      notice: ({ text }) => say(ui.message, sentence(text)),
      figures: (figures) => {
        figures.both_ways = figures.real_time_factor + figures.encoder_real_time_factor;
        ui.measures.replaceChildren(...Object.entries(MEASURES).map(([name, form]) => measure(figures[name], ...form)));
        ui.measures.hidden = false;
      },
      reply_end: ({ reason, detail }) => {
        this.#awaited--;
        this.#offset = wave.length;
        if (reason !== "finished") say(ui.message, `The voice stopped early (${reason}): ${detail}`);
        else if (!this.#chunks && ui.message.hidden) say(ui.message, "The text has nothing that can be spoken.");
        if (!this.typed) this.#link.close();
        if (this.#complete && !this.#chunks) this.stop();
      },
      error: fail,
      closed: fail,
    };
  }
}

/** The server sends null for what it could not measure, and "inf" for audio that equals the offline pass. */
function measure(value, label, digits, unit) {
  const shown = typeof value === "number" ? value.toFixed(digits) + unit : value === "inf" ? "identical" : "–";
  return make("div", "", make("dt", "hint", label), make("dd", "figure", shown));
}
