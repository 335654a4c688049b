// What is shown lives in the address, so that the back button, reloading and links all work.

const LISTS = ["id", "unlike_id", "folder", "glob", "where"];
// A search starts from `text`, and then every `id` is a mark; or from a picture, which `added` words refine.
const TEXTS = ["text", "added", "upload", "crop", "recipe", "rerank", "keypoints", "page", "k"];
const KEPT_UPLOADS = 12;

/** The changes that forget the query, and keep the filters and the recipe. */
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
export const filtersOf = ({ folder, glob, where }) => ({ folder, glob, where });
export const wordsOf = (state) => state.text || state.added;
export const isSearch = (state) => Boolean(state.text || state.upload || state.id.length);
export const hasKeypoints = (state, info) => recipeOf(state, info)?.keypoints;
export const fittingRecipes = (state, { recipes }) => recipes.filter((each) => each.text || !wordsOf(state));

/** The recipe that was chosen if it fits the query, and else the first that does. */
export function recipeOf(state, info) {
  const fitting = fittingRecipes(state, info);
  return fitting.find(({ name }) => name === state.recipe) ?? fitting[0];
}

/** Files do not fit in an address, which holds their key in this map. */
export const uploads = new Map();

export function keepUpload(file) {
  const key = Math.random().toString(36).slice(2, 10);
  uploads.set(key, { file, url: URL.createObjectURL(file) });
  if (uploads.size > KEPT_UPLOADS) {
    const [[oldest, { url }]] = uploads;
    URL.revokeObjectURL(url);
    uploads.delete(oldest);
  }
  return key;
}
