// `fetch` and `WebSocket` over a notebook kernel's connection. `toolkit/web/widget.py` is the other end.

const PIECE = 2 ** 20; // bytes of an upload in one message; Jupyter hangs up on 10 MiB
const RECEIPT_MS = 250; // between two requests for a receipt
const HELD_MS = 1000; // without one, after which the kernel counts as busy

export class Kernel {
  #model;
  #held;
  #listeners = new Map(); // by the id of their exchange
  #unread = 0; // bytes sent since the kernel was last known to be reading
  #awaiting = false; // a receipt
  #asked = -Infinity; // when the last was asked for
  #batch = []; // of [event, buffer]
  #flushed = -Infinity;
  #timer;

  /** A kernel takes no messages while a cell runs. `held` is told when that begins and ends. */
  constructor(model, held) {
    [this.#model, this.#held] = [model, held];
    model.on("msg:custom", (events, views) => {
      events.forEach((event, i) => {
        const { buffer, byteOffset: start, byteLength: length } = views[i];
        this.#listeners.get(event.id)?.(event, buffer.slice(start, start + length));
        if (event.type === "end" || event.type === "receipt") this.#listeners.delete(event.id);
      });
    });
  }

  async fetch(url, { method = "GET", body = new Blob() } = {}) {
    const [bytes, pieces, answer] = [await body.arrayBuffer(), [], Promise.withResolvers()];
    let head;
    const id = this.#listen((event, data) => {
      if (event.type === "http.response.start") head = event;
      else if (event.type === "end") answer.resolve(new Response(new Blob(pieces), head ?? { status: 500 }));
      else pieces.push(data);
    });
    for (let start = 0; start === 0 || start < bytes.byteLength; start += PIECE) {
      const event = { id, type: "http.request", more_body: start + PIECE < bytes.byteLength };
      this.#send(start ? event : { ...event, url, method }, bytes.slice(start, start + PIECE));
    }
    return answer.promise;
  }

  /** As much of a `WebSocket` as the page uses. Its `send` also takes a `leeway`. */
  socket(url) {
    const kernel = this;
    let reason = "";
    const id = this.#listen((event, data) => {
      if (event.type === "websocket.accept") socket.readyState = WebSocket.OPEN;
      else if (event.type === "websocket.send") socket.onmessage?.({ data });
      else if (event.type === "websocket.close") reason = event.reason;
      else socket.onclose?.({ reason });
    });
    const socket = {
      readyState: WebSocket.CONNECTING,
      get bufferedAmount() {
        return kernel.#unread;
      },
      send: (bytes, leeway) => this.#send({ id, type: "websocket.receive" }, bytes.buffer, leeway),
      close: () => {
        socket.readyState = WebSocket.CLOSED;
        this.#send({ id, type: "websocket.disconnect", code: 1000 });
      },
    };
    this.#send({ id, type: "websocket.connect", url });
    return socket;
  }

  /** Every view of a widget gets all of its messages, so an id must be unlike any other view's. */
  #listen(listener) {
    const id = crypto.getRandomValues(new Uint32Array(2)).join("-");
    this.#listeners.set(id, listener);
    return id;
  }

  /** Each message takes several milliseconds from the models, so one goes out only `leeway` ms after the last. */
  #send(event, buffer = new ArrayBuffer(0), leeway = 0) {
    this.#batch.push([event, buffer]);
    this.#unread += buffer.byteLength;
    if (performance.now() - this.#flushed >= leeway) this.#flush();
    else this.#timer ??= setTimeout(() => this.#flush(), leeway);
  }

  #flush() {
    clearTimeout(this.#timer);
    [this.#timer, this.#flushed] = [undefined, performance.now()];
    if (!this.#awaiting && this.#flushed - this.#asked > RECEIPT_MS) this.#askReceipt();
    const batch = this.#batch.splice(0);
    this.#model.send(batch.map(([event]) => event), undefined, batch.map(([, buffer]) => buffer));
  }

  #askReceipt() {
    const late = setTimeout(() => this.#held(true), HELD_MS);
    [this.#awaiting, this.#asked] = [true, performance.now()];
    const id = this.#listen(() => {
      clearTimeout(late);
      this.#held(false);
      [this.#awaiting, this.#unread] = [false, 0];
    });
    this.#batch.push([{ id, type: "receipt" }, new ArrayBuffer(0)]);
  }
}
