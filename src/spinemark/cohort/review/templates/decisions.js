// What the reviewer has done. A change is a draft until it is confirmed, and only then a decision.
//
// An entry is {version, draft, decision, sent}. A draft is {bodies, levels}. A decision adds its kind, a reason for
// a rejection, a stamp, and whether it was downloaded. `sent` says that some decision on this version is in a file.
// The kind `undo` withdraws such a decision, and `revert` takes back the one that led to this version.

const entries = new Map();
const outdated = new Map(); // Entries for results that something else has changed since.
const COHORT_KEY = `spinemark ${cohort.identity} `;
// Each entry is stored by itself, so that two tabs do not overwrite each other's, and for this copy of the folder.
const keyOf = (scan) => `${COHORT_KEY}${location.pathname}\n${scan.result}`;
let isKept = true;

function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    isKept = false;
  }
}

const maker = withStorage((storage) => storage.getItem("spinemark maker")) ?? Math.random().toString(36).slice(2, 10);
withStorage((storage) => storage.setItem("spinemark maker", maker));
let latest = 0;

/** It sorts by time, so that of two files applied in any order the later decision stands. */
function newStamp() {
  latest = Math.max(Date.now(), latest + 1);
  return `d${latest.toString(36).padStart(9, "0")}-${maker}`;
}

const sameNumbering = (one, other) => same(one.levels, other.levels) && sameBodies(one, other);
const sameState = (one, other) => sameNumbering(one, other) && same(...[one, other].map((state) => state.bodies.map((body) => body.reading)));
const sameBodies = (one, other) => same(...[one, other].map((state) => state.bodies.map((body) => body.center)));
const decisionOf = (scan) => entries.get(scan)?.decision;
const draftOf = (scan) => entries.get(scan)?.draft;
const settledOf = (scan) => (decisionOf(scan)?.kind === "accept" ? decisionOf(scan) : scan);
/** The bodies and names that the page shows. */
const stateOf = (scan) => draftOf(scan) ?? settledOf(scan);

function loadEntries() {
  withStorage((storage) => {
    entries.clear();
    outdated.clear();
    for (const scan of scans) {
      const entry = JSON.parse(storage.getItem(keyOf(scan)));
      if (entry) restore(scan, entry);
    }
  });
}

function restore(scan, entry) {
  const [base, stamp] = scan.follows ?? [];
  const isCurrent = entry.version === scan.version || (entry.version === base && stamp.endsWith(`-${maker}`));
  const { kind } = entry.decision ?? {};
  const holds = kind === "reject" ? scan.status === "rejected" : kind === "accept" && isAccepted(scan, entry.decision);
  if (scan.applied?.includes(entry.decision?.stamp) || (holds && !isCurrent)) {
    entry = { ...entry, decision: undefined };
    if (!entry.draft) return store(scan, undefined);
  }
  (isCurrent ? entries : outdated).set(scan, entry);
}

const isAccepted = (scan, state) => scan.reviewed && scan.status !== "rejected" && sameState(scan, state);

function store(scan, entry) {
  outdated.delete(scan);
  if (entry?.draft || entry?.decision) {
    entries.set(scan, entry);
    withStorage((storage) => storage.setItem(keyOf(scan), JSON.stringify(entry)));
  } else {
    entries.delete(scan);
    withStorage((storage) => storage.removeItem(keyOf(scan)));
  }
}

/** A decision that may be in a file cannot simply go: one that takes it back has to follow. */
function setEntry(scan, draft, decision) {
  const old = entries.get(scan) ?? { version: scan.version };
  if (decision !== old.decision) {
    decision ??= old.sent ? { kind: "undo" } : undefined;
    decision &&= { ...decision, stamp: newStamp(), downloaded: false };
  }
  store(scan, { ...old, draft, decision });
}

/** What this browser holds for other copies of the cohort, or from a page of release 0.1, and is not applied here. */
function entriesOfCopies() {
  const byResult = new Map(scans.map((scan) => [scan.result, scan]));
  const keys = withStorage((storage) => Object.keys(storage).filter((key) => key.startsWith(COHORT_KEY))) ?? [];
  return keys.flatMap((key) => {
    const scan = byResult.get(key.slice(COHORT_KEY.length).split("\n").at(-1));
    const stored = scan && key !== keyOf(scan) && !entries.has(scan) && JSON.parse(localStorage.getItem(key));
    if (!stored || stored.version !== scan.version || scan.applied.includes(stored.decision?.stamp)) return [];
    const decision = stored.levels ? { kind: "accept", levels: stored.levels, bodies: scan.bodies } : stored.decision;
    return [[scan, stored.draft, decision]];
  });
}
