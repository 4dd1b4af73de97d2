// What `berth plan` expects of a drain, the loss of a zone or a pool's roll-out.

import { load } from './api.js';
import { h } from './dom.js';
import { byName, counted, duration } from './format.js';
import { badge, checkbox, firstRows, heading, spreadBars, spreadLabels, table, whenLoaded } from './parts.js';
import { address, chosen } from './route.js';
import { timeline } from './timeline.js';
import { caveats } from './why.js';

/** @import { Forecast } from './types.js' */

const VERDICTS = /** @type {const} */ ({ finishes: ['good', 'Finishes'], blocks: ['bad', 'Blocks'], depends: ['warn', 'Depends'] });
const DRAIN_FLAGS = ['force', 'delete-emptydir-data', 'surge'];
const MOST_NOTES = 8;

export function forecastView() {
  const [plan, target, run] = [chosen('plan'), chosen('target'), chosen('run')];
  const flags = plan === 'drain' ? DRAIN_FLAGS : [];
  const title = plan === 'drain' ? `If ${target} were drained` : plan === 'zone-loss' ? `If ${target} were lost` : `If ${target} were rolled out`;
  // It is costly, and is read for a while, so it does not follow the cluster.
  const loaded = load('plan', { plan, target, run, ...Object.fromEntries(flags.map((flag) => [flag, chosen(flag)])) }, 0);
  const again = h('a.button', { href: address({ run: String(Number(run) + 1) }) }, 'Forecast again');
  return [
    heading(title, 'A simulation. Nothing in the cluster changes.', [flags.map((flag) => checkbox(flag, `--${flag}`)), again]),
    whenLoaded(loaded, 'Simulating…', report),
  ];
}

/** @param {Forecast} forecast */
function report(forecast) {
  const { verdict, summary, blockers, stranded, lostData, staying, dependsOn, events } = forecast;
  const [tone, label] = VERDICTS[verdict];
  /** @param {{pod: string, message: string}} note */
  const about = ({ pod, message }) => `${pod}: ${message}`;
  const [steps, more] = firstRows(events);
  return [
    h(`div.finding.forecast.${verdict === 'finishes' && stranded.length ? 'warn' : tone}`, { 'data-verdict': verdict },
      h('p.verdict', {}, badge(tone, label), h('span', {}, summary)),
      notes('What blocks it', blockers.map(({ object, message, certain }) => `${object} ${message}${certain ? '' : ' (in some orders)'}`)),
      notes('Left Pending', stranded.map(about)), notes('Data that would be lost', lostData.map(about)), notes('It depends on', dependsOn)),
    timeline(forecast),
    availability(forecast),
    folded(counted(events.length, 'step'), steps.map(({ seconds, text }) => `${duration(seconds)}  ${text}`)), more,
    folded(`${counted(staying.length, 'pod')} left in place`, staying.map(about)),
    caveats(forecast.unknowns),
  ];
}

/** @param {string} title @param {string[]} lines */
const notes = (title, lines) => lines.length > 0 && [
  h('h4', {}, title), h('ul.evidence', {}, lines.slice(0, MOST_NOTES).map((line) => h('li', {}, line))),
  folded(`${lines.length - MOST_NOTES} more`, lines.slice(MOST_NOTES)),
];

/** @param {string} title @param {string[]} lines */
const folded = (title, lines) => lines.length > 0 && h('details', {}, h('summary', {}, title), h('ul', {}, lines.map((line) => h('li', {}, line))));

/** @param {Forecast} forecast */
function availability({ workloads }) {
  const zones = [...new Set(workloads.flatMap(({ spread, spreadBefore }) => Object.keys({ ...spread, ...spreadBefore })))].sort(byName);
  const [shown, more] = firstRows(workloads);
  const rows = shown.map(({ name, wanted, before, lowest, after, spread }) => h('tr', {},
    h('td', {}, name), h('td.figure', {}, `${before} of ${wanted}`),
    h(lowest === 0 && before > 0 ? 'td.figure.short' : 'td.figure', {}, lowest), h(after < before ? 'td.figure.short' : 'td.figure', {}, after),
    h('td', {}, spreadBars(spread, zones))));
  return rows.length > 0 && h('section', { 'data-key': 'availability' },
    h('h2', {}, 'Ready pods, and the spread afterwards'), table(['Workload', 'Before', 'Lowest', 'After', spreadLabels(zones)], rows), more);
}
