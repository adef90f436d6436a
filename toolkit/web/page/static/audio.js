// The microphone and the speaker. Both run at the device's own rate, which the socket is then told.
import { request } from "./server.js";

export const INSECURE = "Browsers allow live audio only on a secure page. Open this one as http://localhost, or through https.";
const MICROPHONE = { echoCancellation: true, autoGainControl: true, noiseSuppression: false, channelCount: 1 };
const MICROPHONE_PROBLEMS = {
  NotAllowedError: "The microphone is blocked. Allow it for this page in the browser's site settings.",
  NotFoundError: "No microphone was found.",
  NotReadableError: "The microphone is in use by another program.",
};
const FORBIDDEN = "This editor or frame does not allow the microphone.";
const LOWERED = 0.25; // of the reply's volume
const FADE = 0.015; // seconds
const IN_FLIGHT = 0.1; // seconds of input that may still come after its source is stopped

export class Sound {
  #context;
  #playback;
  #volume;
  #capture;
  #microphone = null;
  #clip = null;
  #deafUntil = 0; // the time of the last frame that may hold some of a stopped recording
  #reply = 0;
  #cleared = 0; // replies before this one were dropped

  /** It sounds from the next click or key on. `progress` follows playback; `frame` gets the input. */
  static async open({ progress, frame }) {
    const sound = new Sound();
    const context = (sound.#context = new AudioContext({ latencyHint: "interactive" }));
    // Safari starts a context suspended, suspends it again for a phone call, and lets only a gesture wake it.
    const wake = () => void (["running", "closed"].includes(context.state) || context.resume());
    for (const gesture of ["click", "keydown", "change"]) addEventListener(gesture, wake, { capture: true });
    wake();
    await context.audioWorklet.addModule(URL.createObjectURL(await (await request("ui/worklets.js")).blob()));
    sound.#playback = new AudioWorkletNode(context, "playback", { numberOfInputs: 0, outputChannelCount: [1] });
    sound.#playback.port.onmessage = ({ data }) => data.reply >= sound.#cleared && progress(data);
    sound.#volume = new GainNode(context);
    sound.#playback.connect(sound.#volume).connect(context.destination);
    if (frame) {
      sound.#capture = new AudioWorkletNode(context, "capture", { channelCount: 1, channelCountMode: "explicit" });
      sound.#capture.port.onmessage = ({ data }) => {
        if (data.time <= sound.#deafUntil) data.samples.fill(0);
        frame(data);
      };
      sound.#capture.connect(context.destination); // it is silent, but only a connected node runs
    }
    return sound;
  }

  get rate() {
    return this.#context.sampleRate;
  }

  get listening() {
    return this.#microphone !== null;
  }

  /** Whether a recording plays in place of the microphone. */
  get speaking() {
    return this.#clip !== null;
  }

  /** The number of the reply that `play` adds to. */
  get reply() {
    return this.#reply;
  }

  play(samples) {
    this.#playback.port.postMessage({ reply: this.#reply, samples });
  }

  endReply() {
    this.#playback.port.postMessage({ reply: this.#reply++ });
  }

  clear() {
    this.#cleared = ++this.#reply;
    this.#playback.port.postMessage("clear");
    this.lower(false);
  }

  /** Makes the reply quieter, or as loud as it was. */
  lower(lowered) {
    this.#volume.gain.setTargetAtTime(lowered ? LOWERED : 1, this.#context.currentTime, FADE);
  }

  /** Opens the microphone, or throws an error with a message for the user. */
  async listen(unplugged) {
    const stream = await navigator.mediaDevices.getUserMedia({ audio: MICROPHONE }).catch((error) => {
      if (document.featurePolicy?.allowsFeature("microphone") === false) throw new Error(FORBIDDEN);
      throw new Error(MICROPHONE_PROBLEMS[error.name] ?? `The microphone cannot be opened: ${error.message}.`);
    });
    this.mute();
    this.#microphone = this.#context.createMediaStreamSource(stream);
    if (!this.#clip) this.#microphone.connect(this.#capture);
    stream.getTracks()[0].onended = () => {
      this.mute();
      unplugged();
    };
  }

  mute() {
    this.#microphone?.mediaStream.getTracks().forEach((track) => track.stop());
    this.#microphone?.disconnect();
    this.#microphone = null;
  }

  close() {
    this.mute();
    this.#context.close();
  }

  decode(bytes) {
    return this.#context.decodeAudioData(bytes);
  }

  /** Plays a recording aloud and in place of the microphone. Resolves to whether it reached its end. */
  speak(buffer) {
    this.#endClip();
    const clip = (this.#clip = new AudioBufferSourceNode(this.#context, { buffer }));
    this.#microphone?.disconnect();
    clip.connect(this.#capture);
    clip.connect(this.#context.destination);
    clip.start();
    return new Promise((resolve) => {
      clip.onended = () => {
        const whole = this.#clip === clip;
        if (whole) this.#endClip();
        resolve(whole);
      };
    });
  }

  /** What is left of the recording goes unheard, or it would open a new turn. */
  stopClip() {
    if (this.#clip) this.#deafUntil = this.#context.currentTime + IN_FLIGHT;
    this.#endClip();
  }

  #endClip() {
    this.#clip?.stop();
    this.#clip = null;
    this.#microphone?.connect(this.#capture);
  }
}
