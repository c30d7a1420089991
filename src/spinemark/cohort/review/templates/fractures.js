// Genant grades: which vertebrae have one, confirming or overruling it, and an enlarged view of each fracture.
//
// A body has the result's `grade`, if any, and a `reading` once a reader has confirmed that or given another.
// It is a `possibleFracture` if it is low, but the measurements do not support a grade.

const GRADES = [0, 1, 2, 3];
const ENLARGED_MM = 100; // A vertebral body between its two neighbours, against which its height is judged.
const gradeOf = (body) => body.reading ?? body.grade;
const mayBeFractured = (body) => body.grade > 0 || body.possibleFracture === true;
const isUnconfirmed = (body) => mayBeFractured(body) && body.reading === undefined;
const isRejected = (scan) => (decisionOf(scan) ? decisionOf(scan).kind === "reject" : scan.status === "rejected");
const gradedBodies = (scan) => (isRejected(scan) ? [] : stateOf(scan).bodies);
const worstGrade = (scan) => Math.max(0, ...gradedBodies(scan).map((body) => gradeOf(body) ?? 0));
const unconfirmedIn = (scan) => gradedBodies(scan).filter((body, n) => isUnconfirmed(body) && stateOf(scan).levels[n]);
const confirmableIn = (scan) => unconfirmedIn(scan).filter((body) => body.grade > 0);

/** Give some bodies of the current scan a reading. `readingOf` gives undefined for the others. */
function read(readingOf) {
  const { bodies, levels } = stateOf(view.scan);
  change({ bodies: bodies.map((body, n) => ({ ...body, reading: readingOf(body, n) ?? body.reading })), levels });
}

function gradeBody(place, grade) {
  if (!stateOf(view.scan).levels[place]) return say("Name the vertebra before you grade it.");
  read((_, n) => (n === place ? grade : undefined));
}

function confirmFractures() {
  if (!isPictureShown()) return say(whyNotAcceptable());
  const waiting = confirmableIn(view.scan);
  if (!waiting.length) return say("No grade is waiting to be confirmed.");
  read((body) => (waiting.includes(body) ? body.grade : undefined));
}

/** The next grade for the selected body: its present one first, then 0 to 3 in turn. */
function cycleGrade() {
  if (view.body === undefined) return say("Click a body first.");
  const body = stateOf(view.scan).bodies[view.body];
  gradeBody(view.body, body.reading === undefined ? (body.grade ?? 0) : (body.reading + 1) % GRADES.length);
}

/** A card for each fracture or possible one, and for each grade that a reader has given. */
function renderFractures(scan) {
  const bodies = isPictureShown() ? stateOf(scan).bodies : [];
  const places = [...bodies.keys()].filter((n) => mayBeFractured(bodies[n]) || bodies[n].reading !== undefined);
  byId("fractures").hidden = !places.length;
  byId("fracture-list").replaceChildren(...places.map((n) => fractureCard(scan, n)));
  byId("confirm").hidden = !(places.length && confirmableIn(scan).length);
}

function fractureCard(scan, place) {
  const { bodies, levels } = stateOf(scan);
  const body = bodies[place];
  const [sagittal] = panelsOf(scan);
  const [x, y] = sagittal.project(body.center);
  const side = ENLARGED_MM * sagittal.pxPerMm;
  const crop = document.createElementNS(svg.namespaceURI, "svg");
  crop.setAttribute("viewBox", [x - side / 2, y - side / 2, side, side].join(" "));
  shape(crop, "image", { href: reformatsOf(scan), width: scan.picture.size[0], height: scan.picture.size[1] });
  shape(crop, "circle", { cx: x, cy: y, r: side / 90 });
  crop.onclick = () => {
    view.body = place;
    box = [x - side, y - side, 2 * side, 2 * side];
    say("");
  };

  const waitingAs = body.possibleFracture ? "possible fracture, not graded" : "unconfirmed";
  const state = isUnconfirmed(body) ? waitingAs : "confirmed";
  const loss = body.loss === undefined ? "" : `${Math.round(100 * body.loss)}% loss, `;
  const buttons = GRADES.map((grade) => {
    const button = element("button", "", grade);
    return Object.assign(button, { title: `Genant grade ${grade}`, ariaPressed: grade === gradeOf(body), onclick: () => gradeBody(place, grade) });
  });
  const caption = element("p", isUnconfirmed(body) ? "unsaved" : "", element("b", "", levels[place] ?? "?"), ` ${loss}${state}`);
  return element("div", "fracture", caption, crop, element("div", "grades", ...buttons));
}
