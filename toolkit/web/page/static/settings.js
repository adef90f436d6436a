// The Talk tab's settings form. The server judges every value; the form shows what it holds or is asked for.
import { make, showValues } from "./dom.js";
import { current, remember } from "./memory.js";
import { sentence } from "./server.js";

const READ_MS = 4000; // that a refusal stays, whatever happens next

export class SettingsForm {
  #form;
  #defaults;
  #refresh;
  #held; // by the server
  #agreed; // as they were when it had last answered every change
  #asked = new Map(); // changes that it has yet to answer, by their ids
  #ids = 0;
  #send = null;

  /** `changed` is called after the user has changed a control. */
  constructor({ settings: form, more }, { options, settings, voices }, changed) {
    this.#form = form;
    for (const [name, option] of Object.entries(options)) {
      if (!this.#field(name)) more.append(control(name, option));
      const field = this.#field(name);
      field.parentElement.title = option.help;
      if (option.range && !field.max) [field.min, field.max] = option.range;
    }
    this.#field("voice").append(...voices.map((name) => new Option(name)));
    this.#field("voice").parentElement.hidden = !voices.length;
    this.#refresh = showValues(form);
    this.#defaults = settings;
    this.#agreed = this.#held = { ...settings, ...current.settings };
    this.set(current.waiting);
    form.closest("details").hidden = false;
    form.addEventListener("change", ({ target }) => {
      this.set({ [target.name]: read(target) });
      changed();
    });
  }

  get values() {
    return Object.assign({}, this.#held, ...this.#asked.values());
  }

  /** Whether the server has yet to answer a change of this setting. */
  awaits(name) {
    return [...this.#asked.values()].some((values) => name in values);
  }

  /** Each setting is asked for on its own, so that a refusal costs no other. One patience pushes the other. */
  set({ min_patience: least, max_patience: most, ...others }) {
    for (const [name, value] of Object.entries(others)) this.#ask({ [name]: value });
    if (least !== undefined || most !== undefined) {
      const now = this.values;
      this.#ask({
        min_patience: least ?? Math.min(most, now.min_patience),
        max_patience: most ?? Math.max(least, now.max_patience),
      });
    }
    this.#show();
  }

  /** Another control on the page sets this one. */
  cede(name) {
    this.#field(name).parentElement.hidden = true;
  }

  /** Takes the settings that a saved conversation was held under, which therefore are no change to it. */
  adopt(values) {
    this.#agreed = this.#held = { ...this.values, ...values };
    this.#asked.clear();
    this.#show();
  }

  /**
   * A new connection starts from the server's own settings, and is told the rest through `send`.
   * Changes since the last connection follow `resume`, so that they act on the conversation.
   */
  connect(send, resume) {
    const [waiting, fresh] = [changes(this.values, this.#agreed), !current.messages.length];
    [this.#held, this.#asked, this.#send] = [this.#defaults, new Map(), send];
    this.set(changes(this.#agreed, this.#defaults));
    if (!fresh) resume();
    this.set(waiting);
    if (fresh) resume();
  }

  disconnect() {
    this.#send = null;
  }

  /** Takes the server's answer. Returns a refusal that has no control in sight to stand beside. */
  answer({ id, values, refused }) {
    const [name] = Object.keys(this.#asked.get(id));
    const label = this.#field(name)?.parentElement;
    this.#asked.delete(id);
    this.#held = values;
    if (!this.#asked.size) this.#agreed = values;
    this.#show(name);
    if (!refused) return "";
    const text = this.plain(sentence(refused), name);
    if (!label?.checkVisibility()) return text;
    const refusal = Object.assign(make("p", "message wide refusal", text), { role: "alert" });
    Object.assign(refusal.dataset, { tone: "error", since: performance.now() });
    label.after(refusal);
    refusal.scrollIntoView({ block: "nearest" });
    return "";
  }

  /** The server's words, with labels in place of settings' names. A plain word must be, or begin, `about`. */
  plain(text, about = "") {
    const worded = text.replace(/\b[a-z_]+\b/gi, (word) => {
      const name = word.toLowerCase();
      const field = (name.includes("_") || about.split("_")[0] === name) && this.#field(name);
      return field ? `“${field.parentElement.querySelector(".name").textContent}”` : word;
    });
    return worded.replace(/not None\b/, "not empty").replace("max_context", "the server's --max-context");
  }

  /** The user has moved on. */
  dropRefusals() {
    for (const refusal of this.#form.querySelectorAll(".refusal")) {
      if (performance.now() - refusal.dataset.since > READ_MS) refusal.remove();
    }
  }

  #ask(values) {
    const id = ++this.#ids;
    const next = this.#field(Object.keys(values)[0])?.parentElement.nextElementSibling;
    if (next?.matches(".refusal")) next.remove();
    this.#asked.set(id, values);
    this.#send?.({ id, values });
  }

  #field(name) {
    return this.#form.elements.namedItem(name);
  }

  /** A field that the user is typing in is left alone, unless it is the one `answered`. */
  #show(answered = "") {
    const values = this.values;
    for (const field of this.#form.elements) {
      const typing = field === field.getRootNode().activeElement && field.matches("textarea, [type=number], [type=text]");
      if (typing && field.name !== answered) continue;
      field[field.type === "checkbox" ? "checked" : "value"] = values[field.name] ?? "";
    }
    this.#refresh();
    remember({ settings: changes(this.#agreed, this.#defaults), waiting: changes(values, this.#agreed) });
  }
}

function changes(values, before) {
  const differs = ([name, value]) => JSON.stringify(value) !== JSON.stringify(before[name]);
  return Object.fromEntries(Object.entries(values).filter(differs));
}

/** A control made from an option's declaration. */
function control(name, { kind, choices, help }) {
  const field = choices.length ? make("select", "", ...choices.map((choice) => new Option(choice))) : make("input", "");
  field.name = name;
  if (!choices.length) field.type = { bool: "checkbox", str: "text" }[kind] ?? "number";
  if (kind === "float") field.step = "any";
  const label = make("span", "name", name[0].toUpperCase() + name.slice(1).replaceAll("_", " "));
  const hint = make("span", "hint", help);
  return kind === "bool" ? make("label", "switch wide", field, label, hint) : make("label", "wide", label, field, hint);
}

function read(field) {
  if (field.type === "checkbox") return field.checked;
  if (field.type !== "range" && field.type !== "number") return field.value;
  return field.value === "" ? null : field.valueAsNumber;
}
