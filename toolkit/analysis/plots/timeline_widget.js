// Lays a cursor, a selection and a note over the plot that the kernel draws, and asks it for other spans.

const PAGE = `
  <div class="plot"><img alt="The token timeline" draggable="false">
    <div class="axes"><div class="box" hidden></div><div class="cursor"></div><div class="note" hidden></div></div>
  </div>
  <div class="controls">
    <audio controls></audio>
    <button data-move="0 0.5">Zoom in</button><button data-move="0 2">Zoom out</button>
    <button data-move="-0.5 1">Earlier</button><button data-move="0.5 1">Later</button><button>Reset</button>
    <small role="status"></small>
  </div>`;
const NEAR = 5; // pixels within which a box is pointed at, and a drag is a click
const BRIEFEST = 0.02; // seconds in view

function render({ model, el }) {
  el.classList.add("timeline-widget");
  el.innerHTML = PAGE;
  const [image, axes, box, cursor, note, audio, status] = [
    "img", ".axes", ".box", ".cursor", ".note", "audio", "small",
  ].map((name) => el.querySelector(name));
  let view, pressed, frame;

  const share = (value, [from, to]) => (value - from) / (to - from);
  const inside = (part) => Math.min(Math.max(part, 0), 1);
  const place = (node, left, bottom, width, height) => {
    for (const [side, part] of Object.entries({ left, bottom, width, height })) node.style[side] = `${100 * part}%`;
  };

  function show() {
    const [time, playing] = [view?.span[0] + audio.currentTime, !audio.paused];
    silence();
    view = model.get("view");
    image.src = view.image;
    place(axes, ...view.bounds);
    if (view.sound) audio.src = URL.createObjectURL(new Blob([view.sound], { type: "audio/wav" }));
    audio.hidden = cursor.hidden = !view.sound;
    box.hidden = note.hidden = true;
    if (playing && time < view.span[1]) {
      audio.currentTime = Math.max(0, time - view.span[0]);
      audio.play().catch(() => {}); // the next view may stop it before it starts
    }
    follow();
    tell();
  }

  function silence() {
    audio.pause();
    URL.revokeObjectURL(audio.src);
  }

  function tell() {
    const waiting = model.get("span").some((time, end) => Math.abs(time - view.span[end]) > 1e-9);
    const notes = [view.boxes ? "Drag to zoom, and point at a box for details." : "Zoom in for details."];
    if (!view.sound) notes.push("This trace has no sound.");
    else if (audio.duration < view.span[1] - view.span[0] - BRIEFEST) notes.push(`The first ${audio.duration} s play.`);
    status.textContent = waiting ? "Waiting for the kernel to draw…" : notes.join(" ");
  }

  function follow() {
    cancelAnimationFrame(frame);
    cursor.style.left = `${100 * inside(share(view.span[0] + audio.currentTime, view.span))}%`;
    if (!audio.paused) frame = requestAnimationFrame(follow);
  }

  function zoom(start, stop) {
    const more = Math.max(0, BRIEFEST - (stop - start)) / 2;
    model.set("span", [start - more, stop + more]);
    model.save_changes();
  }

  function locate(event) {
    const { left, bottom, width, height } = axes.getBoundingClientRect();
    const [[start, stop], [low, high]] = [view.span, view.lanes];
    return {
      time: start + (stop - start) * inside((event.clientX - left) / width),
      lane: low + ((high - low) * (bottom - event.clientY)) / height,
      near: (NEAR * (stop - start)) / width,
    };
  }

  function outline(start, stop, low, high) {
    const [left, right] = [start, stop].map((time) => inside(share(time, view.span)));
    const [bottom, top] = [low, high].map((lane) => share(lane, view.lanes));
    place(box, left, bottom, right - left, top - bottom);
    box.hidden = false;
  }

  axes.onpointermove = (event) => {
    const { time, lane, near } = locate(event);
    box.hidden = note.hidden = true;
    if (pressed) return outline(Math.min(pressed.time, time), Math.max(pressed.time, time), ...view.lanes);
    const distance = ([start, stop]) => Math.max(start - time, time - stop);
    const [found] = (view.boxes ?? [])
      .filter((each) => Math.abs(each[2] - lane) < 0.75 * view.bar && distance(each) < near)
      .sort((one, other) => distance(one) - distance(other));
    if (!found) return;
    const [start, stop, middle, text] = found;
    outline(start, stop, middle + view.bar / 2, middle - view.bar / 2);
    note.textContent = text;
    note.hidden = false;
    note.style.left = `${100 * share(time, view.span)}%`;
    note.style.bottom = `${100 * share(middle - view.bar, view.lanes)}%`;
    note.style.translate = `${-100 * share(time, view.span)}%`; // so that it stays within the plot
  };
  axes.onpointerdown = (event) => {
    if (event.button) return;
    pressed = locate(event);
    axes.setPointerCapture(event.pointerId);
  };
  axes.onpointerup = (event) => {
    if (!pressed) return;
    const [start, stop] = [pressed.time, locate(event).time].sort((one, other) => one - other);
    if (stop - start > pressed.near) zoom(start, stop);
    else audio.currentTime = start - view.span[0];
    pressed = null;
  };
  axes.onpointerleave = () => {
    pressed = null;
    box.hidden = note.hidden = true;
  };
  for (const button of el.querySelectorAll("button")) {
    button.onclick = () => {
      if (!button.dataset.move) return zoom(...view.home);
      const [[start, stop], [shift, scale]] = [model.get("span"), button.dataset.move.split(" ")];
      const [middle, half] = [(start + stop) / 2 + shift * (stop - start), (scale * (stop - start)) / 2];
      zoom(middle - half, middle + half);
    };
  }

  audio.onplay = audio.onseeking = follow;
  audio.ondurationchange = tell;
  model.on("change:view", show);
  model.on("change:span", tell);
  show();
  return silence;
}

export default { render };
