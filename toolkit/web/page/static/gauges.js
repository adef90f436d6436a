// The latency of the last turn by stage, and the cache over time.
import { make, painter, say } from "./dom.js";

const MAX_POINTS = 4000;
const SERIES = 5; // colours in the style sheet

/** A waterfall of a turn's stages, by their `names`. Without figures it has the last turn's rows, empty. */
export function showLatency(ui, names, { latency_ms: total, stages, underruns, underrun_ms: empty } = {}) {
  ui.latency.textContent = total === undefined ? "–" : `${Math.round(total).toLocaleString()} ms`;
  say(ui.gaps, underruns ? `The reply had ${underruns} ${underruns > 1 ? "gaps" : "gap"}, ${Math.round(empty)} ms in all.` : "");
  let before = 0;
  if (stages) ui.stageNames = Object.keys(stages);
  const rows = (ui.stageNames ?? []).flatMap((stage) => {
    const [ms, bar] = [stages?.[stage], make("span", stage)];
    if (ms >= 0.5) {
      bar.style.cssText = `margin-left: ${(100 * before) / total}%; width: max(2px, ${(100 * ms) / total}%)`;
      before += ms;
    }
    return [make("span", "", names[stage]), make("span", "track", bar), make("span", "ms", ms?.toFixed(0) ?? "")];
  });
  ui.stages.replaceChildren(...rows);
}

export class CachePlot {
  #ui;
  #points = [];
  #kinds = [];
  #repaint;

  constructor(ui) {
    this.#ui = ui;
    this.#repaint = painter(ui.cache, (...tools) => this.#paint(...tools));
  }

  add({ length, bytes, counts }) {
    const known = Object.values(counts).reduce((a, b) => a + b, 0);
    const rest = known ? "assistant" : "context"; // a model that tells no kinds has only the second
    const all = { ...counts, [rest]: (counts[rest] ?? 0) + Math.max(0, length - known) };
    for (const [kind, count] of Object.entries(all)) if (count && !this.#kinds.includes(kind)) this.#name(kind);
    this.#points.push({ time: performance.now() / 1000, length, counts: all });
    if (this.#points.length > MAX_POINTS) this.#points = this.#points.filter((_, i) => i % 2 === 0);
    const size = bytes ? make("small", "", ` ${(bytes / 1e6).toFixed(1)} MB`) : "";
    this.#ui.cacheSize.replaceChildren(`${length.toLocaleString()} tokens`, size);
    this.#repaint();
  }

  #name(kind) {
    const swatch = make("i", "");
    swatch.style.background = `var(--series-${this.#kinds.length % SERIES})`;
    this.#ui.cacheKinds.append(make("span", "", swatch, kind));
    this.#kinds.push(kind);
  }

  #paint(pen, width, height, colour) {
    const points = this.#points;
    const [left, floor] = [32, height - 16];
    const top = Math.ceil(Math.max(1, ...points.map((point) => point.length)) / 50) * 50;
    const seconds = points.length ? Math.max(5, (points.at(-1).time - points[0].time) * 1.05) : 0;
    const x = (point) => left + ((point.time - points[0].time) / seconds) * (width - left);
    const y = (tokens) => floor - (tokens / top) * (floor - 8);
    pen.textAlign = "right";
    for (const tokens of [0, top / 2, top]) {
      pen.fillStyle = colour("line");
      pen.fillRect(left, y(tokens), width, 1);
      pen.fillStyle = colour("muted");
      pen.fillText(tokens, left - 6, y(tokens) + 4);
    }
    if (!points.length) return;
    pen.fillText(`${Math.round(seconds)} s`, width, height - 2);
    for (let layers = this.#kinds.length; layers > 0; layers--) {
      pen.beginPath();
      pen.moveTo(left, floor);
      let level = floor;
      for (const point of points) {
        pen.lineTo(x(point), level);
        level = y(this.#kinds.slice(0, layers).reduce((sum, kind) => sum + (point.counts[kind] ?? 0), 0));
        pen.lineTo(x(point), level);
      }
      pen.lineTo(width, level);
      pen.lineTo(width, floor);
      pen.fillStyle = colour(`series-${(layers - 1) % SERIES}`);
      pen.fill();
    }
  }
}
