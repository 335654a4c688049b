// Calls to the server. A failure throws an Error whose message is fit to show.

import { encode } from "./state.js";

export async function request(route, fields = {}, { body, signal } = {}) {
  let response;
  try {
    response = await fetch(`api/${route}${encode(fields)}`, { method: body ? "POST" : "GET", body, signal });
  } catch {
    throw new Error("The server does not answer. Is cbir serve still running?");
  }
  if (response.ok) return response;
  const failure = await response.json().catch(() => ({}));
  throw new Error(failure.error ?? `The server answered with status ${response.status}.`);
}

export const ask = async (...call) => (await request(...call)).json();
export const thumbnailOf = (path, side) => `api/thumbnail${encode({ path, side })}`;
