// The Speak tab's decoding form. The voice and the recording's codec each keep values of their own in it.

export function counted(count, noun) {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

export class Knobs {
  #ui;
  #fields;
  #source; // {title, facts, values}

  /** `changed` gets the name of the knob that the user has let go of. */
  constructor(ui, voices, changed) {
    [this.#ui, this.#fields] = [ui, ui.knobs.elements];
    this.#fields.voice.append(...voices.map((name) => new Option(name)));
    ui.knobs.onsubmit = (event) => event.preventDefault();
    ui.knobs.oninput = ({ target }) => this.#read(target);
    ui.knobs.onchange = ({ target }) => changed(target.name);
  }

  /** What the form needs for a codec. `facts` and `settings` are the server's. */
  static source(title, facts, settings) {
    const [first, full] = facts.chunk_sizes;
    const { context_frames: context = null, overlap_frames: overlap = 0, fade = "linear" } = settings;
    const values = {
      first_chunk_frames: first,
      chunk_frames: full,
      windows: facts.codec_context !== null || context !== null || overlap > 0,
      context_frames: context ?? facts.codec_context ?? 0,
      overlap_frames: overlap,
      fade,
      ...(facts.codebooks ? { codebooks: facts.codebooks } : { voice: settings.voice }),
    };
    return { title, facts, values };
  }

  /** A source's values for the socket. The codec's own context is left to it, as its two sides may differ. */
  static query({ facts, values: { windows, context_frames: context, overlap_frames, fade, ...always } }) {
    if (!windows) return always;
    return { ...always, overlap_frames, fade, ...(context !== facts.codec_context && { context_frames: context }) };
  }

  show(source) {
    this.#source = source;
    this.#ui.knobs.hidden = !source;
    this.#ui.source.textContent = source?.title ?? "";
    this.#ui.frameNote.textContent = source ? note(source) : "Choose a recording to see its codec's controls.";
    if (!source) return;
    const { facts, values } = source;
    const { windows, codebooks, context_frames: context, overlap_frames: overlap, fade } = this.#fields;
    codebooks.max = facts.max_codebooks ?? 1;
    for (const field of this.#fields) {
      const value = values[field.name];
      field.parentElement.hidden = value === undefined;
      if (field.type === "range") this.#showRange(field, value ?? 1);
      else field[field === windows ? "checked" : "value"] = value;
    }
    windows.parentElement.hidden = facts.codec_context !== null;
    context.disabled = overlap.disabled = !values.windows;
    fade.disabled = !values.windows || !values.overlap_frames;
  }

  #showRange(field, value) {
    field.max = Math.max(field.max, value);
    field.value = value;
    field.parentElement.querySelector(".value").textContent = field.name === "codebooks" ? value : counted(value, "frame");
  }

  #read(field) {
    const value = { range: field.valueAsNumber, checkbox: field.checked }[field.type];
    this.#source.values[field.name] = value ?? field.value;
    this.show(this.#source);
  }
}

function note({ facts, values }) {
  const { codec_context: context, frame_rate: perSecond } = facts;
  return [
    `A frame is ${(1000 / perSecond).toFixed(1)} ms.`,
    context === null ? "With this codec's own state, the seams are exact." : `This codec needs ${counted(context, "frame")} of context.`,
    values.windows && values.overlap_frames > values.chunk_frames
      ? `The crossfade is cut to a full chunk, ${counted(values.chunk_frames, "frame")}.`
      : "A change plays it again.",
  ].join(" ");
}
