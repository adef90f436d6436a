// Small helpers for the page. Text only ever enters it as text nodes.

const PAINT_MS = 80;

/** The elements under `root`, by their `data-id`. */
export function parts(root) {
  return Object.fromEntries([...root.querySelectorAll("[data-id]")].map((node) => [node.dataset.id, node]));
}

export function make(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

/** Shows a message, or hides its place if there is none. An error is brought into view. */
export function say(node, text, tone = "note") {
  node.textContent = text;
  node.dataset.tone = tone;
  node.hidden = !text;
  if (text && tone === "error") node.scrollIntoView({ block: "nearest" });
}

/** Unlike `disabled`, this lets a button keep the keyboard's focus. */
export function enable(button, on) {
  button.disabled = false;
  button.ariaDisabled = !on;
  button.addEventListener("click", refuseClick, { capture: true });
}

function refuseClick(event) {
  if (event.currentTarget.ariaDisabled !== "true") return;
  event.preventDefault();
  event.stopImmediatePropagation();
}

/** Keeps the value beside each slider up to date. Returns a function that refreshes them all. */
export function showValues(form) {
  const refresh = () => {
    for (const input of form.querySelectorAll("input[type=range]")) {
      input.parentElement.querySelector(".value").textContent = input.value + (input.dataset.unit ?? "");
    }
  };
  form.addEventListener("input", refresh);
  form.addEventListener("submit", (event) => event.preventDefault());
  return refresh;
}

export function save(blob, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** Calls `action` with each file chosen in `input`, which `button` opens. */
export function onFile(button, input, action) {
  button.onclick = () => input.click();
  input.onchange = () => {
    const [file] = input.files;
    input.value = "";
    if (file) action(file);
  };
}

/** A canvas that is painted by `paint(pen, width, height, colour)`, seldom enough to leave the models the CPU. */
export function painter(canvas, paint) {
  let pending = false;
  const repaint = () => {
    if (pending) return;
    pending = true;
    setTimeout(() => {
      pending = false;
      const { clientWidth: width, clientHeight: height } = canvas;
      if (!width) return;
      canvas.width = width * devicePixelRatio;
      canvas.height = height * devicePixelRatio;
      const pen = canvas.getContext("2d");
      const style = getComputedStyle(canvas);
      pen.scale(devicePixelRatio, devicePixelRatio);
      pen.font = `11px ${style.fontFamily}`;
      paint(pen, width, height, (name) => style.getPropertyValue(`--${name}`));
    }, PAINT_MS);
  };
  new ResizeObserver(repaint).observe(canvas);
  new MutationObserver(repaint).observe(document.body, { attributes: true }); // light and dark
  return repaint;
}
