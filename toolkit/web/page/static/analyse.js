// The Analyse tab: the report of this conversation or of a trace, in a frame that can run no script.
import { enable, onFile, parts, save, say } from "./dom.js";
import { current } from "./memory.js";
import { request } from "./server.js";

export function mount(root) {
  const ui = parts(root);

  async function show(path, options) {
    for (const button of [ui.current, ui.upload]) enable(button, false);
    say(ui.message, "Drawing the report. This takes a few seconds.");
    try {
      const html = await (await request(path, options)).text();
      ui.report.srcdoc = html;
      ui.report.hidden = ui.save.disabled = false;
      ui.blank.hidden = true;
      ui.save.onclick = () => save(new Blob([html], { type: "text/html" }), "report.html");
      say(ui.message, "");
    } catch (error) {
      say(ui.message, error.message, "error");
    }
    for (const button of [ui.current, ui.upload]) enable(button, true);
  }

  ui.current.onclick = () => {
    if (current.key) show(`api/conversations/${current.key}/report.html`);
    else say(ui.message, "There is no conversation yet. Start one on the Talk tab, or open a trace.");
  };
  onFile(ui.upload, ui.file, (body) => {
    show(`api/report?${new URLSearchParams({ name: body.name })}`, { method: "POST", body });
  });
}
