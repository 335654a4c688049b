// Show the state in the address: a page of the collection, or the results of a search.

import { Unreachable, ask } from "./api.js";
import { controls } from "./controls.js";
import { showFolders } from "./folders.js";
import { card, focusCard, steer } from "./grid.js";
import { acceptFiles } from "./intake.js";
import { browse, findExamples, search } from "./loading.js";
import { notify } from "./notices.js";
import { $, baseName, ignoreSecondClicks, onFollow } from "./parts.js";
import { saveList } from "./saving.js";
import { NO_QUERY, addressOf, filtersOf, hasKeypoints, isSearch, keepUpload, readState, uploads } from "./state.js";
import { enlarge } from "./viewer.js";

const POLL_MILLISECONDS = 5000;
const showControls = controls(go);
let info = null;
let examples = new Map();
let loading = null;
let unreachable = false;

/** Keep the place on the page with its entry in the history, for the way back. */
function remember() {
  const path = document.activeElement.closest(".card")?.dataset.path;
  history.replaceState({ scroll: scrollY, path }, "");
}

function go(changes, { top = false, replace = false } = {}) {
  remember();
  history[replace ? "replaceState" : "pushState"](null, "", addressOf(changes));
  notify("note");
  return show(top ? { scroll: 0 } : null);
}

/** `place` has where to scroll to and perhaps which card to focus. Without it, both stay. */
async function show(place = null) {
  loading?.abort();
  const { signal } = (loading = new AbortController());
  const focused = document.activeElement;
  const index = [...$("grid").children].indexOf(focused.closest(".card"));
  const before = focused.id === "more" ? $("grid").children.length : null;
  let state = readState();
  let view;
  $("grid").ariaBusy = true;
  notify("busy", isSearch(state) ? "Searching…" : "Loading…");
  if (info) showControls(state, info, examples);
  try {
    const answers = await Promise.all([ask("info", {}, { signal }), findExamples(state, signal)]);
    signal.throwIfAborted();
    [info, examples] = answers;
    state = withoutLost(state);
    showControls(state, info, examples);
    view = await (isSearch(state) ? search : browse)(state, info, signal);
  } catch (error) {
    view = { status: "Nothing to show", error };
  }
  if (signal.aborted) return;
  tell(view.error);
  // What was shown stays, dimmed, so that the place on the page is kept for the next try.
  if (unreachable && $("grid").children.length) return;
  if (view.page && view.page !== Number(state.page || 1)) {
    history.replaceState(history.state, "", addressOf({ page: view.page }));
  }
  render(state, view);
  if (place) scrollTo(0, place.scroll);
  // Whoever uses a keyboard must not be sent back to the top when their control goes away.
  const cards = [...$("grid").children];
  const remembered = cards.find((each) => each.dataset.path === place?.path) ?? cards[before];
  if (remembered) focusCard(remembered);
  else if (!focused.isConnected || focused.closest("[hidden]")) {
    const successor = cards[place ? Math.min(index, 0) : index];
    if (successor) focusCard(successor);
    else $("status").focus({ preventScroll: true });
  }
}

/** A search goes on without the examples that have left the store, as long as one is left. */
function withoutLost(state) {
  const lost = [...state.id, ...state.unlike_id].filter((path) => !examples.has(path));
  const kept = (paths) => paths.filter((path) => examples.has(path));
  const cropIsLost = !state.upload && lost.includes(state.id[0]);
  const changes = { id: kept(state.id), unlike_id: kept(state.unlike_id), crop: cropIsLost ? "" : state.crop };
  if (!lost.length || !isSearch({ ...state, ...changes })) return state;
  history.replaceState(history.state, "", addressOf(changes));
  notify("note", `Left out, as no longer in the store: ${lost.join(", ")}`, { action: "OK" });
  return readState();
}

function tell(error) {
  unreachable = error instanceof Unreachable;
  notify("error", error?.message, unreachable ? { action: "Try again", onAction: () => show() } : { action: "OK" });
  notify("news");
  notify("busy");
}

function render(state, view) {
  const { items = [], status, hint, page = 1, pages = 0, more = 0 } = view;
  const subject = state.text || (state.upload ? "" : state.id[0]) || (isSearch(state) ? "" : state.in);
  document.title = subject ? `${subject} · cbir` : "cbir";
  $("status").textContent = status;
  $("hint").textContent = items.length ? hint : "";
  const entries = items.map((item) => ({ item, ...actions(state, item) }));
  $("grid").replaceChildren(...entries.map((entry, n) => card(entry, n === 0, () => enlarge(entries, n))));
  $("grid").ariaBusy = false;
  showFolders(state, view.folders, go);
  $("position").hidden = pages < 2;
  Object.assign($("position").elements.page, { value: page, max: pages });
  $("last-page").textContent = pages.toLocaleString();
  offer("previous", page > 1, () => go({ page: page - 1 }, { top: true }));
  offer("next", page < pages, () => go({ page: page + 1 }, { top: true }));
  offer("more", more, () => go({ k: more }, { replace: true }));
  offer("save", items.length, () => saveList(items));
}

function offer(id, possible, onclick) {
  Object.assign($(id), { hidden: !possible, onclick });
}

function actions(state, item) {
  const { path } = item;
  const fresh = { ...NO_QUERY, id: [path] };
  const use = (...step) => {
    examples.set(path, item); // Its picture can then be shown before the server answers.
    go(...step);
  };
  const marker = (field, words) => isSearch(state) && (() => {
    // Read afresh, since marks may come faster than results.
    const now = readState();
    if ([...now.id, ...now.unlike_id].includes(path)) return;
    if (now[field].length >= info.max_examples) {
      return complain(`A search takes at most ${info.max_examples} examples of each kind. Unmark one first.`);
    }
    use({ [field]: [...now[field], path] });
    const undo = () => go({ [field]: readState()[field].filter((each) => each !== path) });
    notify("note", `${words} ${baseName(path)}`, { action: "Undo", onAction: undo, brief: true });
  });
  return {
    href: addressOf(fresh),
    open: () => use(fresh, { top: true }),
    good: marker("id", "More like"),
    bad: !hasKeypoints(state, info) && marker("unlike_id", "Less like"),
  };
}

const complain = (message) => notify("error", message, { action: "OK" });

async function searchWith(file) {
  if (info && file.size > info.max_upload_bytes) {
    return complain(`${file.name} is over the limit of ${info.max_upload_bytes / 2 ** 20} MiB.`);
  }
  // After a reload the page has the marks and the crop, and waits for their file.
  const { upload: earlier } = readState();
  const awaited = earlier && !uploads.has(earlier);
  $("grid").ariaBusy = true;
  try {
    const upload = await keepUpload(file);
    go(awaited ? { upload } : { ...NO_QUERY, upload }, { top: true, replace: awaited });
  } catch {
    $("grid").ariaBusy = false;
    complain(`${file.name} cannot be read. Was it moved or deleted, or is it a folder?`);
  }
}

async function surprise() {
  const filters = { ...filtersOf({ ...readState(), ...NO_QUERY }), limit: 1 };
  const { total } = await ask("images", filters);
  const { images } = await ask("images", { ...filters, offset: Math.floor(Math.random() * total) });
  if (images.length) go({ ...NO_QUERY, id: [images[0].path] }, { top: true });
}

// Results are never swapped under the pointer: the page only says that there are newer ones.
async function lookForNews() {
  const latest = document.hidden ? null : await ask("info").catch(() => null);
  if (latest && unreachable) show();
  else if (latest && info && latest.snapshot !== info.snapshot) {
    notify("news", "The store has changed.", { action: "Show the latest", onAction: () => show() });
  }
}

history.scrollRestoration = "manual";
addEventListener("popstate", (event) => show(event.state ?? { scroll: 0 }));
addEventListener("scrollend", () => $("grid").ariaBusy === "false" && remember());
onFollow($("home"), () => go(readState(""), { top: true }));
$("surprise").onclick = () => surprise().catch((error) => complain(error.message));
$("position").onsubmit = (event) => {
  event.preventDefault();
  go({ page: event.target.elements.page.value }, { top: true });
};
steer($("grid"));
ignoreSecondClicks("#grid, #folders, #trail");
acceptFiles({ input: $("file"), button: $("pick"), veil: $("drop") }, searchWith,
  () => complain("That was a link or text, not a file. Save or copy the image, then drop or paste it."));
setInterval(lookForNews, POLL_MILLISECONDS);
show(history.state);
