// Where in the collection the page is: the trail of folders above, and the folders inside.

import { ask } from "./api.js";
import { notify } from "./notices.js";
import { $, baseName, chip, element, onFollow } from "./parts.js";
import { addressOf, browsedFolder, isSearch } from "./state.js";

const FIRST_SHOWN = matchMedia("(max-width: 48rem)").matches ? 8 : 24;

/** `listing` is the server's first page of the folders inside, if there is one. */
export function showFolders(state, listing, go) {
  const here = isSearch(state) ? "" : browsedFolder(state);
  const into = (path) => ({ in: path, folder: [], page: "" });
  const names = here ? ["All images", ...here.split("/").filter(Boolean)] : [];
  $("trail").replaceChildren(...names.map((name, depth) => {
    if (depth === names.length - 1) return element("bdi", { ariaCurrent: "location" }, name);
    const changes = into(names.slice(1, depth + 1).join("/"));
    const link = element("a", { href: addressOf(changes) }, element("bdi", {}, name));
    onFollow(link, () => go(changes, { top: true }));
    return link;
  }));

  const { folders, total } = listing ?? { folders: [], total: 0 };
  const opener = ({ path, images }) =>
    chip(baseName(path), images.toLocaleString(), `Open the folder ${path}`, () => go(into(path), { top: true }));

  /** Put more folders in the place of the button that asked for them. */
  async function unfold(button, shown) {
    const rest = shown < folders.length ? folders.slice(shown) : (await ask("folders", { folder: here, offset: shown })).folders;
    const openers = rest.map(opener);
    button.replaceWith(...openers, ...unfolder(shown + rest.length));
    openers[0]?.focus();
  }

  function unfolder(shown) {
    const left = (total - shown).toLocaleString();
    const button = chip("More folders", left, `Show more of ${left} folders`,
      () => unfold(button, shown).catch((error) => notify("error", error.message, { action: "OK" })));
    button.className = "unfold";
    return shown < total ? [button] : [];
  }

  $("folders").replaceChildren(...folders.slice(0, FIRST_SHOWN).map(opener), ...unfolder(FIRST_SHOWN));
  if (folders.length) {
    $("known-folders").replaceChildren(...folders.map(({ path }) => element("option", { value: path })));
  }
}
