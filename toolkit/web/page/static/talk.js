// The Talk tab: one conversation on /api/chat, over as many connections as it takes.
import { Sound } from "./audio.js";
import { ChatLog } from "./chat.js";
import { enable, onFile, parts, save, say } from "./dom.js";
import { CachePlot, showLatency } from "./gauges.js";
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
const mounted = Promise.withResolvers();

/** `finished` tells Gradio of a turn. */
export async function mount(root, finished) {
  const ui = parts(root);
  const plot = new CachePlot(ui);
  const info = await whenReady();
  showLatency(ui, info.stages);
  if (window.isSecureContext) mounted.resolve(new Talk(ui, info, plot, finished));
}

/** Sets a setting or a part option from another component of the page. */
export async function control(name, value) {
  (await mounted.promise).control(name, value);
}

class Talk {
  sound = null;
  link = null; // once it is open
  repliedOn = null; // the link on which the last reply ended
  call = null; // {parts, link} of the connection that is open or opening, with a promise of whether it resumes
  parts = {}; // options of the engine's parts; a change replaces the object
  redraw = true; // the chat is to show the conversation as the server resumes it
  unheard = null; // the name of a recording in which no speech has been found yet
  turn = null; // the number of a turn that is being answered
  state = "off";
  level = 0;
  frames = 0;

  constructor(ui, info, plot, finished) {
    Object.assign(this, { ui, info, plot, finished, chat: new ChatLog(ui.chat) });
    this.settings = new SettingsForm(ui, info, () => this.attempt(() => this.connect()));
    ui.composer.hidden = ui.undo.hidden = ui.save.hidden = ui.open.hidden = info.duplex;
    for (const name of ["start", "send", "example", "upload", "open"]) enable(ui[name], true);
    const clicks = {
      start: () => this.toggleMicrophone(),
      example: async () => this.playClip(new File([await (await request("/ui/example.mp3")).blob()], "the example")),
      stop: () => this.command("interrupt"),
      undo: () => this.undo(),
      reset: () => this.command("reset"),
      save: async () => (await this.connect()) && this.download("saved.safetensors"),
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

  async attempt(action) {
    this.say("");
    try {
      await action();
    } catch (error) {
      this.say(error.message, "error");
    }
    this.show();
  }

  say(text, tone) {
    say(this.ui.message, text, tone);
  }

  /** Resolves to whether there is a link. */
  async connect() {
    this.sound = await (this.opening ??= Sound.open({ frame: (f) => this.capture(f), progress: (p) => this.progress(p) }));
    if (this.call?.parts !== this.parts) {
      this.hangUp();
      this.show("connecting");
      const link = new Link("/api/chat", { ...QUERY, ...this.parts, rate: this.sound.rate }, this.listeners());
      this.call = { parts: this.parts, link, ...Promise.withResolvers() };
      link.opened.then((open) => open && this.resume(link));
    }
    const call = this.call;
    return (await call.promise) || (this.call !== null && this.call !== call && this.connect());
  }

  resume(link) {
    this.link = link;
    this.settings.connect((change) => link.sendEvent("settings", change));
    link.sendEvent("resume", { key: current.key, messages: current.messages });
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
    this.chat.pause();
  }

  /** `left` says that the turn ends with its connection. */
  finish(turn, left) {
    if (turn === this.turn) this.turn = null;
    this.finished({ key: current.key, turn, left });
  }

  listeners() {
    const { ui, chat, sound, info } = this;
    const redraw = (messages) => {
      chat.replace(messages);
      showLatency(ui, info.stages);
    };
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
        this.say("");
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
        if (this.redraw && !info.duplex) redraw(messages);
        this.redraw = false;
        remember({ key, messages });
        this.call.resolve(true);
        this.show();
      },
      kept: ({ messages }) => remember({ messages }),
      turn: ({ turn }) => this.finish(turn, false),
      history: ({ messages }) => redraw(messages),
      forgotten: ({ messages, reason }) => chat.note(`Forgot ${messages} earlier ${messages > 1 ? "messages" : "message"}: ${reason}.`),
      settings: (event) => {
        const refusal = this.settings.answer(event);
        if (refusal) this.say(refusal, "error");
        this.show();
      },
      notice: ({ text }) => chat.note(sentence(text)),
      lag: ({ seconds }) => this.say(seconds ? `The server is ${seconds.toFixed(1)} s behind you.` : ""),
      error: (text) => this.say(this.settings.plain(text), "error"),
      closed: (text) => {
        const kept = current.messages.length && !info.duplex ? " Your conversation is kept: type or talk to go on." : "";
        this.hangUp();
        sound.mute();
        this.say(text + kept, "error");
        this.show("off");
      },
    };
  }

  control(name, value) {
    if (!name.includes(".")) {
      this.settings.cede(name);
      if (this.settings.values[name] === value) return;
      this.settings.set({ [name]: value });
      return this.say("");
    }
    this.parts = { ...this.parts, [name]: JSON.stringify(value) };
    this.settle();
  }

  /** New part options need a new connection, which waits for a gap between turns. */
  settle() {
    clearTimeout(this.settling);
    this.settling = setTimeout(() => {
      const idle = this.info.duplex || (this.state === "waiting" && !this.sound.speaking);
      if (this.call && this.call.parts !== this.parts && idle) this.attempt(() => this.connect());
    }, SETTLE_MS);
  }

  async toggleMicrophone() {
    if (this.sound?.listening) return this.sound.mute();
    if (!(await this.connect())) return;
    const unplugged = () => this.attempt(() => Promise.reject(new Error("The microphone was disconnected.")));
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
    if (await this.connect()) this.link.sendEvent("text", { text });
    else typed.value = text + typed.value;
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

  async download(name) {
    const response = await request(`/api/conversations/${current.key}/${name}`);
    save(await response.blob(), `conversation-${name}`);
    this.say(response.headers.get("x-notice") ?? "");
  }

  async reopen(file) {
    const path = `/api/conversations?${new URLSearchParams({ name: file.name })}`;
    const { key, messages, settings } = await (await request(path, { method: "POST", body: file })).json();
    this.hangUp();
    remember({ key, messages });
    this.settings.set(settings);
    this.redraw = true;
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

  capture({ samples, peak }) {
    if (this.link && !this.link.sendAudio(samples)) {
      this.say("The network is too slow: some of your audio was dropped.", "error");
    }
    const level = Math.max(0, 1 - (20 * Math.log10(peak)) / QUIETEST, this.level - 0.06);
    this.level = this.state === "thinking" ? 0 : level; // a still page leaves the models the CPU
    if (this.frames++ % METER_FRAMES === 0) this.ui.level.style.transform = `scaleX(${this.level.toFixed(2)})`;
  }

  progress({ reply, played }) {
    // A duplex model's replies follow without a break, and the count is of the newest.
    const newest = !this.info.duplex || reply === this.sound.reply;
    if (played && newest) this.link?.sendEvent("played", { samples: played });
  }

  show(state = this.state) {
    const { ui, sound } = this;
    const listening = Boolean(sound?.listening);
    if (state !== this.state && state !== "thinking") ui.why.textContent = "";
    const shown = (this.state = state) === "waiting" && !listening ? "muted" : state;
    if (this.unheard && state === "waiting" && !sound.speaking) {
      this.say(`No speech was heard in ${this.unheard}.`);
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
