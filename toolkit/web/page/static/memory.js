// What this tab remembers of its conversation, through a lost connection or a reload.

const NAME = "speech-toolkit-conversation";
const followers = [];

/** `key` names it at the server. `messages` and the changed `settings` serve if the server has lost it. */
export const current = { key: null, messages: [], settings: {} };
try {
  Object.assign(current, JSON.parse(sessionStorage.getItem(NAME)));
} catch {
  // Some frames are denied storage. The conversation then lasts as long as the page.
}

export function remember(changes) {
  Object.assign(current, changes);
  for (const follower of followers) follower();
  try {
    sessionStorage.setItem(NAME, JSON.stringify(current));
  } catch {
    // As above, or the storage is full.
  }
}

/** Calls `follower` now and after each change. */
export function follow(follower) {
  followers.push(follower);
  follower();
}
