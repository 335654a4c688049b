// Choose a part of the query by pointer or by keyboard. A box is [left, top, right, bottom].

const STEP = 0.05;
const LEAST = 0.03;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** The box, moved as far as the picture allows. */
function moved([left, top, right, bottom], x, y) {
  const [dx, dy] = [clamp(x, -left, 1 - right), clamp(y, -top, 1 - bottom)];
  return [left + dx, top + dy, right + dx, bottom + dy];
}

/** Wire up the controls. Returns the function that shows a crop, given as the API writes it. */
export function cropper({ frame, outline, button, cancel, help }, onChoose) {
  let chosen = null;
  let box = null;
  let drag = null; // While the pointer is down: a function from its place to a box, and the box before.
  let editing = false;

  function draw(next) {
    box = next;
    outline.hidden = !box;
    if (box) {
      const [left, top, right, bottom] = box;
      outline.style.inset = [top, 1 - right, 1 - bottom, left].map((v) => `${100 * v}%`).join(" ");
    }
  }

  function edit(on) {
    editing = on;
    if (!on && [outline, cancel].includes(document.activeElement)) button.focus();
    frame.classList.toggle("cropping", on);
    button.setAttribute("aria-pressed", on);
    button.textContent = on ? "Search this part" : "Crop";
    help.hidden = cancel.hidden = !on;
  }

  function finish(keep) {
    edit(false);
    if (keep) onChoose(box.map((value) => +clamp(value, 0, 1).toFixed(3)).join(","));
    else draw(chosen);
  }

  function point(event) {
    const { left, top, width, height } = frame.getBoundingClientRect();
    return [clamp((event.clientX - left) / width, 0, 1), clamp((event.clientY - top) / height, 0, 1)];
  }

  function between([x0, y0], [x1, y1]) {
    return [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
  }

  /** A corner resizes the box, its inside moves it, and anywhere else starts another. */
  function follower(target, [x0, y0]) {
    const start = box;
    if (target === outline) return ([x, y]) => moved(start, x - x0, y - y0);
    if (!target.dataset.corner) return (place) => between([x0, y0], place);
    const [across, down] = target.dataset.corner.split(",").map(Number);
    const opposite = [start[2 - across], start[4 - down]];
    return ([x, y]) => between(opposite, [clamp(start[across] + x - x0, 0, 1), clamp(start[down] + y - y0, 0, 1)]);
  }

  button.onclick = () => {
    if (editing) return finish(true);
    edit(true);
    draw(chosen ?? [0.2, 0.2, 0.8, 0.8]);
    outline.focus();
  };
  cancel.onclick = () => finish(false);
  frame.onpointerdown = (event) => {
    // A finger scrolls the page unless its owner has asked to crop.
    if (event.button || (event.pointerType === "touch" && !editing)) return;
    drag = { follow: follower(event.target, point(event)), before: box };
    frame.setPointerCapture(event.pointerId);
  };
  frame.onpointermove = (event) => drag && draw(drag.follow(point(event)));
  frame.onpointerup = frame.onpointercancel = (event) => {
    if (!drag) return;
    const [next, before] = [drag.follow(point(event)), drag.before];
    const isLarge = Math.min(next[2] - next[0], next[3] - next[1]) >= LEAST;
    const counts = event.type === "pointerup" && isLarge && `${next}` !== `${before}`;
    drag = null;
    draw(counts ? next : before);
    if (counts && !editing) finish(true);
  };
  outline.onkeydown = (event) => {
    if (event.altKey || event.metaKey) return;
    if (event.key === "Enter" || event.key === "Escape") {
      finish(event.key === "Enter");
    } else if (event.key in ARROWS) {
      const [left, top, right, bottom] = box;
      const [x, y] = ARROWS[event.key].map((direction) => direction * STEP);
      edit(true);
      draw(event.shiftKey
        ? [left, top, clamp(right + x, left + LEAST, 1), clamp(bottom + y, top + LEAST, 1)]
        : moved(box, x, y));
    } else {
      return;
    }
    event.preventDefault();
  };

  return (text) => {
    chosen = text ? text.split(",").map(Number) : null;
    finish(false);
  };
}
