// How long a microphone frame may wait for others, on a transport where each message is costly.

// In milliseconds.
export const USUAL = 80;
const SPEAKING = 150; // partial transcripts are half a second apart
const PREPARING = 210; // then the server has heard the least patience out
const FADED = 0.2; // of the voice's loudest peak
const FADE_FRAMES = 2; // in which the server begins its last pass
const CLOSING = 50; // until it has closed the turn

export class Leeway {
  judged = false; // the reply is ready, and only waits for more silence
  #loudest = 0;
  #faded = 0; // frames in a row

  /** For a frame with this `peak`, in this `state` of the conversation. */
  of(peak, state) {
    this.judged &&= state === "thinking";
    this.#loudest = state === "listening" || state === "thinking" ? Math.max(this.#loudest, peak) : 0;
    this.#faded = peak < FADED * this.#loudest ? this.#faded + 1 : 0;
    if (state === "thinking") return this.judged || (peak && !this.#faded) ? 0 : PREPARING;
    if (state !== "listening") return USUAL;
    return !this.#faded ? SPEAKING : this.#faded === FADE_FRAMES ? 0 : CLOSING;
  }
}
