// Keys, buttons and dialogs, and the start.

function askForReason() {
  if (!view.scan.result) return say(whyNotAcceptable());
  byId("reason").value = "";
  byId("rejecting").showModal();
}

function download() {
  if (!decided().length) return say("There is no decision to download yet. Accept or reject a scan first.");
  const drafts = scans.filter(draftOf);
  byId("saved-count").textContent = count(decided());
  byId("command").textContent = `spinemark renumber . --decisions ~/Downloads/${downloadDecisions()}`;
  byId("left-out").textContent = drafts.length ? `Drafts that you have not accepted are not in it: ${count(drafts)}.` : "";
  render();
  byId("saved").showModal();
}

function cancel() {
  if (view.tool || view.body !== undefined) Object.assign(view, { tool: undefined, body: undefined });
  else [filter, byId("search").value] = [FILTERS[0], ""];
  refilter(view.scan);
}

function toggleGuide(isShown) {
  byId("guide").hidden = !isShown;
  withStorage((storage) => storage.setItem("spinemark guide", isShown ? "" : "hidden"));
  render();
}

const pageRows = () => Math.floor(byId("list").clientHeight / ROW_PX);
const REPEATING = {
  j: () => move(+1),
  k: () => move(-1),
  arrowdown: () => move(+1),
  arrowup: () => move(-1),
  pagedown: () => move(+pageRows()),
  pageup: () => move(-pageRows()),
  home: () => select(0),
  end: () => select(Infinity),
  n: nextLeft,
  z: () => zoom(1.5),
  x: () => zoom(1 / 1.5),
  "shift+arrowleft": () => pan(-1, 0),
  "shift+arrowright": () => pan(+1, 0),
  "shift+arrowup": () => pan(0, -1),
  "shift+arrowdown": () => pan(0, +1),
};
const ON_THE_PAGE = {
  d: download,
  "/": () => byId("search").focus(),
  "?": () => toggleGuide(byId("guide").hidden),
  escape: cancel,
};
const ON_A_SCAN = {
  a: accept,
  r: askForReason,
  "+": () => shift(+1),
  "=": () => shift(+1),
  "-": () => shift(-1),
  b: () => takeTool("add"),
  m: () => takeTool("move"),
  delete: removeBody,
  backspace: removeBody,
  f: () => zoom(0),
  c: confirmFractures,
  g: cycleGrade,
  u: undo,
  arrowleft: () => selectBody(-1),
  arrowright: () => selectBody(+1),
  e: () => byId("check-list").querySelector("img")?.click(),
};
for (let n = 0; n <= 9; n++) ON_A_SCAN[n] = () => byId("numberings").children[n]?.click();

document.onkeydown = (event) => {
  const key = `${event.shiftKey && event.key.startsWith("Arrow") ? "shift+" : ""}${event.key.toLowerCase()}`;
  // A key that is held a moment too long must not decide on scans unseen, through a button either.
  if (event.repeat && (key === "enter" || (key === " " && event.target.matches("button")))) return event.preventDefault();
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (event.target.matches("input, select")) {
    event.target.byMouse = false;
    if (key === "escape" && event.target === byId("search")) {
      byId("search").value = "";
      refilter(view.scan);
    }
    if (key === "escape" || key === "enter") byId("list").focus();
    return;
  }
  const action = REPEATING[key] ?? ON_THE_PAGE[key] ?? (view.scan && ON_A_SCAN[key]);
  if (!action) return;
  event.preventDefault();
  if (key in REPEATING || !event.repeat) action();
};

const BUTTONS = { accept: "a", reject: "r", lower: "-", higher: "+", add: "b", move: "m", remove: "delete", undo: "u", confirm: "c", download: "d", help: "?", "close-guide": "?", "zoom-in": "z", "zoom-out": "x", fit: "f" };
for (const [id, key] of Object.entries(BUTTONS)) {
  byId(id).onclick = (event) => {
    // The second click of a double click would fall on the next scan.
    if (id !== "accept" || event.detail < 2) (REPEATING[key] ?? ON_THE_PAGE[key] ?? ON_A_SCAN[key])();
  };
}
for (const each of FILTERS) {
  byId("filters").appendChild(element("button", "")).onclick = () => {
    filter = each;
    refilter();
  };
}
const MENUS = {
  sort: () => refilter(),
  lowest: (level) => rename(endingIn(level, stateOf(view.scan).bodies.length)[0]),
  variant: (names) => rename(names.split(",").map((level) => level || null)),
};
for (const [id, choose] of Object.entries(MENUS)) {
  const menu = byId(id);
  menu.onpointerdown = () => (menu.byMouse = true);
  // A choice made with the mouse hands the keys back to the list. One that is being typed is not over yet.
  menu.onchange = () => {
    choose(menu.value);
    if (menu.byMouse) byId("list").focus();
    render();
  };
}
byId("rejecting").onsubmit = () => decide({ kind: "reject", reason: byId("reason").value.trim() });
for (const dialog of document.querySelectorAll("dialog")) dialog.onclose = () => byId("list").focus();
for (const closer of document.querySelectorAll(".closes")) closer.onclick = () => closer.closest("dialog").close();
byId("dismiss").onclick = () => {
  store(view.scan, undefined);
  render();
};
byId("search").oninput = () => refilter();
byId("list").onscroll = renderRows;
window.onresize = render;
window.onstorage = () => {
  loadEntries();
  render();
};
window.onbeforeunload = (event) => {
  if (!isKept && scans.some(isUnsaved)) event.preventDefault();
};

const collator = new Intl.Collator("en", { numeric: true });
scans.sort((a, b) => collator.compare(a.scan, b.scan));
for (const scan of scans) {
  const texts = [scan.scan, scan.status, STATUSES[scan.status], scan.error, scan.notes, ...scan.reasons, ...(scan.findings ?? [])];
  scan.words = texts.join(" ");
}
loadEntries();

const ofCopies = entriesOfCopies();
byId("copies").hidden = !ofCopies.length;
byId("copies-count").textContent = count(ofCopies);
byId("take-over").onclick = () => {
  for (const [scan, draft, decision] of ofCopies) if (!entries.has(scan)) setEntry(scan, draft, decision);
  byId("leave").click();
};
byId("leave").onclick = () => {
  byId("copies").hidden = true;
  render();
};
byId("guide").hidden = withStorage((storage) => storage.getItem("spinemark guide")) === "hidden";
const lastSeen = withStorage(() => sessionStorage.getItem(location.pathname));
refilter(scans.find((scan) => scan.scan === lastSeen));
