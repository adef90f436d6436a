// The components of a user's own Gradio page that set a setting or a part option, such as `voice.speed`.
import { current, remember } from "./memory.js";
import { request, sentence } from "./server.js";

export class Controls {
  parts = {}; // the options that the server has accepted, for the socket's query; a change replaces the object
  #wanted = new Map(); // values that it has yet to judge, by name
  #checking = Promise.resolve();
  #settings;

  constructor(settings) {
    this.#settings = settings;
  }

  /** A component has loaded with this value. Returns the one to show, which after a reload is the last. */
  add(name, value) {
    if (!name.includes(".")) this.#settings.cede(name);
    const shown = { [name]: value, ...current.controls }[name];
    this.set(name, shown);
    return shown;
  }

  set(name, value = null) {
    if (name.includes(".")) return this.#wanted.set(name, value);
    if (this.#settings.values[name] !== value) this.#settings.set({ [name]: value });
    keep(name, value);
  }

  /** Has the server load the parts with each new value. One that it refuses is passed to `refuse`. */
  check(refuse) {
    const judge = async () => {
      while (this.#wanted.size) {
        const wanted = [...this.#wanted];
        if (await this.#try(wanted)) {
          for (const one of wanted) {
            const refusal = await this.#try([one]);
            if (refusal) refuse(`${sentence(refusal)} The last good value holds.`);
          }
        }
        for (const [name, value] of wanted) if (this.#wanted.get(name) === value) this.#wanted.delete(name);
      }
    };
    return (this.#checking = this.#checking.then(judge, judge));
  }

  /** Takes these values, or resolves to the server's reason against them. */
  async #try(entries) {
    const parts = { ...this.parts, ...Object.fromEntries(entries.map(([name, value]) => [name, JSON.stringify(value)])) };
    if (entries.every(([name]) => parts[name] === this.parts[name])) return;
    try {
      await request(`api/parts?${new URLSearchParams(parts)}`);
    } catch (error) {
      if (error.status === 400) return error.message;
      throw error;
    }
    this.parts = parts;
    for (const [name, value] of entries) keep(name, value);
  }
}

function keep(name, value) {
  remember({ controls: { ...current.controls, [name]: value } });
}
