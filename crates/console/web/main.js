// Signs in, follows the cluster, and draws the page whenever it or the reader's choices change.

import { Refused, arrivals, forgetUnused, get, messageOf, pause, signIn } from './api.js';
import { h, update } from './dom.js';
import { eventsView } from './events.js';
import { forecastView } from './forecast.js';
import { byName } from './format.js';
import { alarm, brand, footer, header } from './header.js';
import { listen } from './input.js';
import { mapView } from './map.js';
import { panel } from './panel.js';
import { rolloutsView } from './rollouts.js';
import { choose, chosen } from './route.js';
import { workloadsView } from './workloads.js';

/** @import { Child } from './dom.js' */
/** @import { Page } from './route.js' */

/** Waits turn into faults as time passes, so even a still cluster is read again. */
const STALE_MILLIS = 20_000;
const SHORTEST_REST_MILLIS = 400;
const RETRY_MILLIS = 1000;

/** @type {Map<string, (page: Page) => Child>} */
const VIEWS = new Map(Object.entries({ workloads: workloadsView, rollouts: rolloutsView, events: eventsView, forecast: forecastView }));

/** @type {{page?: Page, trouble: string | null, heard: number, refused: boolean, version?: number, readAt: number}} */
const state = { trouble: null, heard: Date.now(), refused: false, readAt: 0 };

function content() {
  const { page, trouble, heard, refused } = state;
  if (refused) {
    return h('main.notice', { 'data-key': 'refused' }, brand(), h('h1', {}, 'This browser needs a new link'),
      h('p', {}, 'Each link works once. For another, press Enter in the terminal where ', h('code', {}, 'berth console'), ' runs.'));
  }
  if (!page) return h('main.notice', {}, brand(), h('p', {}, trouble ?? 'Reading the cluster…'));
  const view = VIEWS.get(chosen('view')) ?? mapView;
  return [
    header(page, trouble), alarm(trouble, heard),
    h(trouble ? 'div.body.stale' : 'div.body', {}, h('main', { tabindex: -1, 'data-key': chosen('view') }, view(page)), panel(page)),
    footer(page),
  ];
}

function draw() {
  update(document.getElementById('page') ?? document.body, h('div', {}, content()));
  forgetUnused();
}

/** Answers that arrive together are drawn once. */
let frame = 0;
function drawSoon() {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(draw);
}

/** Waits for a change, or a few seconds. Returns how long the work on it took. */
async function advance() {
  const pulse = await get('pulse', state.version === undefined ? {} : { version: String(state.version) });
  const started = performance.now();
  if (!state.page || pulse.version !== state.version || (pulse.live && !pulse.trouble && started - state.readAt > STALE_MILLIS)) {
    const cluster = await get('cluster');
    cluster.nodes.sort((one, other) => byName(one.name, other.name));
    state.page = { beat: 0, ...state.page, cluster, source: pulse.source, live: pulse.live, edition: (state.page?.edition ?? 0) + 1 };
    Object.assign(state, { version: pulse.version, readAt: performance.now() });
  }
  Object.assign(state, { trouble: pulse.trouble, refused: false }, !pulse.trouble && { heard: Date.now() });
  if (pulse.live) state.page.beat += 1;
  draw();
  return performance.now() - started;
}

async function follow() {
  for (;;) {
    if (document.hidden && state.page) await new Promise((resolve) => document.addEventListener('visibilitychange', resolve, { once: true }));
    try {
      await pause(Math.max(SHORTEST_REST_MILLIS, 2 * (await advance())));
    } catch (error) {
      Object.assign(state, { refused: error instanceof Refused, trouble: messageOf(error), version: undefined });
      draw();
      await pause(RETRY_MILLIS);
    }
  }
}

/** Takes the link out of the address, and so out of the history, before it is used. */
async function useLink() {
  const link = chosen('link');
  if (!link) return;
  choose({ link: '' });
  // If the server is gone, the next request says so.
  await signIn(link).catch(() => {});
}

/** @type {{id: string, opener: Element | null}} */
const opened = { id: chosen('object'), opener: null };

/** Focus goes to the panel when it opens, and back to what opened it when it closes. */
function onNavigation() {
  const [id, focused] = [chosen('object'), document.activeElement];
  if (id && focused?.closest('main')) opened.opener = focused;
  draw();
  const target = id ? document.querySelector('aside h2') : opened.opener;
  if (id !== opened.id && target instanceof HTMLElement) target.focus({ preventScroll: true });
  opened.id = id;
  useLink();
}

listen(() => state.page?.cluster);
arrivals.addEventListener('change', drawSoon);
addEventListener('hashchange', onNavigation);
draw();
await useLink();
follow();
