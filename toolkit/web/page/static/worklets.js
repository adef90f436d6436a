// Capture and playback, on the browser's audio thread.

const FRAME_SECONDS = 0.032; // the voice detector's own, so that each message completes one of its frames
const REPORT_SECONDS = 0.06;
const AUDIBLE = 0.01;

/** Posts its input as 16-bit frames, and silence while it has none. */
class Capture extends AudioWorkletProcessor {
  count = 0;
  frame = this.empty();
  filled = 0;
  peak = 0;

  /** Sizes differ by a sample where the rate does not divide evenly, so that the frames never drift. */
  empty() {
    const size = sampleRate * FRAME_SECONDS;
    return new Int16Array(Math.round(++this.count * size) - Math.round((this.count - 1) * size));
  }

  process([[input]], [[output]]) {
    for (let i = 0; i < output.length; i++) {
      const sample = input ? input[i] : 0;
      this.frame[this.filled++] = Math.max(-32768, Math.min(32767, Math.round(sample * 32768)));
      this.peak = Math.max(this.peak, Math.abs(sample));
      if (this.filled === this.frame.length) {
        this.port.postMessage({ samples: this.frame, peak: this.peak, time: currentTime }, [this.frame.buffer]);
        [this.frame, this.filled, this.peak] = [this.empty(), 0, 0];
      }
    }
    return true;
  }
}

/** Plays chunks end to end from the moment they come, and reports how far each reply has got. */
class Playback extends AudioWorkletProcessor {
  queue = []; // {reply, samples}, or {reply} where a reply ends
  offset = 0;
  progress = null;
  reported = 0;

  constructor() {
    super();
    this.port.onmessage = ({ data }) => {
      if (data === "clear") [this.queue, this.offset, this.progress] = [[], 0, null];
      else this.queue.push(data);
    };
  }

  process(_, [[output]]) {
    let filled = 0;
    while (this.queue.length && filled < output.length) filled += this.take(output.subarray(filled));
    const progress = this.progress;
    if (progress) {
      if (progress.audible) progress.starved += output.length - filled;
      if (currentTime - this.reported >= REPORT_SECONDS) this.report();
    }
    return true;
  }

  take(space) {
    const { reply, samples } = this.queue[0];
    if (this.progress?.reply !== reply) {
      this.progress = { reply, played: 0, starved: 0, peak: 0, audible: false, done: false };
    }
    const progress = this.progress;
    if (!samples) {
      progress.done = true;
      this.report();
      this.queue.shift();
      this.progress = null;
      return 0;
    }
    const piece = samples.subarray(this.offset, this.offset + space.length);
    space.set(piece);
    for (const sample of piece) progress.peak = Math.max(progress.peak, Math.abs(sample));
    progress.audible ||= progress.peak > AUDIBLE;
    progress.played += piece.length;
    this.offset += piece.length;
    if (this.offset === samples.length) {
      this.queue.shift();
      this.offset = 0;
    }
    return piece.length;
  }

  report() {
    this.port.postMessage(this.progress);
    [this.reported, this.progress.peak] = [currentTime, 0];
  }
}

registerProcessor("capture", Capture);
registerProcessor("playback", Playback);
