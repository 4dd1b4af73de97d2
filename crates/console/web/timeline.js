// A forecast on a time axis: one lane for each pod, from its eviction until its replacement is ready.

import { h } from './dom.js';
import { duration } from './format.js';
import { firstRows, percent } from './parts.js';

/** @import { Child } from './dom.js' */
/** @import { Forecast, Move } from './types.js' */

const PHASES = { held: 'Not yet evicted', stopping: 'Stopping', pending: 'Waiting for a node', starting: 'Starting', serving: 'Ready', blocked: 'Blocked' };
const TICKS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600];
/** @type {Record<string, string>} */
const FATES = { pending: 'stays Pending', notReplaced: 'not replaced', unknown: 'unknown' };

/** @typedef {[phase: keyof typeof PHASES, from: number | undefined, until: number | undefined]} Span */

/** @param {Forecast} forecast */
export function timeline({ events, moves, blockers }) {
  const last = events.reduce((last, event) => Math.max(last, event.seconds), 1);
  const tick = TICKS.find((tick) => last / tick <= 6) ?? Math.ceil(last / 6 / 3600) * 3600;
  const ticks = Math.floor(last / tick) + 1;
  const end = ticks * tick;
  const stories = Map.groupBy(events, (event) => event.object);
  /** @type {Set<string>} */
  const used = new Set();

  /** @param {string | null} pod @param {string[]} kinds */
  const at = (pod, ...kinds) => stories.get(pod ?? '')?.find((event) => kinds.includes(event.kind))?.seconds;

  /** @param {Span} span one that never ends runs off the axis */
  const bar = ([phase, from, until]) => {
    if (from === undefined || (until === from && phase !== 'stopping')) return null;
    used.add(phase);
    const title = `${PHASES[phase]} from ${duration(from)}${until === undefined ? '' : ` to ${duration(until)}`}`;
    return h(`i.${phase}`, { title, style: `left: ${percent(from, end)}; width: ${percent((until ?? end) - from, end)}` });
  };

  /** @param {string} name @param {Span[]} spans @param {Child} outcome */
  const lane = (name, spans, outcome) =>
    h('li.lane', {}, h('span.name', { title: name }, name), h('span.track', {}, spans.map(bar)), h('span.outcome', {}, outcome));

  /** @param {Move} move */
  const moved = ({ pod, replacement, to, alternatives, fate }) => {
    const [left, placed, ready] = [at(pod, 'evicted', 'preempted', 'deleted'), at(replacement, 'scheduled'), at(replacement, 'ready')];
    const where = h('span', { title: alternatives.length > 0 && `Or ${alternatives.join(', ')}` }, `→ ${to}`, fate === 'unready' && ', unready');
    return lane(pod ?? replacement ?? '', [
      ['held', left === undefined ? undefined : 0, left], ['stopping', left, at(pod, 'gone')],
      ['pending', at(replacement, 'created'), placed], ['starting', placed, ready], ['serving', ready, undefined],
    ], to ? where : h('span.short', {}, FATES[fate] ?? fate));
  };

  const blocked = new Set(blockers.map((blocker) => blocker.object));
  const begun = new Set(moves.map((move) => move.pod));
  const [shown, more] = firstRows(moves);
  const lanes = [
    ...[...blocked].filter((pod) => !begun.has(pod)).map((pod) => lane(pod, [['blocked', 0, undefined]], h('span.short', {}, 'blocked'))),
    ...shown.map(moved),
  ];
  const axis = Array.from({ length: ticks }, (_, index) => h('span', {}, duration(index * tick)));
  return lanes.length > 0 && h('section', { 'data-key': 'timeline' },
    h('h2', {}, 'Timeline ', h('span.muted', {}, 'at its worst')),
    h('div.card.timeline', { style: `--ticks: ${ticks}` },
      h('ol', {}, h('li.axis', { 'aria-hidden': 'true' }, h('span.name'), h('span.track', {}, axis)), lanes),
      h('ul.legend', {}, Object.entries(PHASES).map(([phase, label]) => used.has(phase) && h('li', {}, h(`i.${phase}`), label)))),
    more);
}
