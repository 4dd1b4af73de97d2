// What the reader has chosen lives in the address, so that Back and reloading work.

/** @import { Cluster, Ref } from './types.js' */

/**
 * @typedef {object} Page what every view is drawn from
 * @property {Cluster} cluster
 * @property {string} source the server's address, if there is one
 * @property {boolean} live
 * @property {number} edition grows with each reading of the cluster
 * @property {number} beat grows every few seconds while it is live
 */

const choices = () => new URLSearchParams(location.hash.slice(1));

/** @param {string} name */
export const chosen = (name) => choices().get(name) ?? '';

/**
 * The address with those changes. An empty value removes a choice.
 * @param {Record<string, string>} changes
 */
export function address(changes) {
  const all = Object.entries({ ...Object.fromEntries(choices()), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(all)}`.replaceAll('%2F', '/');
}

/**
 * Changes the address without adding to the history.
 * @param {Record<string, string>} changes
 */
export function choose(changes) {
  history.replaceState(null, '', address(changes));
  dispatchEvent(new HashChangeEvent('hashchange'));
}

/** @param {Omit<Ref, 'kind'>} object */
export const idOf = ({ resource, namespace, name }) => `${resource}/${namespace}/${name}`;

/** @param {string} id */
export const opening = (id) => address({ object: id, container: '', previous: '' });

/** @param {string} view @param {Record<string, string>} [more] */
export const showing = (view, more) => address({ view, all: '', plan: '', target: '', ...more });

export function selection() {
  const [resource, namespace, ...name] = chosen('object').split('/');
  return name.length ? { resource, namespace, name: name.join('/') } : null;
}

export const searched = () => chosen('q').trim().toLowerCase();

/** A test of whether an object passes the search and the namespace. */
export function objectFilter() {
  const [text, wanted] = [searched(), chosen('namespace')];
  /** @param {Ref} object */
  return ({ kind, namespace, name }) =>
    (!wanted || !namespace || namespace === wanted) && `${kind} ${namespace}/${name}`.toLowerCase().includes(text);
}
