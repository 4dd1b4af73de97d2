// The bar at the top, the warning under it, and the keys at the bottom.

import { h } from './dom.js';
import { moment } from './format.js';
import { menu } from './parts.js';
import { chosen, showing } from './route.js';

/** @import { Page } from './route.js' */

export const TABS = [['', 'Map'], ['workloads', 'Workloads'], ['rollouts', 'Roll-outs'], ['events', 'Events']];
const KEYS = [['1–4', 'views'], ['/', 'search'], ['m', 'map'], ['← ↑ ↓ →', 'nodes'], ['w', 'why'], ['d', 'forecast'], ['Esc', 'close'], ['t', 'theme']];

export const brand = () => h('span.brand', {}, h('img', { src: '/icon.svg', alt: '' }), 'berth');

/** @param {string} selector @param {string} view @param {string} label */
const tab = (selector, view, label) => h(selector, { href: showing(view), 'aria-current': chosen('view') === view && 'page' }, label);

/** @param {Page} page @param {string | null} trouble */
export function header({ cluster, live }, trouble) {
  const namespace = chosen('namespace');
  const namespaces = [...new Set(['', ...cluster.namespaces, namespace])];
  const [tone, state] = trouble ? ['bad', 'Not live'] : live ? ['good', 'Live'] : ['quiet', `Snapshot of ${moment(cluster.captured)}`];
  return h('header.top', {},
    brand(),
    h('nav', { 'aria-label': 'Views' }, TABS.map(([view, label]) => tab('a', view, label)), tab('a.narrow', 'why', 'Why')),
    h('input', { type: 'search', name: 'q', value: chosen('q'), placeholder: 'Search', 'aria-label': 'Search', autocomplete: 'off', spellcheck: 'false' }),
    menu('namespace', namespace, namespaces.map((name) => [name, name || 'All namespaces']), { 'aria-label': 'Namespace' }),
    h(`span.status.${tone}`, { title: `A ${cluster.origin} cluster` }, state),
    h('button', { id: 'theme', 'aria-label': 'Switch between light and dark', title: 'Light or dark (t)' }));
}

/** @param {string | null} trouble @param {number} heard when all was last well */
export const alarm = (trouble, heard) =>
  h('div.alarm', { role: 'alert' }, trouble && h('p', {}, h('b', {}, 'Lost the cluster. '), `This is how it was at ${moment(heard)}. Trying again. `, h('span', {}, `(${trouble})`)));

/** @param {Page} page */
export const footer = ({ source }) => h('footer', {},
  KEYS.map(([key, meaning]) => h('span', {}, h('kbd', {}, key), meaning)), h('span.last', {}, 'Read-only', source && ` · ${source}`));
