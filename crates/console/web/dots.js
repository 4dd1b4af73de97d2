// Draws a node's pods as one small picture. An element for each pod would make a large cluster slow.

import { h } from './dom.js';

/** @import { Pod, PodState } from './types.js' */

const CELL = 10;

/**
 * Outlines within a cell, relative to its corner. Each state has its own shape, for those who cannot tell the colours apart.
 * @type {Record<PodState, string>}
 */
const SHAPES = {
  ready: 'm3 1h4q2 0 2 2v4q0 2-2 2h-4q-2 0-2-2v-4q0-2 2-2z',
  waiting: 'm5 .8a4.2 4.2 0 1 0 .01 0zm0 2.1a2.1 2.1 0 1 1-.01 0z',
  failing: 'm5 0l5 5-5 5-5-5z',
  leaving: 'm1 3.5h8v3h-8z',
  done: 'm3.5 3.5h3v3h-3z',
};

/** Curves are wasted on a cell of a few pixels. */
const TINY_SHAPES = { ...SHAPES, ready: 'm1 1h8v8h-8z', waiting: 'h10v10h-10z' };

/**
 * @param {Pod[]} pods
 * @param {{columns: number, rows: number, tiny: boolean}} grid
 * @param {(pod: Pod) => boolean} isLit the others fade
 */
export function dots(pods, { columns, rows, tiny }, isLit) {
  /** @type {Map<string, string>} */
  const paths = new Map();
  pods.forEach((pod, index) => {
    const selector = `path.${pod[2]}${isLit(pod) ? '' : '.faded'}`;
    const corner = `M${(index % columns) * CELL} ${Math.floor(index / columns) * CELL}`;
    paths.set(selector, (paths.get(selector) ?? '') + corner + (tiny ? TINY_SHAPES : SHAPES)[pod[2]]);
  });
  const height = Math.max(rows, Math.ceil(pods.length / columns)) * CELL;
  const attributes = { viewBox: `0 0 ${columns * CELL} ${height}`, 'aria-hidden': 'true' };
  return h('svg.dots', attributes, [...paths].map(([selector, d]) => h(selector, { d })));
}

/** @param {PodState} state */
export const mark = (state) => h('svg.mark', { viewBox: `0 0 ${CELL} ${CELL}`, 'aria-hidden': 'true' }, h(`path.${state}`, { d: `M0 0${SHAPES[state]}` }));

/**
 * The place in its node's list of the pod under the pointer.
 * @param {SVGSVGElement} picture
 * @param {MouseEvent} pointer
 */
export function indexAt(picture, { clientX, clientY }) {
  const box = picture.getBoundingClientRect();
  const columns = picture.viewBox.baseVal.width / CELL;
  const size = box.width / columns;
  return Math.floor((clientY - box.top) / size) * columns + Math.min(columns - 1, Math.floor((clientX - box.left) / size));
}
