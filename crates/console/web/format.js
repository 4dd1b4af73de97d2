// Numbers, times and names, as people read them.

/** @import { Ref } from './types.js' */

/** Puts node-2 before node-10. */
export const byName = new Intl.Collator('en', { numeric: true }).compare;

/** @param {number} count */
export const number = (count) => count.toLocaleString('en');

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? '' : 's'}`;

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 10) return `${Math.round(seconds * 10) / 10}s`;
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole}s`;
  const [large, small, units] = whole < 3600 ? [whole / 60, whole % 60, 'ms'] : [whole / 3600, (whole / 60) % 60, 'hm'];
  return `${Math.floor(large)}${units[0]}${small >= 1 ? ` ${Math.floor(small)}${units[1]}` : ''}`;
}

/** @param {number} time @param {number} now */
export function age(time, now) {
  const seconds = Math.max(0, now - time) / 1000;
  const [size, unit] = seconds < 120 ? [1, 's'] : seconds < 7200 ? [60, 'm'] : seconds < 172800 ? [3600, 'h'] : [86400, 'd'];
  return time ? `${Math.floor(seconds / size)}${unit} ago` : 'at an unknown time';
}

/** @param {number} time */
export const moment = (time) => new Date(time).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'medium' });

/** @param {Ref} object */
export const fullName = ({ namespace, name }) => (namespace ? `${namespace}/${name}` : name);

/** @param {string} zone */
export const zoneName = (zone) => zone || 'No zone';

/**
 * "QuotaExceeded" becomes "Quota exceeded".
 * @param {string} name
 */
export const spaced = (name) => name.replace(/(?<=[a-z])[A-Z](?![A-Z])/g, (letter) => ` ${letter.toLowerCase()}`);
