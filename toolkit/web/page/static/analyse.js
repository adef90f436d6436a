// The Analyse tab: the report of this conversation, a trace or a recorded call, in a frame that can run no script.
import { enable, onFile, parts, save, say } from "./dom.js";
import { current } from "./memory.js";
import { request } from "./server.js";

export function mount(root) {
  const ui = parts(root);
  let call = null; // the recording that was opened last, which a change of channel analyses again

  async function show(path, options) {
    for (const button of [ui.current, ui.upload]) enable(button, false);
    ui.channel.disabled = true;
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
    ui.channel.disabled = false;
  }

  ui.current.onclick = () => {
    call = null;
    if (current.key) show(`api/conversations/${current.key}/report.html`);
    else say(ui.message, "There is no conversation yet. Start one on the Talk tab, or open a trace.");
  };

  function open(body) {
    call = /\.jsonl?$/i.test(body.name) ? null : body;
    const query = new URLSearchParams({ name: body.name, channel: ui.channel.value });
    show(`api/report?${query}`, { method: "POST", body });
  }
  onFile(ui.upload, ui.file, open);
  ui.channel.onchange = () => call && open(call);
}
