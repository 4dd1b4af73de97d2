// How far each release, pool, MachineSet and Deployment has come.

import { h } from './dom.js';
import { number } from './format.js';
import { badge, empty, firstRows, heading, link, percent } from './parts.js';
import { idOf, objectFilter } from './route.js';
import { problemsByObject } from './why.js';

/** @import { Page } from './route.js' */
/** @import { Rollout } from './types.js' */

/** In the order in which they are listed. */
const STATES = /** @type {const} */ ({
  failing: ['bad', 'Failing'], stuck: ['bad', 'Stuck'], moving: ['busy', 'Under way'], paused: ['warn', 'Paused'], done: ['good', 'Complete'],
});

/** @type {Record<string, string>} */
const TITLES = { ClusterVersion: 'Release', MachineConfigPool: 'Machine configuration', MachineSet: 'Machines', Deployment: 'Deployments' };

/** @param {Page} page */
export function rolloutsView(page) {
  const [passes, problems] = [objectFilter(), problemsByObject(page)];
  /**
   * A status admits failure only after a deadline, but the cause is known sooner.
   * @param {Rollout} rollout
   * @returns {Rollout}
   */
  const explained = (rollout) => {
    const problem = problems.get(idOf(rollout.object));
    return rollout.state === 'moving' && problem?.verdict === 'broken' ? { ...rollout, state: 'stuck', message: `Because ${problem.reason}` } : rollout;
  };
  const found = page.cluster.rollouts.filter(({ object }) => passes(object)).map(explained);
  const order = Object.keys(STATES);
  const sections = [...Map.groupBy(found, ({ object }) => object.kind)].map(([kind, members]) => {
    const [shown, more] = firstRows(members.sort((one, other) => order.indexOf(one.state) - order.indexOf(other.state)));
    return h('section', { 'data-key': kind }, h('h2', {}, TITLES[kind]), h('ul.card.rollouts', {}, shown.map(row)), more);
  });
  const unfinished = found.filter(({ state }) => state !== 'done').length;
  return [heading('Roll-outs', `${number(unfinished)} of ${number(found.length)} unfinished`), found.length ? sections : empty('No roll-outs to show.')];
}

/** @param {Rollout} rollout */
function row({ object, state, total, done, begun, summary, message }) {
  const [tone, label] = STATES[state];
  const meter = { role: 'progressbar', 'aria-label': object.name, 'aria-valuemax': total, 'aria-valuenow': Math.min(done, total) };
  return h(`li.${state}`, { 'data-key': idOf(object) },
    link(object),
    h('div', {},
      h('span.bar', meter, h('i.begun', { style: `width: ${percent(begun, total)}` }), h('i', { style: `width: ${percent(done, total)}` })),
      h('span.muted', {}, summary)),
    badge(tone, label),
    message && h('p', {}, message));
}
