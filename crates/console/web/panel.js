// The side panel: why the selected object is as it is, with its facts, pods, log and events.

import { load } from './api.js';
import { h } from './dom.js';
import { mark } from './dots.js';
import { reason, when } from './events.js';
import { age, number } from './format.js';
import { checkbox, link, menu, whenLoaded } from './parts.js';
import { chosen, opening, selection, showing } from './route.js';
import { explanation, surveyPanel } from './why.js';

/** @import { Page } from './route.js' */
/** @import { Detail, Ref } from './types.js' */

/** @type {Record<string, [plan: string, label: string] | undefined>} */
const FORECASTS = { Node: ['drain', 'Forecast a drain'], MachineConfigPool: ['rollout', 'Forecast a roll-out'] };

/** @param {Page} page */
export function panel(page) {
  const selected = selection();
  if (!selected) return h('aside', { 'aria-label': 'Why', 'data-key': '' }, surveyPanel(page));
  const [detail, answer] = [load('object', selected, page.edition), load('why', selected, page.edition)];
  const kind = [detail.value?.object.kind ?? selected.resource, selected.namespace].filter(Boolean).join(' in ');
  return h('aside.selected', { 'aria-label': 'Why', 'data-key': chosen('object') },
    h('header', {}, h('div', {}, h('div.kind', {}, kind), h('h2', { tabindex: -1 }, selected.name)),
      h('a.close', { href: opening(''), 'aria-label': 'Close', title: 'Close (Esc)' }, '×')),
    whenLoaded(detail, 'Reading…', (value) => [
      whenLoaded(answer, 'Asking why…', explanation), forecastButton(value.object), facts(value, page), pods(value), log(value, page), events(value, page),
    ]));
}

/** @param {Ref} object */
function forecastButton({ kind, name }) {
  const forecast = FORECASTS[kind];
  // In a narrow window the panel would cover the forecast.
  const object = matchMedia('(max-width: 900px)').matches ? '' : chosen('object');
  return forecast && h('a.button', { id: 'forecast', href: showing('forecast', { plan: forecast[0], target: name, object }) }, forecast[1]);
}

/** @param {Detail} detail @param {Page} page */
const facts = ({ facts, created }, { cluster }) => h('dl', {},
  facts.map(([label, value]) => [h('dt', {}, label), h('dd', {}, typeof value === 'string' ? value : [label === 'Owner' && `${value.kind} `, link(value, value.name)])]),
  h('dt', {}, 'Created'), h('dd', {}, age(created, cluster.captured)));

/** @param {Detail} detail */
const pods = ({ object, pods, podCount }) => podCount > 0 && h('section.pods', {},
  h('h3', {}, 'Pods ', h('span.muted', {}, pods.length < podCount ? `${pods.length} of ${number(podCount)}` : podCount)),
  h('ul', {}, pods.map(([pod, state, word]) =>
    h('li', { 'data-key': `${pod.namespace}/${pod.name}` }, mark(state), link(pod, object.namespace ? pod.name : undefined), h('span.muted', {}, word)))));

/** @param {Detail} detail @param {Page} page */
function log({ object: { namespace, name }, containers }, { beat }) {
  if (!containers.length) return null;
  const container = containers.includes(chosen('container')) ? chosen('container') : containers[0];
  return h('section.log', {},
    h('div.controls', {}, h('h3', {}, 'Log'),
      containers.length > 1 && menu('container', container, containers.map((each) => [each, each]), { 'aria-label': 'Container' }),
      checkbox('previous', 'Previous run')),
    whenLoaded(load('logs', { namespace, name, container }, beat), 'Reading the log…', ({ current, previous }) => {
      const text = chosen('previous') ? previous : current;
      return text ? h('div.tail', { tabindex: 0, role: 'region', 'aria-label': 'Log' }, h('pre', {}, text)) : h('p.muted', {}, 'It is empty.');
    }));
}

/** @param {Detail} detail @param {Page} page */
const events = ({ events }, { cluster }) => events.length > 0 && h('section.happened', {},
  h('h3', {}, 'Events'),
  h('ul', {}, events.map((event) => h('li', { 'data-key': event.uid }, h('div', {}, reason(event), when(event, cluster.captured)), event.message))));
