// Small parts of the page. Names only ever enter it as text or as attribute values.

const DOUBLE_CLICK = { pixels: 8, milliseconds: 500 };

export const $ = (id) => document.getElementById(id);
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
export const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Handle plain clicks in the page, and leave those for a new tab to the browser. */
export function onFollow(link, action) {
  link.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    action();
  };
}

/** In these places a click changes what lies under the pointer, so a double one counts once. */
export function ignoreSecondClicks(selector) {
  let first = null;
  addEventListener("click", (event) => {
    // Not every browser counts taps in `detail`, which is 0 for a key.
    const isSecond = first && event.detail && Math.hypot(event.x - first.x, event.y - first.y) < DOUBLE_CLICK.pixels
      && (event.detail > 1 || event.timeStamp - first.timeStamp < DOUBLE_CLICK.milliseconds);
    if (isSecond) {
      event.preventDefault();
      event.stopPropagation();
    } else {
      first = event.detail && event.target.closest(selector) ? event : null;
    }
  }, { capture: true });
}

export function chip(text, note, ariaLabel, onclick) {
  const parts = [element("bdi", {}, text), element("small", {}, note)];
  return element("button", { type: "button", title: ariaLabel, ariaLabel, onclick }, ...parts);
}

/** What is known of an image, as pairs of a heading and a text. */
export function factsOf({ width, height, size, taken, camera, rank, distance, matches, verified }) {
  const facts = {
    Rank: rank,
    Distance: distance?.toPrecision(3),
    Matches: matches != null && `${matches}${verified ? ", verified" : ""}`,
    Pixels: width && `${width} × ${height}`,
    File: size && (size < 1e6 ? `${Math.ceil(size / 1e3)} kB` : `${(size / 1e6).toFixed(1)} MB`),
    Taken: taken?.slice(0, 19).replace("T", " "),
    Camera: camera,
  };
  return Object.entries(facts).filter(([, text]) => text);
}
