// Keys, the pointer and form controls. Each is heard once, for the whole page, so that views need no listeners.

import { printable } from './dom.js';
import { indexAt } from './dots.js';
import { TABS } from './header.js';
import { cursor, describe, podId } from './map.js';
import { choose, chosen, opening, showing } from './route.js';

/** @import { Cluster } from './types.js' */

/** @param {string} selector @returns {HTMLElement | null} */
const find = (selector) => document.querySelector(selector);
const tiles = () => [...document.getElementsByTagName('a')].filter((link) => link.classList.contains('tile'));

/** @param {() => Cluster | undefined} current */
export function listen(current) {
  document.documentElement.dataset.theme = localStorage.getItem('theme') ?? '';
  addEventListener('keydown', onKey);
  addEventListener('input', ({ target }) => {
    if (target instanceof HTMLInputElement && target.type === 'checkbox') choose({ [target.name]: target.checked ? '1' : '' });
    else if (target instanceof HTMLInputElement || target instanceof HTMLSelectElement) choose({ [target.name]: target.value });
  });
  addEventListener('click', (event) => {
    if (event.target === find('#theme')) switchTheme();
    const { pod } = pointedAt(event, current());
    if (!pod) return;
    event.preventDefault();
    location.hash = opening(podId(pod));
  });
  addEventListener('mousemove', (event) => showTip(event, current()));
}

/** @param {MouseEvent} event @param {Cluster | undefined} cluster */
function pointedAt(event, cluster) {
  const target = event.target instanceof Element ? event.target : null;
  const name = target?.closest('.tile')?.getAttribute('data-key');
  const node = name ? cluster?.nodes.find((node) => node.name === name) : undefined;
  // In a tiny tile a pod is too small to aim at.
  const picture = target?.closest('.zones:not(.tiny) .dots');
  return { node, pod: picture instanceof SVGSVGElement ? node?.pods[indexAt(picture, event)] : undefined };
}

/** @param {MouseEvent} event @param {Cluster | undefined} cluster */
function showTip(event, cluster) {
  const [tip, { node, pod }] = [find('#tip'), pointedAt(event, cluster)];
  if (!tip) return;
  tip.hidden = !node;
  if (node) placeTip(tip, pod ? `${pod[0]}/${pod[1]}, ${pod[2]}` : describe(node), event.clientX, event.clientY + 20);
}

/** @param {HTMLElement} tip @param {string} text @param {number} x @param {number} y */
function placeTip(tip, text, x, y) {
  Object.assign(tip, { hidden: false, textContent: printable(text) });
  tip.style.translate = `${Math.max(0, Math.min(x, innerWidth - tip.offsetWidth - 8))}px ${y}px`;
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  const next = (dataset.theme || system) === 'dark' ? 'light' : 'dark';
  // Going back to the system's theme follows the system again.
  dataset.theme = next === system ? '' : next;
  localStorage.setItem('theme', dataset.theme);
}

/** @type {Record<string, (() => void) | undefined>} */
const SHORTCUTS = {
  '/': () => find('[name=q]')?.focus(),
  m: () => find('.tile[tabindex="0"]')?.focus(),
  w: () => (find('aside')?.checkVisibility() ? find('aside h2')?.focus() : find('nav .narrow')?.click()),
  d: () => find('#forecast')?.click(),
  t: switchTheme,
  Escape: () => (chosen('object') ? find('.close')?.click() : choose({ q: '' })),
  ...Object.fromEntries(TABS.map(([view], index) => [index + 1, () => (location.hash = showing(view))])),
};

/** @param {KeyboardEvent} event */
function onKey(event) {
  const { target, key } = event;
  find('#tip')?.toggleAttribute('hidden', true);
  if (event.ctrlKey || event.metaKey || event.altKey || !(target instanceof HTMLElement) || target.matches('select')) return;
  if (target.matches('[type=search]')) {
    if (key !== 'Enter' && key !== 'Escape') return;
    if (key === 'Escape') choose({ q: '' });
    (find('.tile[tabindex="0"]') ?? find('main :is(td, li) a') ?? find('main'))?.focus();
  } else if (target.matches('.tile') && /^(Arrow|Home|End)/.test(key)) {
    moveTo(target, neighbour(target, key));
  } else if (SHORTCUTS[key]) {
    SHORTCUTS[key]();
  } else {
    return;
  }
  event.preventDefault();
}

/** @param {HTMLElement} from @param {HTMLElement | undefined} to */
function moveTo(from, to) {
  if (!to) return;
  [from.tabIndex, to.tabIndex, cursor.node] = [-1, 0, to.dataset.key ?? ''];
  to.focus();
  const [tip, box] = [find('#tip'), to.getBoundingClientRect()];
  if (tip && to.closest('.tiny')) placeTip(tip, to.ariaLabel ?? '', box.left, box.bottom + 6);
}

/**
 * The nearest tile in the key's direction.
 * @param {HTMLElement} from
 * @param {string} key
 */
function neighbour(from, key) {
  if (!key.startsWith('Arrow')) return tiles().at(key === 'Home' ? 0 : -1);
  const start = from.getBoundingClientRect();
  const sign = key === 'ArrowLeft' || key === 'ArrowUp' ? -1 : 1;
  const isSideways = key === 'ArrowLeft' || key === 'ArrowRight';
  const candidates = tiles().flatMap((tile) => {
    const { left, top } = tile.getBoundingClientRect();
    const [along, across] = isSideways ? [left - start.left, top - start.top] : [top - start.top, left - start.left];
    return along * sign > 1 ? [{ tile, distance: along * sign + 4 * Math.abs(across) }] : [];
  });
  return candidates.sort((one, other) => one.distance - other.distance)[0]?.tile;
}
