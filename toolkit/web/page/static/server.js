// The page's requests to its server, and its sockets.

const [HANDSHAKE, AUDIO, TEXT, EVENT, ERROR] = [0, 1, 2, 4, 5];
const MAX_UNSENT = 2 ** 21; // bytes
const UNREACHABLE = "The server cannot be reached.";

/** The server's words with a capital and a full stop. */
export function sentence(text) {
  return text.charAt(0).toUpperCase() + text.slice(1).replace(/[.]?$/, ".").replace(/\?\.$/, "?");
}

/** How the server is reached. A notebook puts its kernel's connection in place of `fetch` and `socket`. */
export const transport = {
  root: document.baseURI,
  fetch: (path, options) => fetch(new URL(path, transport.root), options),
  socket: (path) => new WebSocket(new URL(path, transport.root).href.replace("http", "ws")),
};

/** Like `fetch`, but any failure is thrown with a message for the user, and its `status` if it has one. */
export async function request(path, options) {
  const response = await transport.fetch(path, options).catch(() => null);
  if (response?.ok) return response;
  const plain = response?.headers.get("content-type")?.startsWith("text/plain");
  const problem = await (plain ? response.text() : response?.json().then(({ detail }) => detail, () => ""));
  const text = problem || (response ? `The server answered ${response.status}.` : UNREACHABLE);
  throw Object.assign(new Error(text), { status: response?.status });
}

/** What the server offers, once its models have loaded. */
export async function whenReady(waiting = () => {}) {
  for (;;) {
    try {
      const info = await (await request("api/info")).json();
      if (info.ready) return info;
      waiting("The models are still loading. The first start downloads them, which can take a few minutes.");
    } catch (error) {
      waiting(error.message);
    }
    await new Promise((resolve) => setTimeout(resolve, 700));
  }
}

/** A socket in Moshi's framing. `on` has `audio`, `text`, `error`, `closed`, and a function for each event. */
export class Link {
  #socket;
  #error = "";

  constructor(path, query, on) {
    this.#socket = transport.socket(`${path}?${new URLSearchParams({ format: "pcm16", ...query })}`);
    this.#socket.binaryType = "arraybuffer";
    /** Resolves to whether the server took the call. */
    this.opened = new Promise((resolve) => {
      this.#socket.onmessage = ({ data }) => {
        const kind = new Uint8Array(data)[0];
        if (kind === HANDSHAKE) resolve(true);
        else this.#receive(kind, data.slice(1), on);
      };
      this.#socket.onclose = ({ reason }) => {
        resolve(false);
        on.closed(reason && this.#error ? this.#error : "The connection to the server was lost.");
      };
      this.close = () => {
        this.#socket.onmessage = this.#socket.onclose = null;
        this.#socket.close();
        resolve(false);
      };
    });
  }

  #receive(kind, payload, on) {
    if (kind === AUDIO) return on.audio(Float32Array.from(new Int16Array(payload), (value) => value / 32768));
    const text = new TextDecoder().decode(payload);
    if (kind === TEXT) on.text(text);
    else if (kind === ERROR) on.error((this.#error = sentence(text)));
    else if (kind === EVENT) {
      const event = JSON.parse(text);
      on[event.type]?.(event);
    }
  }

  /** Returns false if the network is too far behind to take more. Only a kernel's socket uses the `leeway`. */
  sendAudio(samples, leeway) {
    if (this.#socket.bufferedAmount > MAX_UNSENT) return false;
    this.#send(AUDIO, new Uint8Array(samples.buffer), leeway);
    return true;
  }

  sendText(text) {
    this.#send(TEXT, new TextEncoder().encode(text));
  }

  sendEvent(type, fields = {}, leeway = 0) {
    this.#send(EVENT, new TextEncoder().encode(JSON.stringify({ type, ...fields })), leeway);
  }

  #send(kind, payload, leeway) {
    if (this.#socket.readyState !== WebSocket.OPEN) return;
    const message = new Uint8Array(1 + payload.length);
    message[0] = kind;
    message.set(payload, 1);
    this.#socket.send(message, leeway);
  }
}
