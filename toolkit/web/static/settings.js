// The Talk tab's settings form.
import { showValues } from "./dom.js";

export class SettingsForm {
  #form;
  #refresh;

  /** `changed` gets the values that the user has just changed. */
  constructor(form, info, changed) {
    this.#form = form;
    this.#refresh = showValues(form);
    form.elements.voice.append(...info.voices.map((name) => new Option(name)));
    form.elements.voice.parentElement.hidden = !info.voices.length;
    this.values = { ...info.settings };
    this.changes = {}; // all that differ from the server's own settings
    this.show();
    form.addEventListener("change", ({ target }) => {
      if (target.type === "number" && !target.reportValidity()) return;
      const values = this.#consistent(target.name, read(target));
      Object.assign(this.changes, values);
      Object.assign(this.values, values);
      this.show();
      changed(values);
    });
  }

  /** The server has these values, whatever was asked of it. */
  confirm(values) {
    this.values = values;
    for (const name in this.changes) this.changes[name] = values[name];
    this.show();
  }

  show() {
    for (const field of this.#form.elements) {
      if (!field.name || (field === document.activeElement && field.matches("textarea, [type=number]"))) continue;
      field[field.type === "checkbox" ? "checked" : "value"] = this.values[field.name];
    }
    this.#refresh();
  }

  /** One patience pushes the other along. */
  #consistent(name, value) {
    const { min_patience: least, max_patience: most } = this.values;
    if (name === "min_patience") return { min_patience: value, max_patience: Math.max(value, most) };
    if (name === "max_patience") return { min_patience: Math.min(value, least), max_patience: value };
    return { [name]: value };
  }
}

function read(field) {
  if (field.type === "checkbox") return field.checked;
  return field.type === "range" || field.type === "number" ? field.valueAsNumber : field.value;
}
