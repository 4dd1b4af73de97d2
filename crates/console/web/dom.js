// Builds elements, and brings the page in line with them. Strings only ever become text nodes or attribute values.

/** @typedef {Node | string | number | false | null | undefined | Children} Child */
/** @typedef {Child[]} Children */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes */

const SVG_TAGS = new Set(['svg', 'path']);
// eslint-disable-next-line no-control-regex -- these are what it is there to find
const COLOUR_CODES = /\x1b\[[0-9;]*m|\r(?=\n)/g;
/** Controls, and the marks that would reorder the text around them. */
const UNPRINTABLE = /(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

/** @param {string} text */
export const printable = (text) => text.replace(COLOUR_CODES, '').replace(UNPRINTABLE, '\ufffd');

/**
 * @param {string} selector a tag and its classes, such as `p.note`
 * @param {Attributes} [attributes] `data-key` identifies an element among its siblings
 * @param {Children} children
 * @returns {Element}
 */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = SVG_TAGS.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  if (classes.length) element.setAttribute('class', classes.join(' '));
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) set(element, name, value === true ? '' : String(value));
  }
  append(element, children);
  return element;
}

/** @param {Element} parent @param {Child} child */
function append(parent, child) {
  if (Array.isArray(child)) child.forEach((each) => append(parent, each));
  else if (child instanceof Node) parent.append(child);
  else if (child || child === 0) parent.append(printable(String(child)));
}

/** @param {Element} element @param {string} name @param {string} value */
function set(element, name, value) {
  // The content security policy forbids style attributes, but not this.
  if (name === 'style' && element instanceof HTMLElement) element.style.cssText = value;
  else element.setAttribute(name, value);
}

/**
 * An element whose children are costly, and are built again only when `stamp` changes. The page may have one at a time.
 * @param {string} selector
 * @param {string} stamp
 * @param {() => Child} build
 */
export const stamped = (selector, stamp, build) =>
  h(selector, { 'data-stamp': stamp }, stampOf(document.querySelector('[data-stamp]')) !== stamp && build());

/** @param {Node | null} node */
const stampOf = (node) => (node instanceof Element ? node.getAttribute('data-stamp') : null);

/** @param {Node} node */
const keyOf = (node) => `${node.nodeName} ${node instanceof Element ? (node.getAttribute('data-key') ?? node.classList[0]) : ''}`;

/**
 * Gives `shown` the children of `fresh`. What is unchanged stays put, and so keeps its focus, selection and scrolling.
 * @param {Node} shown
 * @param {Node} fresh
 */
export function update(shown, fresh) {
  const spare = Map.groupBy(shown.childNodes, keyOf);
  const wanted = [...fresh.childNodes].map((child) => {
    const old = spare.get(keyOf(child))?.shift();
    if (old && !(stampOf(old) ? stampOf(old) === stampOf(child) : old.isEqualNode(child))) alter(old, child);
    return old ?? child;
  });
  spare.forEach((unused) => unused.forEach((child) => child.remove()));
  let next = shown.firstChild;
  for (const child of wanted) {
    if (child === next) next = child.nextSibling;
    else shown.insertBefore(child, next);
  }
}

/** @param {Node} shown @param {Node} fresh */
function alter(shown, fresh) {
  if (!(shown instanceof Element && fresh instanceof Element)) {
    shown.nodeValue = fresh.nodeValue;
    return;
  }
  // Whether a `details` is open is the reader's choice.
  for (const name of shown.getAttributeNames()) if (name !== 'open' && !fresh.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (shown.getAttribute(name) !== value) set(shown, name, value);
  update(shown, fresh);
  if (shown instanceof HTMLInputElement) {
    shown.checked = shown.defaultChecked;
    if (shown.type === 'search' && shown.value !== shown.defaultValue) shown.value = shown.defaultValue;
  } else if (shown instanceof HTMLSelectElement) {
    shown.value = shown.getAttribute('data-value') ?? '';
  }
}
