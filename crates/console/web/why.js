// What `berth why` says, of one object or of the whole cluster.

import { load } from './api.js';
import { h } from './dom.js';
import { counted, fullName, number, spaced } from './format.js';
import { badge, link, whenLoaded } from './parts.js';
import { chosen, idOf } from './route.js';

/** @import { Page } from './route.js' */
/** @import { Answer, Finding, Problem, Verdict } from './types.js' */

const MOST_OF_A_CAUSE = 4;
const MOST_AT_ALL = 200;
const VERDICTS = /** @type {const} */ ({
  healthy: ['good', 'Healthy'], waiting: ['warn', 'Waiting'], broken: ['bad', 'Needs attention'],
  warning: ['quiet', 'Worth a look'], unknown: ['quiet', 'Cannot tell'],
});

/** @param {Verdict} verdict */
export const toneOf = (verdict) => VERDICTS[verdict][0];

/** @param {Page} page */
const survey = ({ edition }) => load('survey', { namespace: chosen('namespace') }, edition);

/** @param {Page} page */
export function problemsByObject(page) {
  /** @type {Map<string, Problem>} */
  const found = new Map();
  for (const problem of survey(page).value?.groups.flatMap((group) => group.problems).reverse() ?? []) {
    for (const object of [...problem.affected, ...problem.chain.map((step) => step.object)]) found.set(idOf(object), problem);
  }
  return found;
}

/** @param {Answer} answer */
export function explanation({ verdict, summary, findings, unknowns }) {
  const [tone, label] = VERDICTS[verdict];
  return h('section.answer', { 'data-verdict': verdict },
    h('p.verdict', {}, badge(tone, label), !findings.length && h('span', {}, summary)), findings.map(finding), caveats(unknowns));
}

/** @param {Finding} finding */
function finding({ cause, verdict, likely, chain, evidence, fixes }) {
  return h(`article.finding.${toneOf(verdict)}`, {},
    h('h3', {}, spaced(cause), likely && h('span.muted', {}, ' (likely)')),
    h('ol.chain', {}, chain.map(({ object, state }) => h('li', {}, `${object.kind} `, link(object, object.name), ` ${state}`))),
    evidence.length > 0 && [h('h4', {}, 'Evidence'), h('ul.evidence', {}, evidence.map((line) => h('li', {}, line)))],
    fixes.length > 0 && [h('h4', {}, 'What would fix it'), fixes.map(({ text, command }) => [h('p', {}, text), command && commandLine(command)])]);
}

/**
 * Wraps between words, and not at their hyphens.
 * @param {string} command
 */
const commandLine = (command) => h('pre.command', {}, command.split(/(\s+)/).map((part) => (part.trim() ? h('span', {}, part) : part)));

/** @param {string[]} unknowns */
export const caveats = (unknowns) => unknowns.length > 0 &&
  h('details.caveats', {}, h('summary', {}, `${counted(unknowns.length, 'thing')} that cannot be known`), h('ul', {}, unknowns.map((line) => h('li', {}, line))));

/** @param {Page} page */
export function surveyPanel(page) {
  const scope = chosen('namespace') ? `Namespace ${chosen('namespace')}` : 'The whole cluster';
  const body = whenLoaded(survey(page), 'Looking for trouble…', ({ groups, unknowns }) => [
    groups.length ? groups.map(({ cause, problems }) => group(cause, problems)) : h('p.verdict', {}, badge('good', 'Healthy'), 'Nothing is stuck or failing.'),
    caveats([...new Set([...unknowns, ...page.cluster.gaps])]),
  ]);
  return [h('header', {}, h('div', {}, h('div.kind', {}, scope), h('h2', { tabindex: -1 }, 'What is wrong, and why'))), h('div.survey', {}, body)];
}

/** @param {string} cause @param {Problem[]} problems */
function group(cause, problems) {
  const verdict = problems.some((problem) => problem.verdict === 'broken') ? 'broken' : problems[0].verdict;
  const rest = problems.slice(MOST_OF_A_CAUSE, MOST_AT_ALL);
  const unlisted = problems.length - MOST_AT_ALL;
  return h(`article.finding.${toneOf(verdict)}`, { 'data-key': cause },
    h('h3', {}, spaced(cause), problems.length > 1 && h('span.muted', {}, ` · ${number(problems.length)}`)),
    problems.slice(0, MOST_OF_A_CAUSE).map(brief),
    rest.length > 0 && h('details', {}, h('summary', {}, `${number(problems.length - MOST_OF_A_CAUSE)} more`), rest.map(brief),
      unlisted > 0 && h('p.muted', {}, `Choose a namespace, or run berth why, for the other ${number(unlisted)}.`)));
}

/**
 * The two ends of the chain: what shows, and its root.
 * @param {Problem} problem
 */
function brief({ chain, reason, affected }) {
  const [first] = chain;
  return h('div.problem', { 'data-key': idOf(first.object) },
    h('p', {}, `${first.object.kind} `, link(first.object), ` ${first.state}`),
    !reason.endsWith(first.state) && !first.state.endsWith(reason) && h('p.muted', {}, `Because ${reason}`),
    affected.length > chain.length && h('p.muted', { title: affected.slice(0, 20).map(fullName).join('\n') }, `Affects ${counted(affected.length, 'object')}`));
}
