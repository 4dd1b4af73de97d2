// The JSON that the server sends. Only the type checker reads this file. Times are milliseconds since 1970.

/** @typedef {{kind: string, resource: string, namespace: string, name: string}} Ref */
/** @typedef {'failing' | 'waiting' | 'leaving' | 'ready' | 'done'} PodState */
/** @typedef {[namespace: string, name: string, state: PodState, workload: number | null]} Pod */

/**
 * @typedef {object} Tile
 * @property {string} name
 * @property {string} zone
 * @property {'ready' | 'cordoned' | 'down' | 'unknown'} state
 * @property {number | null} cpu the percentage that is requested
 * @property {number | null} memory
 * @property {Pod[]} pods
 */

/** @typedef {Record<string, number>} Spread pods by zone */
/** @typedef {{object: Ref, wanted: number, ready: number, unplaced: number, spread: Spread}} Workload */

/**
 * @typedef {object} Rollout
 * @property {Ref} object
 * @property {'failing' | 'stuck' | 'moving' | 'paused' | 'done'} state
 * @property {number} total
 * @property {number} done
 * @property {number} begun
 * @property {string} summary
 * @property {string} message
 */

/**
 * @typedef {object} Cluster
 * @property {number} captured
 * @property {string} origin
 * @property {string[]} gaps
 * @property {boolean} knowsNodes
 * @property {string[]} namespaces
 * @property {Tile[]} nodes
 * @property {Pod[]} unplaced
 * @property {Workload[]} workloads
 * @property {Rollout[]} rollouts
 */

/** @typedef {{version: number, source: string, live: boolean, trouble: string | null}} Pulse */
/** @typedef {{uid: string, time: number, count: number, warning: boolean, reason: string, message: string, object: Ref}} ClusterEvent */

/**
 * @typedef {object} Detail
 * @property {Ref} object
 * @property {number} created
 * @property {[string, string | Ref][]} facts
 * @property {number} podCount
 * @property {[Ref, PodState, string][]} pods
 * @property {string[]} containers
 * @property {ClusterEvent[]} events
 */

/** @typedef {'healthy' | 'warning' | 'waiting' | 'broken' | 'unknown'} Verdict */

/**
 * @typedef {object} Finding
 * @property {string} cause
 * @property {Verdict} verdict
 * @property {boolean} likely
 * @property {string} reason
 * @property {{object: Ref, state: string}[]} chain
 * @property {string[]} evidence
 * @property {{text: string, command: string | null}[]} fixes
 */

/** @typedef {{verdict: Verdict, summary: string, findings: Finding[], unknowns: string[]}} Answer */
/** @typedef {Finding & {affected: Ref[]}} Problem */
/** @typedef {{groups: {cause: string, problems: Problem[]}[], unknowns: string[]}} Survey */

/** @typedef {{seconds: number, kind: string, object: string, text: string}} Step */
/** @typedef {{pod: string | null, replacement: string | null, to: string | null, alternatives: string[], fate: string}} Move */

/**
 * @typedef {object} Forecast
 * @property {'finishes' | 'blocks' | 'depends'} verdict
 * @property {string} summary
 * @property {{bestSeconds: number, worstSeconds: number} | null} duration
 * @property {Step[]} events
 * @property {Move[]} moves
 * @property {{name: string, wanted: number, before: number, lowest: number, after: number, spreadBefore: Spread, spread: Spread}[]} workloads
 * @property {{object: string, message: string, certain: boolean}[]} blockers
 * @property {{pod: string, message: string}[]} stranded
 * @property {{pod: string, message: string}[]} lostData
 * @property {{pod: string, message: string}[]} staying
 * @property {string[]} dependsOn
 * @property {string[]} unknowns
 */

/**
 * What each path under /api/ answers.
 * @typedef {object} Answers
 * @property {Pulse} pulse
 * @property {Cluster} cluster
 * @property {Survey} survey
 * @property {Answer} why
 * @property {Detail} object
 * @property {{total: number, events: ClusterEvent[]}} events
 * @property {{current: string, previous: string}} logs
 * @property {Forecast} plan
 */

export {};
