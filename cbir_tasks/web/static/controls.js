// Everything around the grid: the query, its marks, the recipe and the filters.

import { request, thumbnailOf } from "./api.js";
import { cropper } from "./crop.js";
import { $, chip, count, element, mark } from "./parts.js";
import { NO_QUERY, filtersOf, fittingRecipes, hasKeypoints, isSearch, readState, recipeOf, uploads, wordsOf } from "./state.js";

const FILTER_NAMES = { folder: "In ", glob: "Named ", where: "" };
const without = (list, value) => list.filter((each) => each !== value);

/** Wire up the controls to `go(changes)`. Returns the function that makes them show a state. */
export function controls(go) {
  const form = $("filters");
  const showCrop = cropper(
    { frame: $("frame"), outline: $("box"), button: $("crop"), help: $("crop-keys") },
    (crop) => go({ crop }));

  $("uncrop").onclick = () => go({ crop: "" });
  $("close").onclick = () => go(NO_QUERY, { top: true });
  onWords($("find"), (text) => go({ ...NO_QUERY, text }, { top: true }));
  onWords($("refine"), (added) => go({ added }));
  $("recipe").onchange = (event) => go({ recipe: event.target.value });
  for (const id of ["rerank", "keypoints"]) {
    $(id).onchange = (event) => go({ [id]: event.target.checked ? "true" : "" });
  }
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

  function showQuery(state) {
    const upload = uploads.get(state.upload);
    const good = state.text || state.upload ? state.id : state.id.slice(1);
    $("stage").hidden = $("crop").hidden = Boolean(state.text);
    if (state.text) {
      $("example-name").textContent = `“${state.text}”`;
    } else {
      $("example-name").textContent = state.upload ? (upload?.file.name ?? "") : state.id[0];
      showExample(state.upload ? upload?.url : thumbnailOf(state.id[0], 768), upload);
    }
    showCrop(state.crop);
    $("uncrop").hidden = !state.crop;
    for (const [id, field, paths] of [["good", "id", good], ["bad", "unlike_id", state.unlike_id]]) {
      const unmark = (path) => go({ [field]: without(state[field], path) });
      $(id).hidden = !paths.length;
      $(id).lastChild.replaceChildren(...paths.map((path) => mark(path, () => unmark(path))));
    }
  }

  function showFilters(state) {
    const chips = Object.entries(filtersOf(state)).flatMap(([name, values]) => {
      form.elements[name].value = values.join("; ");
      return values.map((value) => chip(FILTER_NAMES[name] + value, "×", `Remove the filter ${value}`,
        () => go({ [name]: without(values, value), page: "" })));
    });
    $("active").replaceChildren(...chips);
  }

  return (state, info) => {
    $("summary").textContent = `${count(info.images, "image")} · snapshot ${info.snapshot}`;
    $("columns").textContent =
      `Separate several with semicolons. A condition tests ${info.columns.join(", ")} with = != < <= > >= or ~ (contains).`;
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
    $("query").hidden = $("method").hidden = !isSearch(state);
    showFilters(state);
    if (isSearch(state)) showQuery(hasKeypoints(state, info) ? { ...state, unlike_id: [] } : state);
  };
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
  if (url) image.src = url;
  else shown(false);
}
