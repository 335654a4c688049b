// The cards of the grid. Tab stops at one of them, and the arrow keys move among them.

import { $, baseName, factsOf, onFollow } from "./parts.js";

export function card({ item, href, open, good, bad }, isTabStop, enlarge) {
  const node = $("card").content.firstElementChild.cloneNode(true);
  const part = (selector) => node.querySelector(selector);
  const [link, image] = [part("a"), part("img")];
  const facts = Object.fromEntries(factsOf(item));
  const figure = item.matches == null ? (facts.Distance ?? facts.Taken?.slice(0, 10) ?? facts.Pixels) : `${item.matches} matches`;
  const folder = item.path.slice(0, Math.max(item.path.lastIndexOf("/"), 0));

  node.dataset.path = item.path;
  node.title = [item.path, ...Object.entries(facts).map((fact) => fact.join(": "))].join("\n");
  Object.assign(link, { href, ariaLabel: `Search with ${item.path}` });
  onFollow(link, () => {
    link.focus({ preventScroll: true }); // Not every browser does, and the way back returns to it.
    open();
  });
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
  part(".name").textContent = baseName(item.path);
  part(".detail").textContent = [figure, folder].filter(Boolean).join(" · ");
  for (const [button, onclick] of [[part(".enlarge"), enlarge], [part(".good"), good], [part(".bad"), bad]]) {
    if (onclick) Object.assign(button, { onclick, ariaLabel: `${button.title}: ${item.path}` });
    else button.remove();
  }
  setTabStop(node, isTabStop);
  return node;
}

/** A view box fits into the card as the picture does, so the two coincide at any size. */
function drawOutline(svg, { outline, width, height }) {
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  for (const polygon of svg.children) {
    polygon.setAttribute("points", outline.map(([x, y]) => [x * width, y * height]).join(" "));
  }
}

function setTabStop(node, on) {
  node.classList.toggle("current", on);
  for (const control of node.querySelectorAll("a, button")) control.tabIndex = on ? 0 : -1;
}

export const focusCard = (node, preventScroll = true) => node?.querySelector("a").focus({ preventScroll });

/** Arrow keys, Home and End move between the pictures. Space enlarges one, and + and - mark it. */
export function steer(grid) {
  grid.addEventListener("focusin", (event) => {
    for (const earlier of grid.querySelectorAll(".current")) setTabStop(earlier, false);
    setTabStop(event.target.closest(".card"), true);
  });
  grid.onkeydown = (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const cards = [...grid.children];
    const current = event.target.closest(".card");
    const here = cards.indexOf(current);
    const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
    const moves = { ArrowLeft: here - 1, ArrowRight: here + 1, ArrowUp: here - columns, ArrowDown: here + columns };
    const next = { ...moves, Home: 0, End: cards.length - 1 }[event.key];
    const button = { "+": ".good", "=": ".good", "-": ".bad", " ": event.target.matches("a") && ".enlarge" }[event.key];
    if (next !== undefined) focusCard(cards[next], false);
    if (button) current.querySelector(button)?.click();
    if (next !== undefined || button) event.preventDefault();
  };
}
