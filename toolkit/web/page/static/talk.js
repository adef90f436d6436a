// The Talk tab: one conversation on /api/chat, over as many connections as it takes.
import { INSECURE, Sound } from "./audio.js";
import { ChatLog } from "./chat.js";
import { Controls } from "./controls.js";
import { enable, onFile, parts, save, say } from "./dom.js";
import { CachePlot, showLatency } from "./gauges.js";
import { Leeway, USUAL } from "./leeway.js";
import { current, remember } from "./memory.js";
import { Link, request, sentence, whenReady } from "./server.js";
import { SettingsForm } from "./settings.js";

const STATES = {
  off: "Not connected",
  connecting: "Connecting",
  muted: "Microphone off",
  waiting: "Ready for you",
  listening: "Listening",
  thinking: "Thinking",
  speaking: "Speaking",
};
const OVERLAPS = {
  undecided: "Listening for whether you are interrupting",
  backchannel: "Talking on through a backchannel",
  noise: "Talking on through a noise",
  faint: "Talking on through a faint voice",
  interruption: "",
};
const QUERY = { monitor: true, resume: true, events: "overlap,verdict,tools,turns" };
const MAX_FILE = 100 * 2 ** 20; // bytes
const QUIETEST = -60; // dB, the meter's left end
const METER_FRAMES = 3; // between two moves of the meter
const HEAD_START = 0.002; // seconds of silence, to cover what the server's resampler holds back
const SETTLE_MS = 400; // that a part option's control must rest before its part is loaded
const WITHOUT_MICROPHONE = " You can still type, play the example or upload a recording.";
const QUIET_SECONDS = 1; // of silence that is still sent while nothing goes on

/** `finished` tells Gradio of a turn. */
export async function mount(root, finished = () => {}) {
  const ui = parts(root);
  const plot = new CachePlot(ui);
  const info = await whenReady();
  if (window.isSecureContext) return new Talk(ui, info, plot, finished);
  say(ui.message, INSECURE, "error");
}

class Talk {
  sound = null;
  link = null; // once it is open
  repliedOn = null; // the link on which the last reply ended
  call = null; // {parts, link} of the connection that is open or opening, with a promise of whether it resumes
  history = []; // the server's messages
  playing = []; // and those of the turn whose reply is playing, as far as it has been heard
  unheard = null; // the name of a recording in which no speech has been found yet
  turn = null; // the number of a turn that is being answered
  state = "off";
  leeway = new Leeway();
  level = 0;
  frames = 0;
  sounded = 0; // the time of the last frame that had to be sent

  constructor(ui, info, plot, finished) {
    Object.assign(this, { ui, info, plot, finished, chat: new ChatLog(ui.chat) });
    this.settings = new SettingsForm(ui, info, () => this.attempt(() => this.connect()));
    this.controls = new Controls(this.settings);
    ui.composer.hidden = ui.undo.hidden = ui.save.hidden = ui.open.hidden = info.duplex;
    for (const name of ["start", "send", "example", "upload", "open"]) enable(ui[name], true);
    const clicks = {
      start: () => this.toggleMicrophone(),
      example: async () => this.playClip(new File([await (await request("ui/example.mp3")).blob()], "the example")),
      stop: () => this.command("interrupt"),
      undo: () => this.undo(),
      reset: () => this.command("reset"),
      save: () => this.download("saved.safetensors"),
      saveAudio: () => this.download("audio.wav"),
      saveTrace: () => this.download("trace.jsonl"),
    };
    for (const [name, action] of Object.entries(clicks)) ui[name].onclick = () => this.attempt(action);
    ui.stage.onclick = () => this.settings.dropRefusals();
    ui.composer.onsubmit = (event) => {
      event.preventDefault();
      this.attempt(() => this.sendTyped());
    };
    onFile(ui.upload, ui.file, (file) => this.attempt(() => this.playClip(file)));
    onFile(ui.open, ui.saved, (file) => this.attempt(() => this.reopen(file)));
    this.bindHold(ui.hold);
    this.chat.replace(current.messages);
    this.show();
    if (current.key) this.attempt(() => this.connect());
  }

  get key() {
    return current.key;
  }

  /** Does what the user has asked for, which is what clears an error. */
  attempt(action) {
    say(this.ui.message, "");
    return this.guard(action);
  }

  async guard(action) {
    try {
      await action();
    } catch (error) {
      this.fail(error.message);
    }
    this.show();
  }

  fail(text) {
    say(this.ui.message, text, "error");
  }

  /** A note never takes the place of an error. */
  note(text) {
    const { message } = this.ui;
    if (message.hidden || message.dataset.tone !== "error") say(message, text);
  }

  /** Resolves to whether there is a link. */
  async connect() {
    this.opening ??= Sound.open({ frame: (f) => this.capture(f), progress: (p) => this.progress(p) }).catch((error) => {
      this.opening = null;
      throw error;
    });
    this.sound = await this.opening;
    if (!this.call) await request("api/info"); // unlike a socket, this can say why it fails
    await this.controls.check((text) => this.fail(text));
    const { parts } = this.controls;
    if (this.call?.parts !== parts) {
      this.hangUp();
      this.show("connecting");
      const link = new Link("api/chat", { ...QUERY, ...parts, rate: this.sound.rate }, this.listeners());
      this.call = { parts, link, ...Promise.withResolvers() };
      link.opened.then((open) => open && this.resume(link));
    }
    const call = this.call;
    return (await call.promise) || (this.call !== null && this.call !== call && this.connect());
  }

  resume(link) {
    this.link = link;
    this.settings.connect(
      (change) => link.sendEvent("settings", change),
      () => link.sendEvent("resume", { key: current.key, messages: current.messages }),
    );
    link.sendAudio(new Int16Array(Math.round(HEAD_START * this.sound.rate)));
  }

  hangUp() {
    this.call?.link.close();
    if (this.turn) this.finish(this.turn, true);
    this.call?.resolve(false);
    this.link = this.call = this.unheard = null;
    this.settings.disconnect();
    this.sound?.stopClip();
    this.sound?.clear();
    if (this.playing.length) this.chat.replace(current.messages);
    this.chat.pause();
    this.playing = [];
  }

  /** The panel is being taken off its page. */
  close() {
    this.hangUp();
    this.opening?.then((sound) => sound.close());
  }

  /** Updates the tab's copy of the conversation. */
  keep(changes) {
    Object.assign(this, changes);
    const byId = new Map([...this.history, ...this.playing].map((message) => [message.id, message]));
    remember({ messages: [...byId.values()] });
  }

  /** `left` says that the turn ends with its connection. */
  finish(turn, left) {
    if (turn === this.turn) this.turn = null;
    this.finished({ key: current.key, turn, left });
  }

  listeners() {
    const { ui, chat, sound, info } = this;
    return {
      audio: (samples) => {
        sound.play(samples);
        chat.sound();
      },
      text: (piece) => chat.text(piece),
      transcript: (event) => {
        chat.transcript(event);
        if (!event.final || !event.text) return;
        [this.unheard, this.turn] = [null, event.turn];
        if (sound.listening) say(ui.message, ""); // to speak is to act, too
        this.settings.dropRefusals();
        if (!info.duplex) showLatency(ui, info.stages);
      },
      tool_call: (event) => chat.call(event),
      tool_result: (event) => chat.result(event),
      reply_end: (event) => {
        sound.endReply();
        this.repliedOn = this.link;
        chat.endReply(event, !info.duplex);
      },
      clear: (event) => {
        sound.clear();
        chat.clear(event);
      },
      overlap: ({ decision, words }) => {
        sound.lower(decision === "undecided");
        ui.why.textContent = OVERLAPS[decision] + (decision === "backchannel" ? `: “${words}”` : "");
      },
      verdict: ({ patience, why }) => {
        if (this.state === "speaking") return;
        this.leeway.judged = true;
        ui.why.textContent = `Waits for ${patience.toFixed(1)} s of silence${why && `: ${why}`}`;
      },
      state: ({ state }) => {
        if (state === "thinking") chat.expectReply();
        if (state === "waiting") chat.dropPartial();
        this.settle();
        this.show(state);
      },
      cache: (event) => this.plot.add(event),
      latency: (event) => showLatency(ui, info.stages, event),
      resumed: ({ key, messages }) => {
        if (!info.duplex) chat.replace(messages);
        remember({ key });
        this.keep({ history: messages });
        this.call.resolve(true);
        this.show();
      },
      kept: ({ messages }) => this.keep({ history: messages }),
      playing: ({ messages }) => this.keep({ playing: messages }),
      turn: ({ turn }) => this.finish(turn, false),
      history: ({ messages }) => {
        chat.replace(messages);
        showLatency(ui, info.stages);
      },
      forgotten: ({ messages, reason }) => chat.note(`Forgot ${messages} earlier ${messages > 1 ? "messages" : "message"}: ${reason}.`),
      settings: (event) => {
        const refusal = this.settings.answer(event);
        if (refusal) this.fail(refusal);
        this.show();
      },
      notice: ({ text }) => chat.note(sentence(text)),
      lag: ({ seconds }) => this.note(seconds ? `The server is ${seconds.toFixed(1)} s behind you.` : ""),
      error: (text) => this.fail(this.settings.plain(text)),
      closed: (text) => {
        const kept = current.messages.length && !info.duplex ? " Your conversation is kept: type or talk to go on." : "";
        this.hangUp();
        sound.mute();
        this.fail(text + kept);
        this.show("off");
      },
    };
  }

  /** Another component of the page sets an option. Returns the value that it is to show. */
  addControl(name, value) {
    this.settle();
    return this.controls.add(name, value);
  }

  /** The user has given such a component this value. */
  control(name, value) {
    say(this.ui.message, "");
    this.controls.set(name, value);
    this.settle();
  }

  /** New part options need a new connection, which waits for a gap between turns. */
  settle() {
    const change = async () => {
      await this.controls.check((text) => this.fail(text));
      const idle = this.info.duplex || (this.state === "waiting" && !this.sound.speaking);
      if (this.call && this.call.parts !== this.controls.parts && idle) await this.connect();
    };
    clearTimeout(this.settling);
    this.settling = setTimeout(() => this.guard(change), SETTLE_MS);
  }

  async toggleMicrophone() {
    if (this.sound?.listening) return this.sound.mute();
    if (!(await this.connect())) return;
    const unplugged = () => this.guard(() => Promise.reject(new Error("The microphone was disconnected.")));
    await this.sound.listen(unplugged).catch((error) => {
      throw new Error(error.message + WITHOUT_MICROPHONE);
    });
    if (!this.call) this.sound.mute(); // it ended while the browser was asking for permission
  }

  /** The field is emptied at once, so that a second click finds nothing to send. */
  async sendTyped() {
    const { typed } = this.ui;
    const text = typed.value.trim();
    if (!text) return;
    typed.value = "";
    let open = false;
    try {
      if ((open = await this.connect())) this.link.sendEvent("text", { text });
    } finally {
      if (!open) typed.value = text + typed.value;
    }
  }

  async playClip(file) {
    if (file.size > MAX_FILE) throw new Error(`${file.name} is larger than ${MAX_FILE / 2 ** 20} MiB.`);
    if (!(await this.connect())) return;
    const buffer = await this.sound.decode(await file.arrayBuffer()).catch(() => {
      throw new Error(`${file.name} is not audio that this browser can read. Try WAV, MP3, FLAC or Ogg.`);
    });
    const marked = this.settings.values.push_to_talk;
    if (marked) this.link?.sendEvent("start_turn");
    const played = this.sound.speak(buffer);
    this.unheard = this.info.duplex ? null : file.name;
    this.show();
    if ((await played) && marked) this.link?.sendEvent("end_turn");
  }

  async command(type) {
    this.sound?.stopClip();
    this.unheard = null;
    if (await this.connect()) this.link.sendEvent(type);
  }

  /** What the server knows nothing of goes first: a recording's silent start, or another connection's refusal. */
  async undo() {
    if (this.unheard && this.state === "waiting") return this.command("interrupt");
    if (this.chat.refused && this.repliedOn !== this.link) return this.chat.replace(current.messages);
    return this.command("undo");
  }

  /** A server that has lost the conversation is first given the tab's copy. */
  async download(name) {
    const path = () => `api/conversations/${current.key}/${name}`;
    const response = await request(path()).catch(async (error) => {
      if (error.status !== 404 || this.link || !(await this.connect())) throw error;
      return request(path());
    });
    save(await response.blob(), `conversation-${name}`);
    this.note(response.headers.get("x-notice") ?? "");
  }

  async reopen(file) {
    const path = `api/conversations?${new URLSearchParams({ name: file.name })}`;
    const { key, messages, settings } = await (await request(path, { method: "POST", body: file })).json();
    this.hangUp();
    remember({ key, messages });
    this.settings.adopt(settings);
    showLatency(this.ui, this.info.stages);
    await this.connect();
  }

  bindHold(button) {
    const hold = (down) => {
      if (down === (button.ariaPressed === "true")) return;
      button.ariaPressed = down;
      this.link?.sendEvent(down ? "start_turn" : "end_turn");
    };
    button.onpointerdown = ({ pointerId }) => {
      button.setPointerCapture(pointerId);
      hold(true);
    };
    button.onkeydown = ({ key }) => void ((key === " " || key === "Enter") && hold(true));
    button.onpointerup = button.onpointercancel = button.onkeyup = button.onblur = () => hold(false);
  }

  /** Mere silence is not sent while nothing goes on, so that a server or a kernel can rest. */
  capture({ samples, peak, time }) {
    if (peak || this.sound?.listening || this.sound?.speaking || this.state !== "waiting") this.sounded = time;
    const leeway = this.info.duplex ? USUAL : this.leeway.of(peak, this.state);
    if (this.link && time - this.sounded < QUIET_SECONDS && !this.link.sendAudio(samples, leeway) && peak) {
      this.fail("The connection is too far behind: some of your audio was dropped.");
    }
    const level = Math.max(0, 1 - (20 * Math.log10(peak)) / QUIETEST, this.level - 0.06);
    this.level = this.state === "thinking" ? 0 : level; // a still page leaves the models the CPU
    if (this.frames++ % METER_FRAMES === 0) this.ui.level.style.transform = `scaleX(${this.level.toFixed(2)})`;
  }

  progress({ reply, played }) {
    // A duplex model's replies follow without a break, and the count is of the newest.
    const newest = !this.info.duplex || reply === this.sound.reply;
    if (played && newest) this.link?.sendEvent("played", { samples: played }, USUAL);
  }

  show(state = this.state) {
    const { ui, sound } = this;
    const listening = Boolean(sound?.listening);
    if (state !== this.state && state !== "thinking") ui.why.textContent = "";
    const shown = (this.state = state) === "waiting" && !listening ? "muted" : state;
    if (this.unheard && state === "waiting" && !sound.speaking) {
      this.note(`No speech was heard in ${this.unheard}.`);
      this.unheard = null;
    }
    ui.stage.dataset.state = shown;
    ui.state.textContent = STATES[shown];
    ui.loading.hidden = !(this.call && this.settings.awaits("voice"));
    ui.start.textContent = listening ? "Mute" : "Start talking";
    ui.start.classList.toggle("primary", !listening);
    ui.hold.hidden = !(listening && this.settings.values.push_to_talk);
    enable(ui.stop, this.link && (this.info.duplex || sound.speaking || state === "speaking" || state === "thinking"));
    for (const name of ["undo", "reset", "save", "saveAudio", "saveTrace"]) enable(ui[name], current.key);
  }
}
