// The title, the models in use, and what the page waits for.
import { parts, say } from "./dom.js";
import { current, follow } from "./memory.js";
import { whenReady } from "./server.js";

export async function mount(root) {
  const ui = parts(root);
  const info = await whenReady((text) => say(ui.status, text));
  follow(() => {
    const chosen = (name) => (name === info.settings.voice ? (current.settings.voice ?? name) : name);
    ui.models.textContent = info.models.map(chosen).join("  ·  ");
  });
  say(ui.status, "");
}
