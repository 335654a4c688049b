// Download the images that are shown as a table.

import { element } from "./parts.js";

const COLUMNS = ["rank", "path", "distance", "score", "matches", "verified", "width", "height", "size", "taken", "camera"];

/** Text that a spreadsheet would run gets an apostrophe in front, as in the command's CSV. */
function cell(value) {
  if (typeof value !== "string") return value ?? "";
  return `"${value.replace(/^([\t\r]|\s*[-=+@])/, "'$1").replaceAll('"', '""')}"`;
}

export function saveList(items) {
  const columns = COLUMNS.filter((name) => items.some((item) => item[name] != null));
  const rows = [columns, ...items.map((item) => columns.map((name) => item[name]))];
  // The mark in front tells Excel that this is UTF-8.
  const file = new Blob(["\ufeff", ...rows.map((row) => `${row.map(cell).join(",")}\r\n`)], { type: "text/csv" });
  const href = URL.createObjectURL(file);
  element("a", { href, download: "images.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
