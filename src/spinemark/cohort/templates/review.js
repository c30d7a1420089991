// The list, the details and the keys. Text reaches the page through textContent only.

const ROW_PX = 52;
const STATUSES = { review: "Review", no_spine: "No spine", failed: "Failed", pending: "Pending", rejected: "Rejected", skipped: "Skipped", ok: "OK" };
const byId = (id) => document.getElementById(id);
const count = (items) => items.length.toLocaleString("en");

const isDecided = (scan) => decisions.has(scan) || scan.reviewed || (scan.corrected && scan.status === "ok");
const FILTERS = [
  ["All", () => true],
  ...Object.entries(STATUSES).map(([status, label]) => [label, (scan) => scan.status === status]),
  ["Decided", isDecided],
];
const urgency = (scan) => 2 * Object.keys(STATUSES).indexOf(scan.status) + Boolean(scan.corrected);
const least = (scan) => scan.least_probability ?? (scan.levels.length ? 0 : 2);
const ORDERS = {
  doubt: (a, b) => urgency(a) - urgency(b) || least(a) - least(b),
  name: () => 0,
  probability: (a, b) => least(a) - least(b),
  count: (a, b) => a.levels.length - b.levels.length,
};

let filter = FILTERS[0];
let shown = [];
let current;

function element(kind, className, ...children) {
  const made = Object.assign(document.createElement(kind), { className });
  made.append(...children);
  return made;
}

const badge = (scan) => element("span", `badge ${scan.status}`, STATUSES[scan.status]);

function refilter(keep) {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  shown = scans.filter((scan) => filter[1](scan) && words.every((word) => scan.words.includes(word)));
  shown.sort(ORDERS[byId("sort").value]);
  byId("rows").style.height = `${shown.length * ROW_PX}px`;
  select(shown.indexOf(keep));
}

function select(index) {
  index = Math.max(0, Math.min(index, shown.length - 1));
  current = shown[index];
  const list = byId("list");
  list.scrollTop = Math.min(index * ROW_PX, Math.max(list.scrollTop, (index + 1) * ROW_PX - list.clientHeight));
  if (shown[index + 1]?.picture) new Image().src = backdropOf(shown[index + 1]);
  if (current) withStorage(() => sessionStorage.setItem(cohort.identity, current.scan));
  render();
}

function render() {
  renderCounts();
  renderRows();
  renderPicture();
  byId("details").hidden = !current;
  if (current) renderDetails(current);
}

function renderCounts() {
  const open = scans.filter((scan) => scan.status === "review" && !isDecided(scan));
  byId("progress").textContent = `${count(open)} left to review · ${count([...decisions])} to apply`;
  byId("download").disabled = !decisions.size;
  FILTERS.forEach((each, n) => {
    const [button, matching] = [byId("filters").children[n], scans.filter(each[1])];
    button.replaceChildren(each[0], element("b", "", count(matching)));
    button.hidden = !matching.length && each !== filter && each[1] !== isDecided;
    button.ariaPressed = each === filter;
  });
}

/** Only the rows in view exist, so a cohort of any size scrolls alike. */
function renderRows() {
  const list = byId("list");
  const first = Math.max(0, Math.floor(list.scrollTop / ROW_PX) - 5);
  const rows = shown.slice(first, first + Math.ceil(list.clientHeight / ROW_PX) + 10).map((scan, n) => {
    const mark = decisions.has(scan) ? (isRenamed(scan) ? "Renamed" : "Accepted") : scan.corrected && "Reviewed";
    const sureness = !mark && scan.least_probability != null ? ` · ${percent(scan.least_probability)}` : "";
    const summary = scan.levels.length ? span(levelsOf(scan)) + sureness : (scan.error ?? scan.reasons[0] ?? "");
    const row = element("div", "row", element("span", "name", element("bdi", "", scan.scan)), badge(scan));
    row.append(element("span", "summary", summary), element("span", "mark", mark ? `✓ ${mark}` : ""));
    Object.assign(row, { role: "option", ariaSelected: scan === current, title: scan.scan });
    row.style.cssText = `top: ${(first + n) * ROW_PX}px; height: ${ROW_PX}px`;
    row.onclick = () => select(first + n);
    return row;
  });
  byId("rows").replaceChildren(...rows);
}

function renderPicture() {
  byId("picture").toggleAttribute("hidden", !current?.picture);
  byId("no-picture").hidden = Boolean(current?.picture);
  if (current?.picture) return drawPicture(byId("picture"), current);
  const absent = current?.result ? "No picture. Run the batch with png in --format." : "This scan has no result.";
  byId("no-picture").textContent = current ? absent : "No scan matches.";
}

function renderDetails(scan) {
  byId("name").textContent = scan.scan;
  const bodies = scan.levels.length === 1 ? "1 vertebra" : `${scan.levels.length} vertebrae`;
  const facts = scan.result ? [scan.modality, bodies, scan.corrected && "reviewed"].filter(Boolean) : [];
  byId("facts").replaceChildren(badge(scan), facts.join(" · "));
  const pending = scan.status === "pending" && "The batch stopped before this scan. Run it again to go on.";
  const reasons = [...scan.reasons, scan.error, pending].filter(Boolean);
  byId("reasons").replaceChildren(...reasons.map((reason) => element("li", scan.status, reason)));
  byId("notes").textContent = scan.notes ?? "";
  byId("decide").hidden = !scan.levels.length;
  if (scan.levels.length) renderNumberings(scan);
}

function renderNumberings(scan) {
  const now = levelsOf(scan);
  const buttons = scan.numberings.slice(0, 10).map(([levels, probability, variants], n) => {
    const kind = variants.join(", ") || (n ? "runner-up" : scan.corrected ? "as reviewed" : "as found");
    const title = element("span", "title", element("b", "", span(levels)), kind);
    const chance = element("span", "chance", probability == null ? "" : percent(probability));
    const names = element("span", "names", levels.map((level) => level ?? "?").join(" "));
    const button = element("button", "numbering", element("kbd", "", n), title, chance, names);
    return Object.assign(button, { ariaPressed: same(levels, now), onclick: () => take(levels) });
  });
  byId("numberings").replaceChildren(...buttons);

  const decided = isRenamed(scan) ? `Renamed from ${span(scan.levels)} to ${span(now)}` : `Accepted as ${span(now)}`;
  byId("decision").textContent = decisions.has(scan) ? `✓ ${decided}` : "";
  const possible = REGULAR.filter((level) => level && withLowest(scan, level));
  byId("lowest").replaceChildren(new Option("?", ""), ...possible.map((level) => new Option(level)));
  byId("lowest").value = possible.includes(now.at(-1)) ? now.at(-1) : "";
  byId("accept").disabled = !now.some(Boolean);
  for (const [id, steps] of [["lower", -1], ["higher", +1]]) {
    const then = shifted(scan, now, steps);
    byId(id).disabled = !then;
    byId(id).firstChild.textContent = then ? `${now[0]} → ${then[0]} ` : "Shift ";
  }
  byId("undo").disabled = !decisions.has(scan);
}

function take(levels) {
  if (!levels?.some(Boolean)) return;
  if (current.reviewed && current.status !== "rejected" && same(levels, current.levels)) forget(current);
  else decide(current, levels);
  render();
}

function move(steps) {
  select(shown.indexOf(current) + steps);
}

function accept() {
  take(levelsOf(current));
  move(+1);
}

function undo() {
  forget(current);
  render();
}

function nextUndecided() {
  const after = shown.indexOf(current) + 1;
  const next = [...shown.slice(after), ...shown].find((scan) => scan.levels.length && !isDecided(scan));
  if (next) select(shown.indexOf(next));
}

const shift = (steps) => take(shifted(current, levelsOf(current), steps));
const pageRows = () => Math.floor(byId("list").clientHeight / ROW_PX);
const MOVES = {
  j: () => move(+1),
  k: () => move(-1),
  arrowdown: () => move(+1),
  arrowup: () => move(-1),
  pagedown: () => move(+pageRows()),
  pageup: () => move(-pageRows()),
  home: () => select(0),
  end: () => select(Infinity),
  n: nextUndecided,
};
// These do not repeat: a key held a moment too long must not accept scans unseen.
const ACTIONS = {
  a: accept,
  "+": () => shift(+1),
  "=": () => shift(+1),
  "-": () => shift(-1),
  u: undo,
  d: () => byId("download").click(),
  "/": () => byId("search").focus(),
};
for (let n = 0; n <= 9; n++) ACTIONS[n] = () => take(current.numberings[n]?.[0]);

document.onkeydown = (event) => {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select")) {
    if (key === "escape" || (key === "enter" && event.target === byId("search"))) byId("list").focus();
    return;
  }
  const action = MOVES[key] ?? ACTIONS[key];
  if (!action) return;
  event.preventDefault();
  if ((current || "/d".includes(key)) && (key in MOVES || !event.repeat)) action();
};

for (const each of FILTERS) {
  byId("filters").appendChild(element("button", "")).onclick = () => {
    filter = each;
    refilter();
  };
}
// A choice made with the mouse hands the keys back to the list.
for (const [id, change] of [["sort", refilter], ["lowest", () => take(withLowest(current, byId("lowest").value))]]) {
  byId(id).onchange = () => {
    change();
    byId("list").focus();
  };
}
byId("search").oninput = () => refilter();
byId("list").onscroll = renderRows;
byId("accept").onclick = accept;
byId("lower").onclick = () => shift(-1);
byId("higher").onclick = () => shift(+1);
byId("undo").onclick = undo;
byId("download").onclick = downloadDecisions;
window.onresize = render;
window.onstorage = () => {
  loadDecisions();
  render();
};

const collator = new Intl.Collator("en", { numeric: true });
scans.sort((a, b) => collator.compare(a.scan, b.scan));
for (const scan of scans) {
  const texts = [scan.scan, scan.modality, scan.error, scan.notes, ...scan.reasons, ...scan.levels];
  scan.words = texts.join(" ").toLowerCase();
}
let lastSeen;
withStorage(() => (lastSeen = sessionStorage.getItem(cohort.identity)));
loadDecisions();
refilter(scans.find((scan) => scan.scan === lastSeen));
