// Small pieces that several views share.

import { h } from './dom.js';
import { fullName, number, zoneName } from './format.js';
import { address, chosen, idOf, opening } from './route.js';

/** @import { Loaded } from './api.js' */
/** @import { Attributes, Child } from './dom.js' */
/** @import { Ref, Spread } from './types.js' */

const ROWS_AT_FIRST = 150;

/** @param {Ref} object @param {Child} [label] */
export function link(object, label = fullName(object)) {
  const id = idOf(object);
  return object.resource ? h('a', { href: opening(id), 'aria-current': chosen('object') === id && 'true' }, label) : h('span', {}, label);
}

/** @param {'good' | 'warn' | 'bad' | 'quiet' | 'busy'} tone @param {Child} label */
export const badge = (tone, label) => h(`span.badge.${tone}`, {}, label);

/** @param {Child} text */
export const empty = (text) => h('p.empty', {}, text);

/** @param {string} title @param {Child} summary @param {Child} [controls] */
export const heading = (title, summary, controls) =>
  h('div.heading', {}, h('div', {}, h('h1', {}, title), h('p.muted', {}, summary)), controls && h('div.controls', {}, controls));

/** @param {string} choice @param {string} label */
export const checkbox = (choice, label) =>
  h('label.check', { 'data-key': choice }, h('input', { type: 'checkbox', name: choice, checked: !!chosen(choice) }), label);

/** @param {string} choice @param {string} value @param {[value: string, label: string][]} options @param {Attributes} attributes */
export const menu = (choice, value, options, attributes) =>
  h('select', { name: choice, 'data-value': value, ...attributes },
    options.map(([each, label]) => h('option', { value: each, selected: each === value, 'data-key': each }, label)));

/**
 * @template T
 * @param {Loaded<T>} loaded
 * @param {string} waiting
 * @param {(value: T) => Child} draw
 */
export const whenLoaded = ({ value, error }, waiting, draw) =>
  value ? draw(value) : h(error ? 'p.failure' : 'p.loading', {}, error ?? waiting);

/** @param {Child[]} columns @param {Child} rows */
export const table = (columns, rows) =>
  h('div.card.scrolls', {}, h('table', {}, h('thead', {}, h('tr', {}, columns.map((name) => h('th', {}, name)))), h('tbody', {}, rows)));

/**
 * The first of many rows, and a link to the rest.
 * @template T
 * @param {T[]} all
 * @returns {[T[], Child]}
 */
export function firstRows(all) {
  if (all.length <= ROWS_AT_FIRST || chosen('all')) return [all, null];
  return [all.slice(0, ROWS_AT_FIRST), h('a.more', { href: address({ all: '1' }) }, `Show all ${number(all.length)}`)];
}

/** @param {number} part @param {number} whole */
export const percent = (part, whole) => `${whole > 0 ? Math.min(100, Math.max(0, (100 * part) / whole)).toFixed(2) : 0}%`;

/**
 * One bar for each zone, so that an uneven spread shows at a glance.
 * @param {Spread} spread
 * @param {string[]} zones
 */
export function spreadBars(spread, zones) {
  const counts = new Map(Object.entries(spread));
  const most = Math.max(...counts.values());
  return h('div.spread', {}, zones.map((zone) => {
    const count = counts.get(zone) ?? 0;
    const bar = h('span.bar', {}, h('i', { style: `width: ${percent(count, most)}` }));
    return h(count ? 'span.share' : 'span.share.muted', { title: `${zoneName(zone)}: ${count}` }, h('b', {}, number(count)), bar);
  }));
}

/** @param {string[]} zones */
export const spreadLabels = (zones) => h('div.spread', {}, zones.map((zone) => h('span.zone-label', { title: zone }, zoneName(zone))));
