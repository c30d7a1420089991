// The list of scans: its filters, its order, and moving through it. Text reaches the page through textContent only.

const ROW_PX = 52;
const STATUSES = { review: "Review", no_spine: "No spine", failed: "Failed", pending: "Pending", rejected: "Rejected", skipped: "Skipped", ok: "OK" };
const VERDICTS = { disagrees: "Disagrees", unsure: "Unsure", agrees: "Agrees" };
const count = (items) => items.length.toLocaleString("en");

const hasDecision = (scan) => ["accept", "reject"].includes(decisionOf(scan)?.kind);
const isDecided = (scan) => hasDecision(scan) || scan.reviewed || (scan.corrected && scan.status === "ok");
const isUnsaved = (scan) => draftOf(scan) || decisionOf(scan)?.downloaded === false || outdated.has(scan);
const isDoubtful = (scan) => ["review", "no_spine"].includes(scan.status) || scan.verdict === "disagrees";
const hasFractureLeft = (scan) => unconfirmedIn(scan).length > 0;
const isLeft = (scan) => draftOf(scan) || outdated.has(scan) || (isDoubtful(scan) && !isDecided(scan)) || hasFractureLeft(scan);
const FILTERS = [
  ["All", () => true],
  ...Object.entries(VERDICTS).map(([verdict, label]) => [label, (scan) => scan.verdict === verdict]),
  ...Object.entries(STATUSES).map(([status, label]) => [label, (scan) => scan.status === status]),
  ...GRADES.slice(1).map((grade) => [`Grade ${grade}`, (scan) => worstGrade(scan) === grade]),
  ["Unconfirmed fracture", hasFractureLeft],
  ["Decided", isDecided],
  ["Not saved", isUnsaved],
];
const urgency = (scan) => 2 * Object.keys(STATUSES).indexOf(scan.status) + Boolean(scan.corrected);
const least = (scan) => scan.least_probability ?? (scan.levels.length ? 0 : 2);
const badness = (scan, n) => scan.badness?.[n] ?? 0;
const ORDERS = {
  doubt: (a, b) => badness(a, 0) - badness(b, 0) || badness(a, 1) - badness(b, 1) || urgency(a) - urgency(b) || hasFractureLeft(b) - hasFractureLeft(a) || least(a) - least(b),
  name: () => 0,
  probability: (a, b) => least(a) - least(b),
  grade: (a, b) => worstGrade(b) - worstGrade(a),
  count: (a, b) => a.levels.length - b.levels.length,
};

let filter = FILTERS[0];
let shown = [];

function element(kind, className, ...children) {
  const made = Object.assign(document.createElement(kind), { className });
  made.append(...children);
  return made;
}

const statusBadge = (scan) => element("span", `badge ${scan.status}`, STATUSES[scan.status]);
const verdictBadge = (scan) => scan.verdict in VERDICTS && element("span", `badge ${scan.verdict}`, VERDICTS[scan.verdict]);

function markOf(scan) {
  const decision = decisionOf(scan);
  if (outdated.has(scan)) return "Outdated";
  if (draftOf(scan)) return "Draft";
  if (decision?.kind === "accept") return sameState(decision, scan) ? "Accepted" : "Changed";
  if (decision) return decision.kind === "reject" ? "Rejected" : "Taken back";
  return scan.reviewed ? "Reviewed" : scan.corrected ? "Corrected" : "";
}

function toneOf(scan) {
  if (draftOf(scan)) return "draft";
  if (decisionOf(scan)?.kind === "accept") return "decided";
  if (decisionOf(scan)?.kind === "reject" || scan.status === "rejected") return "rejected";
}

/** A level, a modality or a status matches only as a whole word, and as the scan stands now. Other words match anywhere. */
function matcherOf(word) {
  const level = word.toUpperCase();
  const isInName = (scan) => scan.scan.toUpperCase().split(/[^A-Z0-9]/).includes(level);
  if (LEVELS.includes(level)) return (scan) => stateOf(scan).levels.includes(level) || isInName(scan);
  if (["CT", "MR"].includes(level)) return (scan) => scan.modality === level;
  if (["ok", "review"].includes(word) || word in VERDICTS) return (scan) => [scan.status, scan.verdict].includes(word);
  return (scan) => `${scan.words} ${markOf(scan)} ${decisionOf(scan)?.reason ?? ""}`.toLowerCase().includes(word);
}

function refilter(keep) {
  const matchers = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean).map(matcherOf);
  shown = scans.filter((scan) => filter[1](scan) && matchers.every((matches) => matches(scan)));
  shown.sort(ORDERS[byId("sort").value]);
  byId("rows").style.height = `${shown.length * ROW_PX}px`;
  select(shown.indexOf(keep));
}

function select(index) {
  index = Math.max(0, Math.min(index, shown.length - 1));
  if (shown[index] !== view.scan) {
    Object.assign(view, { scan: shown[index], body: undefined, tool: undefined });
    box = undefined;
    byId("about").scrollTop = 0;
  }
  const list = byId("list");
  list.scrollTop = Math.min(index * ROW_PX, Math.max(list.scrollTop, (index + 1) * ROW_PX - list.clientHeight));
  if (shown[index + 1]?.picture) imageOf(shown[index + 1]);
  if (view.scan) withStorage(() => sessionStorage.setItem(location.pathname, view.scan.scan));
  say("");
}

/** Whatever the filters say. */
function show(scan) {
  if (shown.includes(scan)) return select(shown.indexOf(scan));
  [filter, byId("search").value] = [FILTERS[0], ""];
  refilter(scan);
}

const move = (by) => select(shown.indexOf(view.scan) + by);

/** After a decision. It does not run on from the doubtful scans into the others. */
function goOn() {
  const next = shown[shown.indexOf(view.scan) + 1];
  const hadWork = isDoubtful(view.scan) || view.scan.bodies.some(isUnconfirmed);
  if (hadWork && !(next && isLeft(next))) nextLeft();
  else if (next) move(+1);
}

function nextLeft() {
  const after = shown.indexOf(view.scan) + 1;
  const next = [...shown.slice(after), ...shown].find(isLeft);
  if (next && next !== view.scan) return select(shown.indexOf(next));
  if (next) return say("This is the last doubtful scan in the list.");
  const end = notDownloaded().length ? " Download your decisions." : "";
  say(scans.some(isLeft) ? "The filter hides the doubtful scans that are left." : `No doubtful scan is left.${end}`);
}

function renderFilters() {
  FILTERS.forEach((each, n) => {
    const [button, matching] = [byId("filters").children[n], scans.filter(each[1])];
    button.replaceChildren(each[0], element("b", "", count(matching)));
    button.hidden = !matching.length && each !== filter;
    button.ariaPressed = each === filter;
  });
}

/** Only the rows in view exist, so a cohort of any size scrolls alike. */
function renderRows() {
  const list = byId("list");
  const first = Math.max(0, Math.floor(list.scrollTop / ROW_PX) - 5);
  const rows = shown.slice(first, first + Math.ceil(list.clientHeight / ROW_PX) + 10).map((scan, n) => {
    const [mark, { levels }] = [markOf(scan), stateOf(scan)];
    const confidence = !mark && scan.least_probability != null ? ` · ${percent(scan.least_probability)}` : "";
    const possible = hasFractureLeft(scan) ? " · fracture?" : "";
    const fracture = worstGrade(scan) ? ` · grade ${worstGrade(scan)}${hasFractureLeft(scan) ? "?" : ""}` : possible;
    const summary = levels.length ? span(levels) + fracture + confidence : (scan.error ?? scan.reasons[0] ?? "");
    const row = element("div", "row", element("span", "name", element("bdi", "", scan.scan)));
    row.append(verdictBadge(scan) || statusBadge(scan), element("span", "summary", summary));
    row.append(element("span", `mark ${isUnsaved(scan) ? "unsaved" : ""}`, mark));
    Object.assign(row, { role: "option", ariaSelected: scan === view.scan, title: scan.scan });
    row.style.cssText = `top: ${(first + n) * ROW_PX}px; height: ${ROW_PX}px`;
    row.onclick = () => select(first + n);
    return row;
  });
  byId("rows").replaceChildren(...rows);
}
