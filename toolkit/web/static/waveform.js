// An utterance's waveform with its seams, and one seam close up.
import { painter } from "./dom.js";

const CLOSE_UP = 0.008; // seconds on each side

export class Waveform {
  #ui;
  #painters;

  constructor(ui) {
    this.#ui = ui;
    this.#painters = [
      painter(ui.wave, (...tools) => this.#paintWhole(...tools)),
      painter(ui.seam, (...tools) => this.#paintSeam(...tools)),
    ];
    ui.wave.onclick = ({ offsetX }) => {
      const distance = (seam) => Math.abs(seam - (offsetX / ui.wave.clientWidth) * this.#span);
      this.#choose(this.seams.toSorted((a, b) => distance(a) - distance(b))[0]);
    };
    ui.wave.onkeydown = ({ key }) => {
      this.#choose(this.seams[this.seams.indexOf(this.chosen) + { ArrowLeft: -1, ArrowRight: 1 }[key]]);
    };
    this.reset(1);
  }

  reset(rate) {
    Object.assign(this, { rate, length: 0, played: 0, seams: [], phrases: [], chosen: undefined });
    this.samples = new Float32Array(0);
    this.#repaint();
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

  mark({ start, new_phrase: isPhrase }) {
    (isPhrase ? this.phrases : this.seams).push(start);
    if (this.chosen === undefined) this.#choose(this.seams[0]);
  }

  follow(played) {
    this.played = played;
    this.#painters[0]();
  }

  get #span() {
    return Math.max(this.length, 3 * this.rate);
  }

  #choose(seam) {
    if (seam === undefined) return;
    this.chosen = seam;
    this.#ui.seamNote.textContent = `${2000 * CLOSE_UP} ms around ${(seam / this.rate).toFixed(2)} s`;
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
    for (const seam of this.seams) pen.fillRect(Math.round(seam / step), 0, seam === this.chosen ? 3 : 1, height);
  }

  #paintSeam(pen, width, height, colour) {
    if (this.chosen === undefined) return;
    const reach = Math.round(CLOSE_UP * this.rate);
    const near = Array.from({ length: 2 * reach }, (_, i) => this.samples[this.chosen - reach + i] ?? 0);
    const peak = Math.max(0.005, ...near.map(Math.abs));
    pen.fillStyle = colour("series-1");
    pen.fillRect(width / 2, 0, 1, height);
    near.forEach((value, i) => pen.lineTo((i / near.length) * width, (height / 2) * (1 - (0.85 * value) / peak)));
    pen.strokeStyle = colour("accent");
    pen.lineWidth = 1.5;
    pen.stroke();
  }
}
