// Messages at the foot of the window, where they are seen however far the page is scrolled.

import { $ } from "./parts.js";

const BRIEF_MILLISECONDS = 6000;
const timers = {};

/** Show a message of one of the kinds error, news, note and busy. Without a message, hide it. */
export function notify(kind, message = "", { action = "", onAction = null, brief = false } = {}) {
  const [text, button] = $(kind).children;
  clearTimeout(timers[kind]);
  $(kind).hidden = !message;
  if (text.textContent !== message) text.textContent = message; // A screen reader says each change.
  Object.assign(button, { hidden: !action, textContent: action });
  button.onclick = () => {
    notify(kind);
    onAction?.();
  };
  if (brief) timers[kind] = setTimeout(() => notify(kind), BRIEF_MILLISECONDS);
}
