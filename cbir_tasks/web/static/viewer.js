// One image at the size of the window, over the grid, which stays as it is.

import { sized } from "./api.js";
import { focusCard } from "./grid.js";
import { $, element, factsOf } from "./parts.js";

const LARGE_SIDE = 2048;

/** `entries` are the grid's images with their actions, and `place` is the one to show. */
export function enlarge(entries, place) {
  const viewer = $("viewer");
  const { item, open, good, bad } = entries[place];
  const step = (by) => entries[place + by] && enlarge(entries, place + by);

  // The grid's own thumbnail is at hand, and stands in until the large picture has come.
  const image = element("img", { id: "large", alt: item.path, src: item.thumbnail });
  const large = element("img", { src: sized(item, LARGE_SIDE) });
  large.onload = () => (image.src = large.src);
  image.onerror = () => {
    image.hidden = true;
    if (image.isConnected) $("no-large").hidden = false;
  };
  $("large").replaceWith(image);
  $("no-large").hidden = true;
  $("viewed-path").textContent = item.path;
  $("view-position").textContent = `${place + 1} of ${entries.length}`;
  $("facts").replaceChildren(...factsOf(item).flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, text)]));

  for (const [id, by] of [["view-previous", -1], ["view-next", 1]]) {
    Object.assign($(id), { ariaDisabled: !entries[place + by], onclick: () => step(by) });
  }
  const leave = () => {
    viewer.close();
    focusCard($("grid").children[place], false);
  };
  for (const [id, action] of [["view-search", open], ["view-good", good], ["view-bad", bad]]) {
    $(id).hidden = !action;
    $(id).onclick = () => {
      leave();
      action();
    };
  }
  Object.assign($("copy"), { textContent: "Copy path", onclick: () => copy(item.path) });
  $("view-close").onclick = leave;
  viewer.oncancel = leave;
  viewer.onkeydown = (event) => {
    const by = !event.altKey && { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (by) step(by);
  };
  if (!viewer.open) viewer.showModal();
}

async function copy(path) {
  try {
    await navigator.clipboard.writeText(path);
    $("copy").textContent = "Copied";
  } catch { // Browsers keep the clipboard from pages that come from another machine without TLS.
    getSelection().selectAllChildren($("viewed-path"));
    $("copy").textContent = "Selected: now copy it";
  }
}

addEventListener("popstate", () => $("viewer").close());
