// Ask the server for what a state shows.

import { ask } from "./api.js";
import { count } from "./parts.js";
import { filtersOf, hasKeypoints, recipeOf, uploads, wordsOf } from "./state.js";

const PAGE = 60;

/** By their paths, those of a search's stored examples that the store still has. */
export async function findExamples({ id, unlike_id }, signal) {
  const path = [...id, ...unlike_id];
  const { images } = path.length ? await ask("images", { path, limit: path.length }, { signal }) : { images: [] };
  return new Map(images.map((item) => [item.path, item]));
}

export async function browse(state, info, signal) {
  const filters = filtersOf(state);
  const list = (page) => ask("images", { ...filters, offset: (page - 1) * PAGE, limit: PAGE }, { signal });
  const asked = Math.min(Math.max(parseInt(state.page) || 1, 1), Math.ceil(info.images / PAGE) || 1);
  const [listing, folders] = await Promise.all([
    list(asked),
    filters.folder.length > 1 ? null : ask("folders", { folder: filters.folder }, { signal }),
  ]);
  const pages = Math.ceil(listing.total / PAGE);
  const page = Math.min(asked, pages || 1);
  return {
    items: (page === asked ? listing : await list(page)).images,
    status: listing.total ? count(listing.total, "image") : "No image matches",
    hint: "Choose a picture to find others like it, or drop or paste one of your own.",
    page,
    pages,
    folders,
  };
}

export async function search(state, info, signal) {
  const { id, unlike_id, crop, rerank } = state;
  const text = wordsOf(state);
  const [recipe, keypoints] = text ? [recipeOf(state, info)?.name, ""] : [state.recipe, state.keypoints];
  const byKeypoints = hasKeypoints(state, info);
  const body = uploads.get(state.upload)?.file;
  if (state.upload && !body) {
    throw new Error("The page no longer has your image. Choose, drop or paste it again, and the search goes on.");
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
