// Each workload's readiness, and its spread over the zones.

import { h } from './dom.js';
import { byName, counted, fullName, number, spaced } from './format.js';
import { badge, empty, firstRows, heading, link, spreadBars, spreadLabels, table } from './parts.js';
import { idOf, objectFilter } from './route.js';
import { problemsByObject, toneOf } from './why.js';

/** @import { Page } from './route.js' */
/** @import { Workload } from './types.js' */

/** @param {Page} page */
export function workloadsView(page) {
  const { cluster } = page;
  const [passes, problems] = [objectFilter(), problemsByObject(page)];
  const zones = [...new Set(cluster.nodes.map((node) => node.zone))].sort(byName);
  /** @param {Workload} workload */
  const urgency = ({ object, ready, wanted }) => Number(problems.has(idOf(object))) + Number(ready < wanted);
  const found = cluster.workloads.filter(({ object }) => passes(object));
  found.sort((one, other) => urgency(other) - urgency(one) || byName(fullName(one.object), fullName(other.object)));
  const [shown, more] = firstRows(found);

  /** @param {Workload} workload */
  const row = ({ object, wanted, ready, unplaced, spread }) => {
    const problem = problems.get(idOf(object));
    return h('tr', { 'data-key': idOf(object) },
      h('td', {}, link(object), h('div.kind', {}, object.kind)),
      h(ready < wanted ? 'td.figure.short' : 'td.figure', {}, `${number(ready)} of ${number(wanted)}`),
      h('td', {}, spreadBars(spread, zones)),
      h('td', {}, problem ? badge(toneOf(problem.verdict), spaced(problem.cause)) : unplaced > 0 && badge('warn', `${number(unplaced)} without a node`)));
  };
  const short = found.filter(({ ready, wanted }) => ready < wanted).length;
  return [
    heading('Workloads', `${counted(found.length, 'workload')}${short ? ` · ${number(short)} short of ready pods` : ''}`),
    found.length ? table(['Workload', 'Ready', spreadLabels(zones), 'Trouble'], shown.map(row)) : empty('No workloads to show.'),
    more,
  ];
}
