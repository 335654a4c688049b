// Calls to the server. A failure throws an Error whose message is fit to show.

import { encode } from "./state.js";

export class Unreachable extends Error {}

export async function request(route, fields = {}, { body, signal } = {}) {
  let response;
  try {
    response = await fetch(`api/${route}${encode(fields)}`, { method: body ? "POST" : "GET", body, signal });
  } catch {
    throw new Unreachable("The server does not answer. Check the network, and that cbir serve still runs.");
  }
  if (response.ok) return response;
  const failure = await response.json().catch(() => ({}));
  const Failure = response.status > 501 ? Unreachable : Error; // Such a fault may pass.
  throw new Failure(failure.error ?? `The server answered with status ${response.status}.`);
}

export const ask = async (...call) => (await request(...call)).json();
export const sized = (item, side) => `${item.thumbnail}&side=${side}`;
