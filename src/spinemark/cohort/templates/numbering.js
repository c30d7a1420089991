// Names along a spine. A numbering has a level, or null, for each body from head to foot.

const cohort = JSON.parse(document.getElementById("cohort").textContent);
const scans = JSON.parse(document.getElementById("scans").textContent);
const [REGULAR] = cohort.wholeSpines;

const same = (one, other) => one.join() === other.join();
const percent = (probability) => `${Math.floor(100 * probability + 1e-6) || "<1"}%`;

function span(levels) {
  const named = levels.filter(Boolean);
  return [...new Set([named[0] ?? "Unnamed", named.at(-1) ?? "Unnamed"])].join("–");
}

/** The names of `count` bodies from place `top` of a whole spine, or null if they would leave it. */
function runOf(whole, top, count) {
  return whole[top] && top + count <= whole.length ? whole.slice(top, top + count) : null;
}

/** Every name moved by `steps`: with +1, L4 becomes L5. A variant count that was found stays as it is. */
function shifted(scan, levels, steps) {
  const holds = (whole, run) => same(runOf(whole, whole.indexOf(run[0]), run.length) ?? [null, ...run], run);
  const wholes = cohort.wholeSpines.filter((whole) => holds(whole, levels));
  const whole = wholes.find((each) => holds(each, scan.levels)) ?? wholes[0];
  return whole ? runOf(whole, whole.indexOf(levels[0]) + steps, levels.length) : null;
}

/** The regular numbering that ends in `level`. It names bodies that had no names to shift. */
function withLowest(scan, level) {
  return runOf(REGULAR, REGULAR.indexOf(level) + 1 - scan.levels.length, scan.levels.length);
}
