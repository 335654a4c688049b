// Show the state in the address: a page of the collection, or the results of a search.

import { ask } from "./api.js";
import { controls } from "./controls.js";
import { acceptFiles } from "./intake.js";
import { $, card, chip, count, element, onFollow, steer } from "./parts.js";
import { NO_QUERY, addressOf, filtersOf, hasKeypoints, isSearch, keepUpload, readState, recipeOf, uploads, wordsOf } from "./state.js";

const PAGE = 60;
const POLL_MILLISECONDS = 5000;
const showControls = controls(go);
let info = null;
let loading = null;

function go(changes, { top = false, replace = false } = {}) {
  history.replaceState({ scroll: scrollY }, "");
  history[replace ? "replaceState" : "pushState"](null, "", addressOf(changes));
  return show(top ? 0 : null);
}

function complain(message) {
  $("error").textContent = message;
  $("error").hidden = !message;
  if (message) $("error").scrollIntoView({ block: "nearest" });
}

async function show(scroll = null) {
  loading?.abort();
  const { signal } = (loading = new AbortController());
  const state = readState();
  const focused = document.activeElement;
  const place = [...$("grid").children].indexOf(focused.closest(".card"));
  let view;
  $("grid").ariaBusy = true;
  try {
    info = await ask("info", {}, { signal });
    showControls(state, info);
    view = await (isSearch(state) ? search : browse)(state, signal);
  } catch (error) {
    view = { status: "Nothing to show", error: error.message };
  }
  if (signal.aborted) return;
  render(state, view);
  if (scroll !== null) scrollTo(0, scroll);
  complain(view.error ?? "");
  // Whoever uses a keyboard must not be sent back to the top when their control goes away.
  if (!focused.isConnected || focused.closest("[hidden]")) {
    const successor = $("grid").children[scroll === null ? place : Math.min(place, 0)];
    (successor?.querySelector("a") ?? $("status")).focus({ preventScroll: true });
  }
}

async function browse(state, signal) {
  const page = Math.max(parseInt(state.page) || 1, 1);
  const [listing, { folders }] = await Promise.all([
    ask("images", { ...filtersOf(state), offset: (page - 1) * PAGE, limit: PAGE }, { signal }),
    state.folder.length > 1 ? { folders: [] } : ask("folders", { folder: state.folder }, { signal }),
  ]);
  return {
    items: listing.images,
    status: listing.total ? count(listing.total, "image") : "No image matches",
    hint: "Choose a picture to find others like it, or drop or paste one of your own.",
    page,
    pages: Math.ceil(listing.total / PAGE),
    folders,
  };
}

async function search(state, signal) {
  const { id, unlike_id, crop, rerank } = state;
  const text = wordsOf(state);
  const [recipe, keypoints] = text ? [recipeOf(state, info)?.name, ""] : [state.recipe, state.keypoints];
  const byKeypoints = hasKeypoints(state, info);
  const body = uploads.get(state.upload)?.file;
  if (state.upload && !body) {
    throw new Error("The page no longer has your image. Choose, drop or paste it again.");
  }
  const k = Math.min(parseInt(state.k) || PAGE, info.max_results);
  const fields = { ...filtersOf(state), id, text, crop, recipe, k, ...(byKeypoints ? {} : { unlike_id, rerank, keypoints }) };
  const { results } = await ask("search", fields, { body, signal });
  return {
    items: results,
    status: results.length ? count(results.length, "nearest image") : "No image matches",
    hint: "Mark results with + and − to refine, or choose one to search again.",
    more: results.length === k && k < info.max_results ? k + PAGE : 0,
    ...(byKeypoints && verdict(state, results.filter((each) => each.verified).length)),
  };
}

function verdict(state, verified) {
  if (verified) {
    return { status: `Found in ${count(verified, "image")}`, hint: "Outlines show what matches. Results that are not verified are guesses." };
  }
  const filtered = Object.values(filtersOf(state)).flat().length;
  return {
    status: filtered ? "Not found among the images that pass the filters" : `Not found ${state.upload ? "" : "elsewhere "}in the store`,
    hint: "No result is verified, so these are only guesses. Cropping to the thing that you want may help.",
  };
}

function render(state, { items = [], status, hint, page = 1, pages = 0, folders = [], more = 0 }) {
  const subject = state.text || (state.upload ? "" : state.id[0]);
  document.title = subject ? `${subject} · cbir` : "cbir";
  $("status").textContent = status;
  $("hint").textContent = items.length ? hint : "";
  $("news").hidden = true;
  $("grid").replaceChildren(...items.map((item) => card(item, actions(state, item.path))));
  $("grid").ariaBusy = false;
  $("folders").replaceChildren(...folders.map(({ path, images }) =>
    chip(path.split("/").pop(), images.toLocaleString(), `Open the folder ${path}`,
      () => go({ folder: [path], page: "" }))));
  if (folders.length) {
    $("known-folders").replaceChildren(...folders.map(({ path }) => element("option", { value: path })));
  }
  $("position").textContent = pages > 1 ? `Page ${page.toLocaleString()} of ${pages.toLocaleString()}` : "";
  offer("previous", page > 1, () => go({ page: Math.min(page - 1, pages) }, { top: true }));
  offer("next", page < pages, () => go({ page: page + 1 }, { top: true }));
  offer("more", more, () => go({ k: more }, { replace: true }));
}

function offer(id, possible, onclick) {
  Object.assign($(id), { hidden: !possible, onclick });
}

function actions(state, path) {
  const fresh = { ...NO_QUERY, id: [path] };
  const marker = (field) => isSearch(state) && (() => {
    // Read afresh, since marks may come faster than results.
    const now = readState();
    if ([...now.id, ...now.unlike_id].includes(path)) return;
    if (now[field].length < info.max_examples) go({ [field]: [...now[field], path] });
    else complain(`A search takes at most ${info.max_examples} examples of each kind. Unmark one first.`);
  });
  return { href: addressOf(fresh), open: () => go(fresh, { top: true }), good: marker("id"), bad: !hasKeypoints(state, info) && marker("unlike_id") };
}

function searchWith(file) {
  if (info && file.size > info.max_upload_bytes) {
    complain(`${file.name} is over the limit of ${info.max_upload_bytes / 2 ** 20} MiB.`);
  } else {
    go({ ...NO_QUERY, upload: keepUpload(file) }, { top: true });
  }
}

async function surprise() {
  const filters = { ...filtersOf(readState()), limit: 1 };
  const { total } = await ask("images", filters);
  const { images } = await ask("images", { ...filters, offset: Math.floor(Math.random() * total) });
  if (images.length) go({ ...NO_QUERY, id: [images[0].path] }, { top: true });
}

// Results are never swapped under the pointer: the page only says that there are newer ones.
async function lookForNews() {
  const latest = document.hidden ? null : await ask("info").catch(() => null);
  if (latest && latest.snapshot !== info?.snapshot) $("news").hidden = false;
}

history.scrollRestoration = "manual";
addEventListener("popstate", (event) => show(event.state?.scroll ?? 0));
onFollow($("home"), () => go(readState(""), { top: true }));
$("surprise").onclick = () => surprise().catch((error) => complain(error.message));
$("refresh").onclick = () => show();
steer($("grid"));
acceptFiles({ input: $("file"), button: $("pick"), veil: $("drop") }, searchWith,
  () => complain("That was a link or text, not a file. Save or copy the image, then drop or paste it."));
setInterval(lookForNews, POLL_MILLISECONDS);
show();
