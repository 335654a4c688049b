// The repeated parts of the page. Names only ever enter it as text or as attribute values.

import { thumbnailOf } from "./api.js";

export const $ = (id) => document.getElementById(id);
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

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

export function card(item, { href, open, good, bad }) {
  const node = $("card").content.firstElementChild.cloneNode(true);
  const part = (selector) => node.querySelector(selector);
  const [link, image] = [part("a"), part("img")];
  const cut = item.path.lastIndexOf("/");
  const size = item.width ? `${item.width} × ${item.height}` : "";
  const taken = item.taken?.slice(0, 19).replace("T", " ");
  const distance = item.distance?.toPrecision(3);
  const figure = item.matches == null ? (distance ?? taken?.slice(0, 10) ?? size) : `${item.matches} matches`;

  node.dataset.path = item.path;
  node.title = [item.path, size, taken && `Taken ${taken}`, item.camera, item.rank && `Rank ${item.rank}, distance ${distance}`].filter(Boolean).join("\n");
  Object.assign(link, { href, ariaLabel: `Search with ${item.path}` });
  onFollow(link, open);
  // Trimming a little makes a tidy grid. Trimming a portrait would hide what it shows.
  image.classList.toggle("fills", !item.outline && Math.abs(item.width / item.height - 1.4) < 0.25);
  image.onerror = () => {
    image.hidden = true;
    part(".absent").hidden = false;
  };
  image.src = item.thumbnail;
  node.classList.toggle("verified", Boolean(item.verified));
  if (item.verified) link.ariaLabel += ", verified";
  else part(".verdict").remove();
  if (item.outline) drawOutline(part(".outline"), item);
  else part(".outline").remove();
  part(".name").textContent = item.path.slice(cut + 1);
  part(".detail").textContent = [figure, item.path.slice(0, Math.max(cut, 0))].filter(Boolean).join(" · ");
  for (const [button, onclick] of [[part(".good"), good], [part(".bad"), bad]]) {
    if (onclick) Object.assign(button, { onclick, ariaLabel: `${button.title}: ${item.path}` });
    else button.remove();
  }
  return node;
}

/** A view box fits into the card as the picture does, so the two coincide at any size. */
function drawOutline(svg, { outline, width, height }) {
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  for (const polygon of svg.children) {
    polygon.setAttribute("points", outline.map(([x, y]) => [x * width, y * height]).join(" "));
  }
}

export function mark(path, onclick) {
  const image = element("img", { src: thumbnailOf(path, 128), alt: "" });
  image.onerror = () => image.replaceWith(path.split("/").pop());
  const label = `Unmark ${path}`;
  return element("li", {}, element("button", { type: "button", title: label, ariaLabel: label, onclick }, image));
}

export function chip(text, note, ariaLabel, onclick) {
  const parts = [element("bdi", {}, text), element("small", {}, note)];
  return element("button", { type: "button", title: ariaLabel, ariaLabel, onclick }, ...parts);
}

/** Arrow keys move between a grid's pictures, and + and - mark the one in focus. */
export function steer(grid) {
  grid.onkeydown = (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const cards = [...grid.children];
    const current = event.target.closest(".card");
    const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
    const button = { "+": ".good", "=": ".good", "-": ".bad" }[event.key];
    if (step) cards[cards.indexOf(current) + step]?.querySelector("a").focus();
    if (button) current.querySelector(button)?.click();
    if (step || button) event.preventDefault();
  };
}
