// An utterance's waveform with its seams, and one seam close up.
import { painter } from "./dom.js";

const CLOSE_UP = 0.008; // seconds on each side

export class Waveform {
  rate = 1;
  #ui;
  #painters;
  #wanted = null; // the seam that the user chose, perhaps in an earlier decoding

  constructor(ui) {
    this.#ui = ui;
    this.#painters = [
      painter(ui.wave, (...tools) => this.#paintWhole(...tools)),
      painter(ui.seam, (...tools) => this.#paintSeam(...tools)),
    ];
    ui.wave.onclick = ({ offsetX }) => this.#choose(this.#nearest((offsetX / ui.wave.clientWidth) * this.#span));
    ui.wave.onkeydown = (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!step) return;
      event.preventDefault();
      this.#choose(this.seams[this.seams.indexOf(this.chosen) + step]);
    };
    this.reset();
  }

  /** Empties it. The chosen seam is found again by `keep`: its "place" among the chunks, or its "time". */
  reset(keep) {
    this.#wanted = keep && this.#wanted && { at: this.#wanted.at, place: keep === "place" && this.#wanted.place };
    Object.assign(this, { length: 0, played: 0, seams: [], phrases: [], samples: new Float32Array(0) });
    this.#show();
  }

  add(samples) {
    if (this.length + samples.length > this.samples.length) {
      const larger = new Float32Array(2 * (this.length + samples.length));
      larger.set(this.samples);
      this.samples = larger;
    }
    this.samples.set(samples, this.length);
    this.length += samples.length;
    this.#repaint();
  }

  /** A chunk starts at this sample. */
  mark(at, isPhrase) {
    if (isPhrase) return this.phrases.push(at);
    const inPhrase = this.seams.filter((seam) => seam.at > this.phrases.at(-1)).length;
    this.seams.push({ at, place: `${this.phrases.length}.${inPhrase}` });
    this.#show();
  }

  follow(played) {
    this.played = played;
    this.#painters[0]();
  }

  get #span() {
    return Math.max(this.length, 3 * this.rate);
  }

  #nearest(at) {
    return this.seams.toSorted((a, b) => Math.abs(a.at - at) - Math.abs(b.at - at))[0];
  }

  #choose(seam) {
    this.#wanted = seam ?? this.#wanted;
    this.#show();
  }

  #show() {
    const { at = 0, place } = this.#wanted || {};
    this.chosen = this.seams.find((seam) => seam.place === place) ?? this.#nearest(at);
    const number = this.seams.indexOf(this.chosen) + 1;
    this.#ui.seamNote.textContent = this.chosen
      ? `Seam ${number}: ${2000 * CLOSE_UP} ms around ${(this.chosen.at / this.rate).toFixed(2)} s`
      : "Click the waveform to choose one.";
    this.#repaint();
  }

  #repaint() {
    this.#painters.forEach((repaint) => repaint());
  }

  #paintWhole(pen, width, height, colour) {
    const [step, middle] = [this.#span / width, height / 2];
    const stride = Math.ceil(step / 200);
    const [heard, waiting] = [colour("accent"), colour("faint")];
    for (let x = 0; x < width; x++) {
      let peak = 0;
      for (let i = Math.floor(x * step); i < Math.min((x + 1) * step, this.length); i += stride) {
        peak = Math.max(peak, Math.abs(this.samples[i]));
      }
      const half = Math.max(0.5, Math.sqrt(peak) * (middle - 6));
      pen.fillStyle = x * step < this.played ? heard : waiting;
      pen.fillRect(x, middle - half, 1, 2 * half);
    }
    pen.fillStyle = colour("muted");
    for (const start of this.phrases) pen.fillRect(Math.round(start / step), 0, 1, height);
    pen.fillStyle = colour("series-1");
    for (const seam of this.seams) pen.fillRect(Math.round(seam.at / step), 0, seam === this.chosen ? 3 : 1, height);
  }

  #paintSeam(pen, width, height, colour) {
    if (this.chosen === undefined) return;
    const reach = Math.round(CLOSE_UP * this.rate);
    const near = Array.from({ length: 2 * reach }, (_, i) => this.samples[this.chosen.at - reach + i] ?? 0);
    const peak = Math.max(0.005, ...near.map(Math.abs));
    pen.fillStyle = colour("series-1");
    pen.fillRect(width / 2, 0, 1, height);
    near.forEach((value, i) => pen.lineTo((i / near.length) * width, (height / 2) * (1 - (0.85 * value) / peak)));
    pen.strokeStyle = colour("accent");
    pen.lineWidth = 1.5;
    pen.stroke();
  }
}
