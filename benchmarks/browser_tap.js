// Runs before the page. Records what enters and leaves its audio graph, and the audio on its socket.
(() => {
  if (!isSecureContext) return;
  const RECORDER = `registerProcessor("tap", class extends AudioWorkletProcessor {
    block = new Float32Array(8192); // 128 samples of each input by turns
    filled = 0;
    process(inputs) {
      for (const [channel] of inputs) {
        if (channel) this.block.set(channel, this.filled);
        this.filled += 128;
      }
      if (this.filled === this.block.length) {
        this.port.postMessage(this.block);
        this.block.fill((this.filled = 0));
      }
      return true;
    }
  });`;
  const tap = (window.tap = { blocks: [], sent: [], received: [], context: null, track: null });
  const connect = AudioNode.prototype.connect;
  const addModule = Worklet.prototype.addModule;
  let recorder;

  Worklet.prototype.addModule = async function (url) {
    await addModule.call(this, URL.createObjectURL(new Blob([RECORDER], { type: "text/javascript" })));
    return addModule.call(this, url);
  };

  AudioNode.prototype.connect = function (target, ...rest) {
    if (tap.context !== this.context) {
      Object.assign(tap, { context: this.context, blocks: [] });
      recorder = new AudioWorkletNode(this.context, "tap", { numberOfInputs: 2 });
      recorder.port.onmessage = ({ data }) => tap.blocks.push(data);
      connect.call(recorder, this.context.destination);
      dispatchEvent(new Event("tap"));
    }
    if (this instanceof MediaStreamAudioSourceNode) {
      tap.track = this.mediaStream.getTracks()[0].getSettings();
      connect.call(this, recorder, 0, 0);
    }
    if (target instanceof AudioDestinationNode) connect.call(this, recorder, 0, 1);
    return connect.call(this, target, ...rest);
  };

  const isAudio = (bytes) => bytes[0] === 1;
  window.WebSocket = class extends WebSocket {
    constructor(...parameters) {
      super(...parameters);
      this.addEventListener("message", ({ data, timeStamp }) => {
        if (isAudio(new Uint8Array(data))) tap.received.push([timeStamp, data.slice(1)]);
      });
    }

    send(bytes) {
      super.send(bytes);
      if (isAudio(bytes)) tap.sent.push([performance.now(), bytes.buffer.slice(1)]);
    }
  };

  const base64 = (parts) =>
    new Promise((resolve) => {
      const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result.split(",")[1]) });
      reader.readAsDataURL(new Blob(parts));
    });
  const messages = async (list) => ({
    times: list.map(([time]) => time / 1000),
    sizes: list.map(([, data]) => data.byteLength / 2),
    pcm: await base64(list.map(([, data]) => data)),
  });

  tap.read = async () => ({
    rate: tap.context.sampleRate,
    devices: (tap.track?.latency ?? 0) + tap.context.baseLatency + tap.context.outputLatency,
    graph: await base64(tap.blocks),
    sent: await messages([...tap.sent]),
    received: await messages([...tap.received]),
  });
})();
