// Zones, their nodes, and the pods on each.

import { h, stamped } from './dom.js';
import { dots, mark } from './dots.js';
import { byName, counted, number, zoneName } from './format.js';
import { badge, checkbox, empty, heading, percent } from './parts.js';
import { chosen, idOf, opening, searched, showing } from './route.js';

/** @import { Page } from './route.js' */
/** @import { Cluster, Pod, PodState, Tile } from './types.js' */

/** Beyond this many nodes, tiles lose their names so that the whole cluster fits. */
const MOST_ROOMY_TILES = 90;
const ROOMY_COLUMNS = 10;
const MOST_UNPLACED = 8;
const NODE_STATES = { ready: '', cordoned: 'Cordoned', down: 'Not ready', unknown: 'Unknown' };
/** @type {PodState[]} */
const POD_STATES = ['ready', 'waiting', 'failing', 'leaving', 'done'];

/** The tile that Tab stops at. The arrow keys reach the others. */
export const cursor = { node: '' };

/** @param {Pod} pod */
export const podId = ([namespace, name]) => idOf({ resource: 'pods', namespace, name });

/** @param {Tile} node */
export const describe = ({ name, state, pods }) =>
  [name, NODE_STATES[state].toLowerCase(), counted(pods.length, 'pod'), ...troubles(pods)].filter(Boolean).join(', ');

/** @param {Pod[]} pods */
const troubles = (pods) => ['failing', 'waiting'].flatMap((state) => {
  const count = pods.filter((pod) => pod[2] === state).length;
  return count ? [`${count} ${state}`] : [];
});

/** @param {Tile} node */
const isTroubled = (node) => node.pods.some((pod) => pod[2] === 'failing');

/** @param {Page} page */
export const mapView = ({ cluster, edition }) => stamped('div.map', `${edition} ${location.hash}`, () => map(cluster));

/** @param {Cluster} cluster */
function map(cluster) {
  const text = searched();
  /** @param {Pod} pod */
  const isFound = (pod) => !text || `${pod[0]}/${pod[1]}`.includes(text);
  /** @param {Tile} node */
  const isNamed = (node) => node.name.includes(text) || node.zone.toLowerCase().includes(text);
  const nodes = cluster.nodes.filter((node) => isNamed(node) || node.pods.some(isFound));
  const zones = [...Map.groupBy(nodes, (node) => node.zone)].sort(([one], [other]) => byName(one, other));
  const isLarge = nodes.length > MOST_ROOMY_TILES;
  const grid = gridFor(nodes, isLarge && !chosen('names'));
  const isChosen = spotlight(cluster);
  const stop = nodes.some((node) => node.name === cursor.node) ? cursor.node : zones[0]?.[1][0].name;
  const selected = chosen('object');

  /** @param {Tile} node */
  const tile = (node) => {
    const id = idOf({ resource: 'nodes', namespace: '', name: node.name });
    const isHome = selected.startsWith('pods/') && node.pods.some((pod) => podId(pod) === selected);
    const attributes = {
      href: opening(id), 'data-key': node.name, 'aria-label': describe(node), tabindex: node.name === stop ? 0 : -1,
      'aria-current': (id === selected || isHome) && 'true',
    };
    const showsAll = isNamed(node);
    /** @param {Pod} pod */
    const isLit = (pod) => isChosen(pod) && (showsAll || isFound(pod));
    const picture = dots(node.pods, grid, isLit);
    const looks = [node.state, isTroubled(node) && 'troubled', node.pods.length > 0 && !node.pods.some(isLit) && 'unlit'];
    return h(`a.tile.${looks.filter(Boolean).join('.')}`, attributes, grid.tiny ? picture : [title(node), picture, meters(node)]);
  };

  const pods = [...cluster.nodes.flatMap((node) => node.pods), ...cluster.unplaced];
  const shown = nodes.length < cluster.nodes.length ? `${number(nodes.length)} of ` : '';
  const summary = `${shown}${counted(cluster.nodes.length, 'node')} · ${counted(pods.length, 'pod')}`;
  return [
    heading('Map', summary, [legend(pods), isLarge && checkbox('names', 'Names')]),
    unplaced(cluster, cluster.unplaced.filter(isFound)),
    h(grid.tiny ? 'div.zones.tiny' : 'div.zones', {}, zones.map(([zone, members]) =>
      h('section.zone', { 'data-key': zone }, zoneHeading(zone, members), h('div.tiles', {}, members.map(tile))))),
    grid.tiny && tileLegend(nodes),
    !nodes.length && empty(text ? 'No node or pod matches.' : cluster.knowsNodes ? 'This cluster has no nodes.' : 'Nodes could not be read.'),
  ];
}

/** @param {Tile[]} nodes @param {boolean} tiny */
function gridFor(nodes, tiny) {
  const most = nodes.reduce((most, node) => Math.max(most, node.pods.length), 0);
  const side = Math.max(4, Math.ceil(Math.sqrt(most)));
  return tiny ? { columns: side, rows: side, tiny } : { columns: ROOMY_COLUMNS, rows: 2, tiny };
}

/**
 * Picks out the selected pod, or the selected workload's pods. If none is on the map, the namespace's.
 * @param {Cluster} cluster
 * @returns {(pod: Pod) => boolean}
 */
function spotlight(cluster) {
  const [selected, namespace] = [chosen('object'), chosen('namespace')];
  const workload = cluster.workloads.findIndex(({ object }) => idOf(object) === selected);
  /** @type {(pod: Pod) => boolean} */
  const isSelected = workload >= 0 ? (pod) => pod[3] === workload : (pod) => podId(pod) === selected;
  if (selected && cluster.nodes.some((node) => node.pods.some(isSelected))) return isSelected;
  return (pod) => !namespace || pod[0] === namespace;
}

/** @param {string} zone @param {Tile[]} nodes */
function zoneHeading(zone, nodes) {
  const pods = nodes.reduce((sum, node) => sum + node.pods.length, 0);
  const loss = { href: showing('forecast', { plan: 'zone-loss', target: zone }), title: `Forecast the loss of ${zone}` };
  return h('header', {}, h('h2', {}, zoneName(zone)), h('span.muted', {}, `${counted(nodes.length, 'node')} · ${counted(pods, 'pod')}`),
    zone && h('a', loss, 'If lost…'));
}

/** @param {Tile} node */
const title = ({ name, state }) =>
  h('div.title', {}, h('b', {}, name), state !== 'ready' && badge(state === 'down' ? 'bad' : state === 'cordoned' ? 'warn' : 'quiet', NODE_STATES[state]));

/** @param {Tile} node */
const meters = ({ cpu, memory }) => h('div.meters', {}, [meter('CPU', cpu), meter('Mem', memory)]);

/** @param {string} label @param {number | null} requested */
const meter = (label, requested) =>
  requested !== null && [h('span', {}, label), h('span.bar', {}, h('i', { style: `width: ${percent(requested, 100)}` }))];

/** @param {Pod[]} pods */
function legend(pods) {
  const groups = Map.groupBy(pods, (pod) => pod[2]);
  return h('ul.legend', {}, POD_STATES.map((state) => groups.has(state) && h('li', {}, mark(state), `${number(groups.get(state)?.length ?? 0)} ${state}`)));
}

/** @param {Tile[]} nodes */
function tileLegend(nodes) {
  /** @param {string} look @param {string} label @param {(node: Tile) => boolean} test */
  const entry = (look, label, test) =>
    nodes.some(test) && h('li', {}, h(`i.swatch.${look}`), `${counted(nodes.filter(test).length, 'node')} ${label}`);
  return h('ul.legend', {}, entry('down', 'not ready', (node) => node.state === 'down'),
    entry('cordoned', 'cordoned', (node) => node.state === 'cordoned'), entry('troubled', 'with failing pods', isTroubled));
}

/** @param {Cluster} cluster @param {Pod[]} pods */
function unplaced(cluster, pods) {
  const namespace = chosen('namespace');
  const waiting = pods.filter((pod) => pod[2] === 'waiting' && (!namespace || pod[0] === namespace));
  const groups = [...Map.groupBy(waiting, (pod) => pod[3] ?? podId(pod)).values()];
  const chips = groups.slice(0, MOST_UNPLACED).map(([first, ...rest]) => {
    const name = first[3] === null ? first[1] : cluster.workloads[first[3]].object.name;
    return h('a.chip', { href: opening(podId(first)) }, mark('waiting'), `${first[0]}/${name}`, rest.length > 0 && h('span.muted', {}, `× ${number(rest.length + 1)}`));
  });
  const more = groups.length - chips.length;
  return groups.length > 0 && h('div.unplaced', {}, h('h2', {}, 'Waiting for a node'), chips, more > 0 && h('span.muted', {}, `and ${number(more)} more`));
}
