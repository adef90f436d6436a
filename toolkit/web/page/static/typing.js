// Which of the text in a box has yet to be spoken, while the user types and corrects it.

const UNFINISHED = /[^\s。！？，]+$/u;
const LETTER = /^[\p{L}\p{N}\p{M}'’]/u;

export class Typing {
  #box;
  #text; // as it was before the latest edit
  #spoken; // up to this index
  #reopened = ""; // a spoken word at that index, whose end has since been edited

  constructor(box) {
    this.#box = box;
    this.skip();
    box.addEventListener("beforeinput", () => this.#forgetSelection());
  }

  /** Counts all that is in the box as spoken. */
  skip() {
    [this.#text, this.#spoken, this.#reopened] = [this.#box.value, this.#box.value.length, ""];
  }

  /** Call it after every edit. Corrections within what was spoken stay silent. */
  follow() {
    const [old, text] = [this.#text, (this.#text = this.#box.value)];
    const end = old.length - (text.length - this.#box.selectionEnd); // an edit leaves the caret after it
    let start = 0;
    while (start < Math.min(end, this.#box.selectionEnd) && old[start] === text[start]) start++;
    if (end < this.#spoken) this.#spoken += text.length - old.length;
    else if (start < this.#spoken) {
      this.#spoken = text.slice(0, start).replace(UNFINISHED, "").length;
      this.#reopened = old.slice(this.#spoken).match(/^[^\s。！？，]*/u)[0].replace(/\p{P}+$/u, "");
    }
    if (text.length <= this.#spoken) this.#reopened = "";
  }

  /** The words that are complete and not yet spoken. One that is still being typed can be corrected. */
  take(all = false) {
    const fresh = this.#text.slice(this.#spoken);
    const words = all ? fresh : fresh.replace(UNFINISHED, "");
    if (!words) return "";
    const rest = words.slice(this.#reopened.length);
    const unchanged = words.startsWith(this.#reopened) && !LETTER.test(rest);
    [this.#spoken, this.#reopened] = [this.#spoken + words.length, ""];
    return unchanged ? rest : words;
  }

  /** What is typed over the text's end is new, even where it begins as the old did. */
  #forgetSelection() {
    const { value, selectionStart: start, selectionEnd: end } = this.#box;
    if (value.slice(end).trim() || !value.slice(start, end).trim()) return;
    this.#box.setSelectionRange(start, value.length);
    this.#text = value.slice(0, start);
    [this.#spoken, this.#reopened] = [Math.min(this.#spoken, this.#text.replace(UNFINISHED, "").length), ""];
  }
}
