// What is shown lives in the address, so that the back button, reloading and links all work.

const LISTS = ["id", "unlike_id", "folder", "glob", "where"];
// A search starts from `text`, and then every `id` is a mark; or from a picture, which `added` words refine.
// `in` is the folder that is being browsed. Unlike the filter `folder`, it does not narrow a search.
const TEXTS = ["in", "text", "added", "upload", "crop", "recipe", "rerank", "keypoints", "page", "k"];
const KEPT_UPLOADS = 12;

/** The changes that forget the query, and keep the folder, the filters and the recipe. */
export const NO_QUERY = { id: [], unlike_id: [], text: "", added: "", upload: "", crop: "", page: "", k: "" };

export function readState(search = location.search) {
  const given = new URLSearchParams(search);
  return Object.fromEntries([
    ...LISTS.map((name) => [name, given.getAll(name).filter(Boolean)]),
    ...TEXTS.map((name) => [name, given.get(name) ?? ""]),
  ]);
}

export function encode(fields) {
  const pairs = Object.entries(fields).flatMap(([name, values]) =>
    [values].flat().filter(Boolean).map((value) => [name, value]));
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

export const addressOf = (changes) => `./${encode({ ...readState(), ...changes })}`;
export const wordsOf = (state) => state.text || state.added;
export const isSearch = (state) => Boolean(state.text || state.upload || state.id.length);
export const hasKeypoints = (state, info) => recipeOf(state, info)?.keypoints;
export const fittingRecipes = (state, { recipes }) => recipes.filter((each) => each.text || !wordsOf(state));
export const browsedFolder = (state) => (state.folder.length === 1 ? state.folder[0] : state.folder.length ? "" : state.in);

/** The filters as the server takes them. A name without a wildcard may be any part of a name. */
export function filtersOf(state) {
  const folder = state.folder.length || isSearch(state) || !state.in ? state.folder : [state.in];
  const glob = state.glob.map((name) => (/[*?/]/.test(name) ? name : `*${name}*`));
  return { folder, glob, where: state.where };
}

/** The recipe that was chosen if it fits the query, and else the first that does. */
export function recipeOf(state, info) {
  const fitting = fittingRecipes(state, info);
  return fitting.find(({ name }) => name === state.recipe) ?? fitting[0];
}

/** Files do not fit in an address, which holds their key in this map. */
export const uploads = new Map();

/** It keeps a copy, so that a search goes on when the file is moved or deleted. */
export async function keepUpload(original) {
  const file = new File([await original.arrayBuffer()], original.name, { type: original.type });
  const key = Math.random().toString(36).slice(2, 10);
  uploads.set(key, { file, url: URL.createObjectURL(file) });
  if (uploads.size > KEPT_UPLOADS) {
    const [[oldest, { url }]] = uploads;
    URL.revokeObjectURL(url);
    uploads.delete(oldest);
  }
  return key;
}
