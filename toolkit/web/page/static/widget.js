// The Talk panel in a notebook's cell.
import { make, parts, say } from "./dom.js";
import { Kernel } from "./kernel.js";
import { recall } from "./memory.js";
import { transport } from "./server.js";
import { mount } from "./talk.js";

const HELD = "The kernel is busy: a running cell holds up the audio until it ends. If none is running, run this cell again.";

/** Returns the function that takes the panel away. A shadow root keeps the editor's styles and ours apart. */
export function show(model, element, files) {
  const [host, panel] = [make("div", "talk-widget"), make("div", "speech-toolkit part")];
  const theme = make("div", "", panel);
  panel.innerHTML = files["talk.html"];
  host.attachShadow({ mode: "open" }).append(make("style", "", files["style.css"], files["widget.css"]), theme);
  // JupyterLab would take what is typed for its commands, and swallow Enter. It keeps the keys to save and run.
  const commands = ({ key, ctrlKey, metaKey, shiftKey }) => (key === "s" && (ctrlKey || metaKey)) || (key === "Enter" && shiftKey);
  host.onkeydown = (event) => void host.toggleAttribute("data-lm-suppress-shortcuts", !commands(event));
  theme.addEventListener("beforeinput", (event) => event.stopPropagation());
  element.append(host);

  const follow = () => theme.classList.toggle("dark", getComputedStyle(host).color.match(/\d+/g)?.[1] > 128);
  const watcher = new MutationObserver(follow);
  watcher.observe(document.body, { attributes: true });
  new ResizeObserver(follow).observe(host); // it has no colour until it is on the page

  const held = Object.assign(make("p", "message held"), { role: "status", hidden: true });
  parts(panel).message.before(held);
  const kernel = new Kernel(model, (busy) => say(held, busy ? HELD : ""));
  Object.assign(transport, { fetch: (...given) => kernel.fetch(...given), socket: (path) => kernel.socket(path) });
  recall({
    read: () => model.get("memory"),
    write: (text) => {
      model.set("memory", text);
      model.save_changes();
    },
  });

  const mounted = mount(panel);
  const close = () => mounted.then((talk) => talk?.close());
  addEventListener("pagehide", close);
  return () => {
    watcher.disconnect();
    removeEventListener("pagehide", close);
    close();
  };
}
