// The reviewer's decisions. Each is stored by itself, so that two tabs do not overwrite each other's.

const decisions = new Map();
const keyOf = (scan) => `spinemark ${cohort.identity} ${scan.result}`;

function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    document.getElementById("unsaved").hidden = false;
  }
}

/** A decision on a result that has changed since, as it does when the decision is applied, is passed over. */
function loadDecisions() {
  withStorage((storage) => {
    decisions.clear();
    for (const scan of scans) {
      const stored = JSON.parse(storage.getItem(keyOf(scan)));
      if (stored && stored.version === scan.version) decisions.set(scan, stored.levels);
    }
  });
}

function decide(scan, levels) {
  decisions.set(scan, levels);
  withStorage((storage) => storage.setItem(keyOf(scan), JSON.stringify({ version: scan.version, levels })));
}

function forget(scan) {
  decisions.delete(scan);
  withStorage((storage) => storage.removeItem(keyOf(scan)));
}

const levelsOf = (scan) => decisions.get(scan) ?? scan.levels;
const isRenamed = (scan) => !same(levelsOf(scan), scan.levels);

/** A spreadsheet would run text that starts like a formula. */
function csvCell(text) {
  const inert = /^(\s*[=+\-@]|[\t\r])/.test(text) ? `'${text}` : text;
  return /[",;|\t\r\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

function downloadDecisions() {
  const names = (levels) => levels.map((level) => level ?? "?").join(" ");
  const rows = scans
    .filter((scan) => decisions.has(scan))
    .map((scan) => [scan.result, isRenamed(scan) ? "rename" : "accept", names(levelsOf(scan)), scan.version]);
  const lines = [["result", "decision", "levels", "version"], ...rows].map((row) => row.map(csvCell).join(","));
  const file = new Blob([`\ufeff${lines.join("\r\n")}\r\n`], { type: "text/csv" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: "decisions.csv" }).click();
}
