// The page's requests to its server, and its sockets.

const [HANDSHAKE, AUDIO, TEXT, EVENT, ERROR] = [0, 1, 2, 4, 5];
const MAX_UNSENT = 2 ** 21; // bytes
const UNREACHABLE = "The server cannot be reached.";

/** The server's words with a capital and a full stop. */
export function sentence(text) {
  return text.charAt(0).toUpperCase() + text.slice(1).replace(/[.]?$/, ".").replace(/\?\.$/, "?");
}

function address(path, query = {}) {
  const url = new URL(path, location.origin);
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  return url;
}

/** Like `fetch`, but any failure is thrown with a message for the user. */
export async function request(path, options) {
  const response = await fetch(address(path), options).catch(() => null);
  if (response?.ok) return response;
  const problem = await response?.json().catch(() => null);
  throw new Error(problem?.detail ?? (response ? `The server answered ${response.status}.` : UNREACHABLE));
}

/** What the server offers, once its models have loaded. */
export async function whenReady(waiting = () => {}) {
  for (;;) {
    try {
      const info = await (await request("/api/info")).json();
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
    const url = address(path, { format: "pcm16", ...query });
    url.protocol = url.protocol.replace("http", "ws");
    this.#socket = new WebSocket(url);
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

  /** Returns false if the network is too far behind to take more. */
  sendAudio(samples) {
    if (this.#socket.bufferedAmount > MAX_UNSENT) return false;
    this.#send(AUDIO, new Uint8Array(samples.buffer));
    return true;
  }

  sendText(text) {
    this.#send(TEXT, new TextEncoder().encode(text));
  }

  sendEvent(type, fields = {}) {
    this.#send(EVENT, new TextEncoder().encode(JSON.stringify({ type, ...fields })));
  }

  #send(kind, payload) {
    if (this.#socket.readyState !== WebSocket.OPEN) return;
    const message = new Uint8Array(1 + payload.length);
    message[0] = kind;
    message.set(payload, 1);
    this.#socket.send(message);
  }
}
