// The Talk tab: one conversation on /api/chat.
import { Sound } from "./audio.js";
import { ChatLog } from "./chat.js";
import { onFile, parts, save, say } from "./dom.js";
import { CachePlot, showLatency } from "./gauges.js";
import { Link, current, request, whenReady } from "./server.js";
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
const MAX_FILE = 100 * 2 ** 20; // bytes
const QUIETEST = -60; // dB, the meter's left end
const METER_FRAMES = 3; // between two moves of the meter
const HEAD_START = 0.002; // seconds of silence, to cover what the server's resampler holds back
const WITHOUT_MICROPHONE = " You can still type, play the example or upload a recording.";

export async function mount(root) {
  const ui = parts(root);
  showLatency(ui);
  const plot = new CachePlot(ui);
  const info = await whenReady();
  if (window.isSecureContext) new Talk(ui, info, plot);
}

class Talk {
  sound = null;
  link = null;
  connection = null; // resolves to whether the link is open
  state = "off";
  level = 0;
  frames = 0;

  constructor(ui, info, plot) {
    Object.assign(this, { ui, plot, chat: new ChatLog(ui.chat), duplex: info.duplex });
    this.settings = new SettingsForm(ui.settings, info, (values) => this.configure(values));
    ui.composer.hidden = ui.undo.hidden = info.duplex;
    for (const name of ["start", "send", "example", "upload"]) ui[name].disabled = false;
    ui.start.onclick = () => this.attempt(() => this.toggleMicrophone());
    ui.composer.onsubmit = (event) => {
      event.preventDefault();
      this.attempt(() => this.sendTyped());
    };
    ui.example.onclick = () => this.attempt(async () => this.playClip(await request("/ui/example.mp3")));
    onFile(ui.upload, ui.file, (file) => this.attempt(() => this.playClip(file)));
    for (const [name, type] of Object.entries({ stop: "interrupt", undo: "undo", reset: "reset" })) {
      ui[name].onclick = () => this.attempt(() => this.command(type));
    }
    ui.saveAudio.onclick = () => this.attempt(() => this.download("audio.wav"));
    ui.saveTrace.onclick = () => this.attempt(() => this.download("trace.jsonl"));
    this.bindHold(ui.hold);
    this.show();
  }

  async attempt(action) {
    say(this.ui.message, "");
    try {
      await action();
    } catch (error) {
      say(this.ui.message, error.message, "error");
    }
    this.show();
  }

  connect() {
    return (this.connection ??= this.open());
  }

  async open() {
    this.show("connecting");
    this.sound ??= await Sound.open({ frame: (f) => this.capture(f), progress: (p) => this.progress(p) });
    const link = new Link("/api/chat", { rate: this.sound.rate, monitor: true }, this.listeners());
    if (!(await link.opened)) return false;
    this.link = link;
    link.sendAudio(new Int16Array(Math.round(HEAD_START * this.sound.rate)));
    if (Object.keys(this.settings.changes).length) this.configure(this.settings.changes);
    return true;
  }

  listeners() {
    const { ui, chat, sound } = this;
    return {
      audio: (samples) => sound.play(samples),
      text: (piece) => chat.text(piece),
      transcript: (event) => chat.transcript(event),
      reply_end: () => {
        sound.endReply();
        chat.endReply();
      },
      clear: (event) => {
        sound.clear();
        chat.clear(event);
      },
      conversation: ({ key }) => {
        current.key = key;
        chat.replace([]);
        this.plot.reset();
        showLatency(ui);
      },
      state: ({ state }) => {
        if (state === "thinking") chat.expectReply();
        if (state === "waiting") chat.dropPartial();
        this.show(state);
      },
      cache: (event) => this.plot.add(event),
      latency: (event) => showLatency(ui, event),
      history: ({ messages }) => chat.replace(messages),
      forgotten: ({ messages, reason }) => chat.note(`${messages} earlier messages forgotten: ${reason}`),
      settings: ({ values }) => {
        this.settings.confirm(values);
        if (ui.message.dataset.tone === "note") say(ui.message, "");
        this.show();
      },
      notice: ({ text }) => say(ui.message, text),
      lag: ({ seconds }) => say(ui.message, seconds ? `The server is ${seconds.toFixed(1)} s behind you.` : ""),
      error: (text) => say(ui.message, text, "error"),
      closed: (text) => this.closed(text),
    };
  }

  closed(text) {
    this.link = this.connection = null;
    this.sound.stopClip();
    this.sound.mute();
    this.sound.clear();
    this.chat.dropPartial();
    say(this.ui.message, `${text} Press Start talking for a new conversation.`, "error");
    this.show("off");
  }

  async toggleMicrophone() {
    if (this.sound?.listening) return this.sound.mute();
    if (!(await this.connect())) return;
    const unplugged = () => this.attempt(() => Promise.reject(new Error("The microphone was disconnected.")));
    await this.sound.listen(unplugged).catch((error) => {
      throw new Error(error.message + WITHOUT_MICROPHONE);
    });
    if (!this.link) this.sound.mute(); // it ended while the browser was asking for permission
  }

  async sendTyped() {
    const text = this.ui.typed.value.trim();
    if (!text || !(await this.connect())) return;
    this.link.sendEvent("text", { text });
    this.ui.typed.value = "";
  }

  async playClip(source) {
    if (source.size > MAX_FILE) throw new Error(`${source.name} is larger than ${MAX_FILE / 2 ** 20} MiB.`);
    if (!(await this.connect())) return;
    const buffer = await this.sound.decode(await source.arrayBuffer()).catch(() => {
      throw new Error(`${source.name} is not audio that this browser can read. Try WAV, MP3, FLAC or Ogg.`);
    });
    const marked = this.settings.values.push_to_talk;
    if (marked) this.link?.sendEvent("start_turn");
    if ((await this.sound.speak(buffer)) && marked) this.link?.sendEvent("end_turn");
  }

  command(type) {
    this.sound.stopClip();
    this.link.sendEvent(type);
  }

  configure(values) {
    if (this.link && values.voice) say(this.ui.message, "Loading the voice. Its first use downloads it.");
    this.link?.sendEvent("settings", { values });
    this.show();
  }

  async download(name) {
    save(await (await request(`/api/conversations/${current.key}/${name}`)).blob(), `conversation-${name}`);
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
      say(this.ui.message, "The network is too slow: some of your audio was dropped.", "error");
    }
    const level = Math.max(0, 1 - (20 * Math.log10(peak)) / QUIETEST, this.level - 0.06);
    this.level = this.state === "thinking" ? 0 : level; // a still page leaves the models the CPU
    if (this.frames++ % METER_FRAMES === 0) this.ui.level.style.transform = `scaleX(${this.level.toFixed(2)})`;
  }

  progress({ reply, played }) {
    // A duplex model's replies follow without a break, and the count is of the newest.
    if (played && (!this.duplex || reply === this.sound.reply)) this.link?.sendEvent("played", { samples: played });
  }

  show(state = this.state) {
    const { ui } = this;
    const listening = Boolean(this.sound?.listening);
    const shown = (this.state = state) === "waiting" && !listening ? "muted" : state;
    ui.stage.dataset.state = shown;
    ui.state.textContent = STATES[shown];
    ui.start.textContent = listening ? "Mute" : "Start talking";
    ui.start.classList.toggle("primary", !listening);
    ui.hold.hidden = !(listening && this.settings.values.push_to_talk);
    ui.stop.disabled = !(this.link && (this.duplex || state === "speaking" || state === "thinking"));
    ui.undo.disabled = ui.reset.disabled = !this.link;
    ui.saveAudio.disabled = ui.saveTrace.disabled = !current.key;
  }
}
