// What is shown lives in the address, so that the back button, reloading and links all work.

const LISTS = ["id", "unlike_id", "folder", "glob", "where"];
const TEXTS = ["upload", "crop", "recipe", "rerank", "keypoints", "page", "k"];
const KEPT_UPLOADS = 12;

/** The changes that forget the query, and keep the filters and the recipe. */
export const NO_QUERY = { id: [], unlike_id: [], upload: "", crop: "", page: "", k: "" };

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
export const hasKeypoints = (state, { recipes }) =>
  (recipes.find(({ name }) => name === state.recipe) ?? recipes[0]).keypoints;
export const isSearch = (state) => Boolean(state.upload || state.id.length);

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
