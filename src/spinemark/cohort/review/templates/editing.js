// What a reviewer can do to the current scan. Each step can be undone.

const view = { scan: undefined, body: undefined, tool: undefined, message: "" };
const steps = [];
const NEAREST_BODIES_MM = 10;
const distance = (one, other) => Math.hypot(...one.map((mm, axis) => mm - other[axis]));

function say(message) {
  view.message = message;
  render();
}

function step(draft, decision) {
  const { scan } = view;
  steps.push({ scan, draft: draftOf(scan), decision: decisionOf(scan), shownNext: scan });
  setEntry(scan, draft, decision);
  view.tool = undefined;
  say("");
}

/** Coming back to what was there leaves no trace. */
function change(state) {
  const draft = { bodies: state.bodies, levels: state.levels };
  step(sameState(draft, settledOf(view.scan)) ? undefined : draft, decisionOf(view.scan));
}

function rename(levels) {
  if (levels?.some(Boolean) && !same(levels, stateOf(view.scan).levels)) change({ ...stateOf(view.scan), levels });
}

function shift(by) {
  const levels = shifted(view.scan, stateOf(view.scan).levels, by);
  if (levels) rename(levels);
  else say(stateOf(view.scan).levels.some(Boolean) ? "The names cannot go further that way." : whyNotAcceptable());
}

function removeBody() {
  if (view.body === undefined) return say("Click a body first.");
  const { bodies, levels } = stateOf(view.scan);
  const isLeft = (_, n) => n !== view.body;
  const left = { bodies: bodies.filter(isLeft), levels: nearestNumbering(levels.filter(isLeft), levels) };
  view.body = undefined;
  change(left);
}

/** A new body or, with the move tool, the selected one. `down` says where in the order it belongs. */
function placeBody(center, down) {
  const { bodies, levels } = stateOf(view.scan);
  const moved = view.tool === "move" ? view.body : -1;
  const others = bodies.map((body, n) => [body, levels[n]]).filter((_, n) => n !== moved);
  if (others.some(([body]) => distance(body.center, center) < NEAREST_BODIES_MM)) {
    return say("There is a body there already.");
  }
  const place = others.filter(([body]) => along(body.center, down) < along(center, down)).length;
  others.splice(place, 0, [{ id: bodies[moved]?.id ?? null, center, placed: true }, levels[moved] ?? null]);
  const names = place === moved ? levels : nearestNumbering(others.map(([, level]) => level), levels);
  view.body = place;
  change({ bodies: others.map(([body]) => body), levels: names });
}

function takeTool(tool) {
  if (!isPictureShown()) return say(whyNotAcceptable());
  if (tool === "move" && view.body === undefined) return say("Click a body first.");
  view.tool = view.tool === tool ? undefined : tool;
  say("");
}

function whyNotAcceptable() {
  const { scan } = view;
  if (!scan.result) return "This scan has no result to decide on.";
  if (!isPictureShown()) return "Without its picture, a scan can only be rejected.";
  if (!stateOf(scan).bodies.length) return "There is no body to accept. Add bodies, or reject the scan.";
  if (!stateOf(scan).levels.some(Boolean)) return "The bodies have no names. Choose the lowest one's, or reject the scan.";
  return "";
}

function accept() {
  if (whyNotAcceptable()) return say(whyNotAcceptable());
  const { bodies, levels } = stateOf(view.scan);
  const isAlready = isAccepted(view.scan, { bodies, levels }) && !entries.get(view.scan)?.sent;
  const isSame = decisionOf(view.scan)?.kind === "accept" && !draftOf(view.scan);
  decide(isAlready ? undefined : isSame ? decisionOf(view.scan) : { kind: "accept", bodies, levels });
}

function decide(decision) {
  step(undefined, decision);
  goOn();
  steps.at(-1).shownNext = view.scan;
}

/** The last step, if the page has not left it since. Otherwise all that was done to the scan in view, and then its applied decision. */
function undo() {
  const last = steps.at(-1);
  if (last && [last.scan, last.shownNext].includes(view.scan)) {
    steps.pop();
    setEntry(last.scan, last.draft, last.decision);
    show(last.scan);
  } else if (draftOf(view.scan)) {
    setEntry(view.scan, undefined, decisionOf(view.scan));
  } else if (decisionOf(view.scan) && decisionOf(view.scan).kind !== "undo") {
    setEntry(view.scan, undefined, undefined);
  } else if (view.scan.revertible) {
    return step(undefined, { kind: "revert" });
  } else {
    return say(view.scan.corrected ? "This correction came from no decisions file. renumber --reset drops it." : "There is nothing to undo here.");
  }
  Object.assign(view, { body: undefined, tool: undefined });
  say("Undone.");
}
