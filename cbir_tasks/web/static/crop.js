// Choose a part of the query by pointer or by keyboard. A box is [left, top, right, bottom].

const STEP = 0.05;
const LEAST = 0.03;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Wire up the controls. Returns the function that shows a crop, given as the API writes it. */
export function cropper({ frame, outline, button, help }, onChoose) {
  let chosen = null;
  let box = null;
  let anchor = null;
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
    if (!on && document.activeElement === outline) button.focus();
    frame.classList.toggle("cropping", on);
    button.setAttribute("aria-pressed", on);
    button.textContent = on ? "Search this part" : "Crop";
    help.hidden = !on;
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

  button.onclick = () => {
    if (editing) return finish(true);
    edit(true);
    draw(chosen ?? [0.2, 0.2, 0.8, 0.8]);
    outline.focus();
  };
  frame.onpointerdown = (event) => {
    // A finger scrolls the page unless its owner has asked to crop.
    if (event.button || (event.pointerType === "touch" && !editing)) return;
    anchor = point(event);
    frame.setPointerCapture(event.pointerId);
  };
  frame.onpointermove = (event) => anchor && draw(between(anchor, point(event)));
  frame.onpointerup = frame.onpointercancel = (event) => {
    if (!anchor) return;
    draw(between(anchor, point(event)));
    anchor = null;
    finish(event.type === "pointerup" && Math.min(box[2] - box[0], box[3] - box[1]) >= LEAST);
  };
  outline.onkeydown = (event) => {
    if (event.altKey || event.metaKey) return;
    if (event.key === "Enter" || event.key === "Escape") {
      finish(event.key === "Enter");
    } else if (event.key in ARROWS) {
      const [left, top, right, bottom] = box;
      const [x, y] = ARROWS[event.key].map((direction) => direction * STEP);
      const [dx, dy] = [clamp(x, -left, 1 - right), clamp(y, -top, 1 - bottom)];
      edit(true);
      draw(event.shiftKey
        ? [left, top, clamp(right + x, left + LEAST, 1), clamp(bottom + y, top + LEAST, 1)]
        : [left + dx, top + dy, right + dx, bottom + dy]);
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
