// Everything around the grid: the query, its marks, the recipe and the filters.

import { request, sized } from "./api.js";
import { cropper } from "./crop.js";
import { $, baseName, chip, count, element } from "./parts.js";
import { NO_QUERY, fittingRecipes, hasKeypoints, isSearch, readState, recipeOf, uploads, wordsOf } from "./state.js";

const FILTER_NAMES = { folder: "In ", glob: "Named ", where: "" };
const without = (list, value) => list.filter((each) => each !== value);

/** Wire up the controls to `go(changes)`. Returns the function that makes them show a state,
 * given the store's info and the items of the search's stored examples. */
export function controls(go) {
  const form = $("filters");
  const showCrop = cropper(
    { frame: $("frame"), outline: $("box"), button: $("crop"), cancel: $("cancel-crop"), help: $("crop-keys") },
    (crop) => go({ crop }));

  $("uncrop").onclick = () => go({ crop: "" });
  $("close").onclick = () => go(NO_QUERY, { top: true });
  onWords($("find"), (text) => go({ ...NO_QUERY, text }, { top: true }));
  onWords($("refine"), (added) => go({ added }));
  $("recipe").onchange = (event) => go({ recipe: event.target.value });
  for (const id of ["rerank", "keypoints"]) {
    $(id).onchange = (event) => go({ [id]: event.target.checked ? "true" : "" });
  }
  $("nearby").onchange = (event) => go({ folder: event.target.checked ? [readState().in] : [] });
  $("show-filters").onclick = (event) => {
    form.hidden = !form.hidden;
    event.target.ariaExpanded = !form.hidden;
    if (!form.hidden) form.elements.folder.focus();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    const current = readState();
    const filters = Object.keys(FILTER_NAMES).map((name) => {
      const text = form.elements[name].value;
      // A folder chosen by a click may itself hold a semicolon.
      const untouched = text === current[name].join("; ");
      return [name, untouched ? current[name] : text.split(";").map((each) => each.trim())];
    });
    go({ ...Object.fromEntries(filters), page: "" });
  };

  function showQuery(state, examples) {
    const upload = uploads.get(state.upload);
    const good = state.text || state.upload ? state.id : state.id.slice(1);
    $("stage").hidden = $("crop").hidden = Boolean(state.text);
    if (state.text) {
      $("example-name").textContent = `“${state.text}”`;
    } else {
      $("example-name").textContent = state.upload ? (upload?.file.name ?? "") : state.id[0];
      const stored = examples.get(state.id[0]);
      showExample(state.upload ? upload?.url : stored && sized(stored, 768), upload);
    }
    showCrop(state.crop);
    $("uncrop").hidden = !state.crop;
    for (const [id, field, paths] of [["good", "id", good], ["bad", "unlike_id", state.unlike_id]]) {
      const unmark = (path) => go({ [field]: without(readState()[field], path) });
      $(id).hidden = !paths.length;
      $(id).lastChild.replaceChildren(...paths.map((path) => mark(path, examples.get(path), () => unmark(path))));
    }
  }

  function showFilters(state) {
    const chips = Object.entries(FILTER_NAMES).flatMap(([name, words]) => {
      form.elements[name].value = state[name].join("; ");
      return state[name].map((value) => chip(words + value, "×", `Remove the filter ${value}`,
        () => go({ [name]: without(readState()[name], value), page: "" })));
    });
    $("active").replaceChildren(...chips);
  }

  return (state, info, examples) => {
    $("summary").textContent = `${count(info.images, "image")} · snapshot ${info.snapshot}`;
    $("columns").textContent =
      `Separate several folders or names with semicolons. A condition tests ${info.columns.join(", ")} with = != < <= > >= or ~ (contains).`;
    $("recipe").replaceChildren(...fittingRecipes(state, info).map(({ name, description }) =>
      element("option", { value: name, title: description }, name)));
    $("recipe").value = recipeOf(state, info)?.name;
    const worded = info.recipes.some((each) => each.text);
    $("find").hidden = !worded;
    $("refine").hidden = !worded || Boolean(state.text);
    $("find").elements.words.value = state.text;
    $("refine").elements.words.value = state.added;
    $("rerank").checked = state.rerank === "true";
    $("keypoints").checked = state.keypoints === "true";
    $("rerank").parentNode.hidden = hasKeypoints(state, info);
    $("keypoints").parentNode.hidden = hasKeypoints(state, info) || wordsOf(state) || !info.recipes.some((each) => each.keypoints);
    $("nearby").parentNode.hidden = !state.in;
    $("nearby").checked = state.folder.includes(state.in);
    $("nearby-name").textContent = baseName(state.in);
    $("query").hidden = $("method").hidden = !isSearch(state);
    showFilters(state);
    if (isSearch(state)) showQuery(hasKeypoints(state, info) ? { ...state, unlike_id: [] } : state, examples);
  };
}

function mark(path, item, onclick) {
  const image = item ? element("img", { src: item.thumbnail, alt: "" }) : baseName(path);
  if (item) image.onerror = () => image.replaceWith(baseName(path));
  const label = `Unmark ${path}`;
  return element("li", {}, element("button", { type: "button", title: label, ariaLabel: label, onclick }, image));
}

function onWords(form, use) {
  form.onsubmit = (event) => {
    event.preventDefault();
    use(form.elements.words.value.trim());
  };
}

function showExample(url, upload) {
  const image = $("example");
  const shown = (visible) => {
    $("frame").hidden = $("crop").disabled = !visible;
    $("no-example").hidden = visible;
  };
  image.onload = () => shown(true);
  image.onerror = async () => {
    shown(false);
    if (!upload || upload.converted) return;
    // The server reads formats that browsers do not, such as HEIC and TIFF.
    upload.converted = true;
    const response = await request("preview", {}, { body: upload.file }).catch(() => null);
    if (!response) return;
    URL.revokeObjectURL(upload.url);
    upload.url = URL.createObjectURL(await response.blob());
    if (image.src === url) image.src = upload.url;
  };
  if (!url) {
    image.removeAttribute("src");
    shown(false);
  } else if (image.getAttribute("src") !== url || !image.naturalWidth) {
    image.src = url;
  }
}
