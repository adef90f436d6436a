// The conversation as bubbles.
import { make } from "./dom.js";

const MAX_BUBBLES = 600;

export class ChatLog {
  #root;
  #user = null; // {turn, node, final} of the latest turn
  #reply = null; // the latest reply's bubble
  #open = false; // whether text still belongs to it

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
    if (!this.#open) [this.#reply, this.#open] = [this.#add("bubble reply"), true];
    this.#reply.append(piece);
    this.#follow();
  }

  /** A new reply is on its way: nothing that follows concerns the last one. */
  expectReply() {
    if (!this.#open) this.#reply = null;
  }

  endReply() {
    this.#open = false;
  }

  clear({ reason, heard, unheard }) {
    if (reason === "retracted") this.#reply?.remove();
    else if (this.#reply && (heard || unheard)) mark(this.#reply, heard, unheard);
    this.#open = false;
  }

  note(text) {
    this.#add("divider").textContent = text;
    this.#follow();
  }

  replace(messages) {
    this.#root.replaceChildren();
    [this.#user, this.#reply, this.#open] = [null, null, false];
    for (const { role, text, unheard } of messages) {
      if (text || unheard) mark(this.#add(role === "user" ? "bubble user" : "bubble reply"), text, unheard);
    }
    this.#follow();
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
