// What this tab remembers of its conversation, through a lost connection or a reload.

const followers = [];
let storage;

/**
 * `key` names it at the server. `messages` and the changed `settings` serve if the server has lost it.
 * `waiting` has changes that the server has yet to answer, and `controls` the values of a page's own components.
 */
export const current = { key: null, messages: [], settings: {}, waiting: {}, controls: {} };

/** Starts from the text that `given.read()` returns, and has `given.write(text)` keep each change. */
export function recall(given) {
  storage = given;
  try {
    Object.assign(current, JSON.parse(storage.read()));
  } catch {
    // Some frames are denied storage. The conversation then lasts as long as the page.
  }
}

export function remember(changes) {
  Object.assign(current, changes);
  for (const follower of followers) follower();
  try {
    storage.write(JSON.stringify(current));
  } catch {
    // As above, or the storage is full.
  }
}

/** Calls `follower` now and after each change. */
export function follow(follower) {
  followers.push(follower);
  follower();
}
