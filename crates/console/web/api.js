// Talks to the server, and remembers the answers that the page is showing.

/** @import { Answers } from './types.js' */

/** The server does not know this browser. */
export class Refused extends Error {}

/**
 * Trades the link for a session. Only this origin, port included, can read it.
 * @param {string} link
 */
export async function signIn(link) {
  const response = await fetch('/session', { method: 'POST', headers: { Authorization: `Bearer ${link}` } });
  if (response.ok) localStorage.setItem('session', (await response.json()).session);
}

/**
 * @template {keyof Answers} Name
 * @param {Name} name
 * @param {Record<string, string>} [query]
 * @returns {Promise<Answers[Name]>}
 */
export async function get(name, query = {}) {
  const headers = { Authorization: `Bearer ${localStorage.getItem('session')}` };
  const response = await fetch(`/api/${name}?${new URLSearchParams(query)}`, { headers }).catch(() => {
    throw new Error('berth console has stopped, or cannot be reached');
  });
  if (response.status === 401) throw new Refused();
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {number} milliseconds */
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/**
 * Neither is set until the first answer arrives.
 * @template T
 * @typedef {{value?: T, error?: string}} Loaded
 */

/** @type {Map<string, {loaded: Loaded<any>, stamp?: number, busy?: boolean, used?: boolean}>} */
const entries = new Map();

/** Says `change` when there is something new to draw. */
export const arrivals = new EventTarget();

/**
 * The latest answer. It asks again when `stamp` differs from the last time.
 * @template {keyof Answers} Name
 * @param {Name} name
 * @param {Record<string, string>} query
 * @param {number} stamp
 * @returns {Loaded<Answers[Name]>}
 */
export function load(name, query, stamp) {
  const key = JSON.stringify([name, query]);
  const entry = entries.get(key) ?? { loaded: {} };
  entries.set(key, entry);
  entry.used = true;
  const announce = () => arrivals.dispatchEvent(new Event('change'));
  const refresh = async () => {
    const started = performance.now();
    Object.assign(entry, { stamp, busy: true });
    entry.loaded = await get(name, query).then((value) => ({ value }), (error) => ({ error: messageOf(error) }));
    announce();
    // Resting as long again keeps a large, busy cluster from taking a whole core.
    await pause(performance.now() - started);
    entry.busy = false;
    announce();
  };
  if (entry.stamp !== stamp && !entry.busy) refresh();
  return entry.loaded;
}

/** Forgets the answers that nothing has asked for since the last call. */
export function forgetUnused() {
  for (const [key, entry] of entries) {
    if (!entry.used) entries.delete(key);
    entry.used = false;
  }
}
