// The conversation as bubbles.
import { make } from "./dom.js";

const MAX_BUBBLES = 600;

export class ChatLog {
  refused = false; // the last question failed, and so is not in the history
  #root;
  #user = null; // {turn, node} of the latest turn
  #reply = []; // the latest reply, as {node, length}: a tool call divides it into several bubbles
  #open = null; // the bubble that text is added to
  #calls = new Map(); // tool calls' nodes, by their ids
  #answering = false; // the reply has shown something, and has not ended
  #sounded = false;

  constructor(root) {
    this.#root = root;
  }

  transcript({ turn, text, final, turn_text: whole = text }) {
    if (this.#user?.turn !== turn) {
      this.dropPartial();
      if (!whole) return;
      this.#user = { turn, node: this.#add("bubble user") };
    }
    this.#user.node.textContent = whole;
    this.#user.node.classList.toggle("partial", !final);
    this.#user.node.hidden = !whole;
    this.#follow();
  }

  /** Removes words that were heard but never became a turn. */
  dropPartial() {
    if (!this.#user?.node.classList.contains("partial")) return;
    this.#user.node.remove();
    this.#user = null;
  }

  text(piece) {
    this.#answer();
    if (!this.#open) this.#reply.push((this.#open = { node: this.#add("bubble reply"), length: 0 }));
    this.#open.node.append(piece);
    this.#open.length += piece.length;
    this.#follow();
  }

  call({ call_id: id, name, arguments: given }) {
    this.#answer();
    this.#open = null;
    this.#calls.set(id, this.#add("call"));
    this.#calls.get(id).append(make("code", "", `${name}(${given})`));
    this.#follow();
  }

  result({ call_id: id, output, failed }) {
    this.#calls.get(id)?.append(make("span", failed ? "failed" : "", `${failed ? "Failed:" : "→"} ${output}`));
    this.#calls.delete(id);
    this.#follow();
  }

  /** A new reply is on its way: nothing that follows concerns the last one. */
  expectReply() {
    if (!this.#answering) this.#reply = [];
  }

  /** The reply has sound, and so is not empty even without text. */
  sound() {
    this.#sounded = true;
  }

  /** A duplex model may well say nothing; otherwise a reply is `expected`. */
  endReply({ reason, detail }, expected) {
    const written = this.#answering && (this.#calls.size || this.#reply.some(({ node }) => node.textContent.trim()));
    const empty = !written && !this.#sounded;
    this.#sounded = false;
    this.refused = empty && reason === "invalid";
    if (expected && empty && (reason === "finished" || reason === "limit")) {
      this.note(detail ? `No reply: ${detail}` : "The reply was empty.");
    }
    [this.#open, this.#answering] = [null, false];
  }

  clear({ reason, heard, unheard }) {
    [this.#open, this.#answering] = [null, false];
    if (reason === "retracted") for (const { node } of this.#reply.splice(0)) node.remove();
    if (!heard && !unheard) return;
    let start = 0;
    for (const bubble of this.#reply) {
      const end = bubble === this.#reply.at(-1) ? Infinity : start + bubble.length;
      mark(bubble.node, heard.slice(start, end), (heard + unheard).slice(Math.max(start, heard.length), end));
      start = end;
    }
  }

  /** The connection has ended. Nothing that comes on the next one concerns these bubbles. */
  pause() {
    this.dropPartial();
    [this.#user, this.#reply, this.#open, this.#answering] = [null, [], null, false];
    this.#calls.clear();
    this.#sounded = false;
  }

  /** A note that only repeats the last one with other figures takes its place. */
  note(text) {
    const [last, words] = [this.#root.lastChild, (text) => text.replace(/[\d.,]+/g, "")];
    const repeats = last?.matches(".divider") && words(last.textContent) === words(text);
    (repeats ? last : this.#add("divider")).textContent = text;
    this.#follow();
  }

  replace(messages) {
    this.#root.replaceChildren();
    this.refused = false;
    for (const { role, text, unheard, calls = [], call_id } of messages) {
      if (role === "tool") this.result({ call_id, output: text });
      else if (role === "system") this.#add("divider").textContent = text;
      else if (text || unheard) mark(this.#add(role === "user" ? "bubble user" : "bubble reply"), text, unheard);
      for (const { id, ...call } of calls) this.call({ call_id: id, ...call });
    }
    this.pause();
    this.#follow();
  }

  #answer() {
    this.expectReply();
    [this.#answering, this.refused] = [true, false];
  }

  #add(className) {
    if (this.#root.childElementCount >= MAX_BUBBLES) this.#root.firstChild.remove();
    return this.#root.appendChild(make("p", className));
  }

  #follow() {
    requestAnimationFrame(() => (this.#root.scrollTop = this.#root.scrollHeight));
  }
}

function mark(bubble, heard, unheard) {
  bubble.replaceChildren(heard);
  if (unheard.trim()) bubble.append(make("s", "unheard", unheard), make("small", "", "not heard"));
}
