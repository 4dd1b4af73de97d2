// The cluster's events, newest first.

import { load } from './api.js';
import { h } from './dom.js';
import { age, counted, moment, number } from './format.js';
import { badge, checkbox, empty, heading, link, table, whenLoaded } from './parts.js';
import { chosen, searched } from './route.js';

/** @import { Page } from './route.js' */
/** @import { ClusterEvent } from './types.js' */

/** @param {ClusterEvent} event */
export const reason = (event) => badge(event.warning ? 'warn' : 'quiet', event.reason || 'Event');

/** @param {ClusterEvent} event @param {number} now */
export const when = ({ time, count }, now) => h('span.muted', { title: moment(time) }, age(time, now), count > 1 && ` · ${number(count)}×`);

/** @param {Page} page */
export function eventsView({ cluster, edition }) {
  const loaded = load('events', { namespace: chosen('namespace'), warnings: chosen('warnings'), text: searched() }, edition);
  const { total = 0, events = [] } = loaded.value ?? {};
  /** @param {ClusterEvent} event */
  const row = (event) => h('tr', { 'data-key': event.uid },
    h('td.figure', {}, when(event, cluster.captured)),
    h('td', {}, link(event.object), h('div.kind', {}, event.object.kind)),
    h('td.message', {}, reason(event), ' ', event.message));
  const summary = `${events.length < total ? `The newest ${events.length} of ` : ''}${counted(total, 'event')}`;
  return [
    heading('Events', summary, checkbox('warnings', 'Only warnings')),
    whenLoaded(loaded, 'Reading events…', () => (total ? table(['When', 'Object', 'What happened'], events.map(row)) : empty('No events to show.'))),
  ];
}
