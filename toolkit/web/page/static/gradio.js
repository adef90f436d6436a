// Runs the parts on a Gradio page.
import { current, recall } from "./memory.js";
import { transport } from "./server.js";

const NAME = `speech-toolkit:${location.pathname}`;
const { fetch } = transport;

recall({ read: () => sessionStorage.getItem(NAME), write: (text) => sessionStorage.setItem(NAME, text) });
addEventListener("pagehide", () => {
  if (current.key) fetch(`api/conversations/${current.key}/release`, { method: "POST", keepalive: true }).catch(() => {});
});

/** `locate` resolves to the address of the server's routes, which may be another after a restart. */
export async function mount(name, element, locate, finished) {
  transport.fetch = async (path, options) => {
    transport.root = await locate();
    return fetch(path, options);
  };
  return (await import(`./${name}.js`)).mount(element, finished);
}
