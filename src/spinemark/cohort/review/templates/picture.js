// A scan's reformats with the levels drawn over them, its zoom, and the way from a click back into the patient.

const HEADING_PX = 26;
const MOST_ZOOM = 12;
const PICK_MM = 12;
const DRAG_PX = 4;
const LABEL_MM = 27;
const PAN_SHARE = 0.15;
const byId = (id) => document.getElementById(id);
const svg = byId("picture");
const reformatsOf = (scan) => `${cohort.backdrops}/${scan.picture.file}`;
const along = (point, axis) => point.reduce((sum, mm, n) => sum + mm * axis[n], 0);
const images = new Map();
let box; // The part of the picture in view: left, top, width, height.

function imageOf(scan) {
  if (!images.has(scan)) {
    if (images.size > 20) images.delete(images.keys().next().value);
    const settled = () => scan === view.scan && render();
    images.set(scan, Object.assign(new Image(), { onload: settled, onerror: settled, src: reformatsOf(scan) }));
  }
  return images.get(scan);
}

const isPictureShown = () => Boolean(view.scan?.picture) && imageOf(view.scan).naturalWidth > 0;

function panelsOf(scan) {
  return scan.picture.views.map(([title, sides, left, width, pxPerMm, origin, right, down]) => {
    const offset = (point, axis) => (along(point, axis) - along(origin, axis)) * pxPerMm;
    const project = (point) => [left + offset(point, right), offset(point, down)];
    return { title, sides, left, width, pxPerMm, origin, right, down, project };
  });
}

/** The reformats run through the centres, so a click lies as deep as the centres above and below it. */
function pointAt(scan, panel, x, y) {
  const { origin, right, down, pxPerMm } = panel;
  const normal = [0, 1, 2].map((n) => right[(n + 1) % 3] * down[(n + 2) % 3] - right[(n + 2) % 3] * down[(n + 1) % 3]);
  const centers = scan.bodies.length ? scan.bodies.map((body) => body.center) : [scan.picture.middle];
  const knots = centers.map((center) => [panel.project(center)[1], along(center, normal)]);
  const below = knots.find(([height]) => height > y) ?? knots.at(-1);
  const above = knots.findLast(([height]) => height <= y) ?? knots[0];
  const share = below[0] > above[0] ? (y - above[0]) / (below[0] - above[0]) : 0;
  const depth = above[1] + share * (below[1] - above[1]) - along(origin, normal);
  const exact = origin.map((mm, n) => mm + ((x - panel.left) * right[n] + y * down[n]) / pxPerMm + depth * normal[n]);
  return exact.map((mm) => Math.round(10 * mm) / 10);
}

function isInScan({ picture }, point) {
  const offset = point.map((mm, n) => mm - picture.middle[n]);
  return picture.axes.every((axis) => Math.abs(along(offset, axis)) < 0.5);
}

/** The unit normal of a line of pixels at one of them, to the left of a line that runs down. */
function leftNormal(pixels, n) {
  const [above, below] = [pixels[n - 1] ?? pixels[n], pixels[n + 1] ?? pixels[n]];
  const length = distance(above, below);
  return length ? [(above[1] - below[1]) / length, (below[0] - above[0]) / length] : [-1, 0];
}

function shape(parent, kind, attributes, text = "") {
  const element = document.createElementNS(parent.namespaceURI, kind);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function drawPicture(scan) {
  const [width, height] = scan.picture.size;
  box ??= [0, -HEADING_PX, width, height + HEADING_PX];
  svg.setAttribute("viewBox", box.join(" "));
  svg.setAttribute("class", view.tool ? "placing" : "");
  // Redrawing names leaves the image in place, so that it does not flicker.
  if (svg.firstChild?.getAttribute("href") !== reformatsOf(scan)) {
    svg.replaceChildren();
    shape(svg, "image", { href: reformatsOf(scan), width, height });
  }
  svg.querySelector("g")?.remove();
  const marks = shape(svg, "g", {});
  // Text keeps its size on the screen, however far the picture is scaled.
  const textSize = 12 / svg.getScreenCTM().a;
  marks.setAttribute("font-size", Math.min(textSize, HEADING_PX));
  for (const panel of panelsOf(scan)) drawPanel(marks, scan, panel, height, textSize);
}

function drawPanel(marks, scan, { title, sides, left, width, pxPerMm, project }, height, textSize) {
  const middle = left + width / 2;
  shape(marks, "text", { x: middle, y: -HEADING_PX / 2, class: "title" }, title);
  const edges = [[left + 10, height / 2], [left + width - 10, height / 2], [middle, 12], [middle, height - 12]];
  edges.forEach(([x, y], n) => shape(marks, "text", { x, y, class: "side" }, sides[n]));

  const size = Math.min(1.25 * textSize, 14 * pxPerMm); // No taller than the gap between neck vertebrae.
  const { bodies, levels } = stateOf(scan);
  const pixels = bodies.map(({ center }) => project(center));
  pixels.forEach(([x, y], n) => {
    const isSure = scan.status === "ok" && levels[n] && scan.probabilities[n] >= cohort.sure;
    const group = shape(marks, "g", { class: toneOf(scan) ?? (isSure ? "ok" : "review") });
    shape(group, "circle", { cx: x, cy: y, r: size / 4.5 });
    if (n === view.body) shape(group, "circle", { cx: x, cy: y, r: 0.7 * size, class: "chosen" });
    // Names stand clear of the bone, but in the view of the ribs that is where the ribs are.
    const normal = leftNormal(pixels, n);
    const reach = title === "Ribs" ? -1.6 * size : LABEL_MM * pxPerMm + size;
    const labelX = Math.max(x + reach * normal[0], left + 1.2 * size);
    const labelY = Math.min(Math.max(y + reach * normal[1], size), height - size);
    shape(group, "line", { x1: x, y1: y, x2: x + 0.7 * (labelX - x), y2: y + 0.7 * (labelY - y), class: "leader" });
    shape(group, "text", { x: labelX, y: labelY, "font-size": size, class: "level" }, levels[n] ?? "?");
    if (title === "Sagittal" && (gradeOf(bodies[n]) > 0 || isUnconfirmed(bodies[n]))) {
      const finding = gradeOf(bodies[n]) > 0 ? `Grade ${gradeOf(bodies[n])}` : "Fracture";
      const text = `${finding}${isUnconfirmed(bodies[n]) ? "?" : ""}`;
      shape(group, "text", { x: x - LABEL_MM * pxPerMm * normal[0], y: y - LABEL_MM * pxPerMm * normal[1], "font-size": 0.85 * size, class: "grade" }, text);
    }
  });
  for (const [level, center] of title === "Ribs" ? [] : (scan.theirs ?? [])) {
    const [x, y] = project(center);
    const start = Math.min(x + LABEL_MM * pxPerMm, left + width - 2.4 * size);
    shape(marks, "text", { x: start, y, "font-size": size, class: "theirs" }, level);
  }
}

/** About a point of the picture, by default the selected body or the middle of what is in view. */
function zoom(factor, at) {
  if (!isPictureShown()) return;
  const chosen = stateOf(view.scan).bodies[view.body];
  const [x, y] = at ?? (chosen ? panelsOf(view.scan)[0].project(chosen.center) : [box[0] + box[2] / 2, box[1] + box[3] / 2]);
  const [width] = view.scan.picture.size;
  const scale = Math.max(1 / factor, width / MOST_ZOOM / box[2]);
  box = scale * box[2] >= width ? undefined : [x - (x - box[0]) * scale, y - (y - box[1]) * scale, box[2] * scale, box[3] * scale];
  drawPicture(view.scan);
}

function pan(right, down) {
  if (!isPictureShown()) return;
  box = [box[0] + PAN_SHARE * right * box[2], box[1] + PAN_SHARE * down * box[3], box[2], box[3]];
  drawPicture(view.scan);
}

/** The next body towards the feet or, with -1, the head. The first step selects the one at that end. */
function selectBody(by) {
  const { length } = stateOf(view.scan).bodies;
  if (length) view.body = Math.min(Math.max((view.body ?? (by > 0 ? -1 : length)) + by, 0), length - 1);
  say("");
}

function pixelAt(event) {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
  return [x, y];
}

function clickPicture([x, y]) {
  const panel = panelsOf(view.scan).find(({ left, width }) => left <= x && x < left + width);
  if (!panel || y < 0 || y > view.scan.picture.size[1]) return;
  if (view.tool && panel.title === "Ribs") return say("The view of the ribs lies behind the bodies. Click in another.");
  if (view.tool) {
    const point = pointAt(view.scan, panel, x, y);
    return isInScan(view.scan, point) ? placeBody(point, panel.down) : say("That point lies outside the scan.");
  }
  const gaps = stateOf(view.scan).bodies.map(({ center }) => distance(panel.project(center), [x, y]) / panel.pxPerMm);
  view.body = Math.min(...gaps) < PICK_MM ? gaps.indexOf(Math.min(...gaps)) : undefined;
  say("");
}

let grip;
svg.onpointerdown = (event) => {
  if (event.button !== 0) return;
  grip = { at: pixelAt(event), from: [event.clientX, event.clientY], isDrag: false };
  svg.setPointerCapture(event.pointerId);
};
svg.onpointermove = (event) => {
  if (!grip) return;
  grip.isDrag ||= distance(grip.from, [event.clientX, event.clientY]) > DRAG_PX;
  if (!grip.isDrag) return;
  const [x, y] = pixelAt(event);
  box = [box[0] + grip.at[0] - x, box[1] + grip.at[1] - y, box[2], box[3]];
  svg.setAttribute("viewBox", box.join(" "));
};
svg.onpointerup = () => {
  if (grip && !grip.isDrag) clickPicture(grip.at);
  grip = undefined;
};
svg.onpointercancel = () => (grip = undefined);
svg.onwheel = (event) => {
  event.preventDefault();
  zoom(event.deltaY < 0 ? 1.25 : 0.8, pixelAt(event));
};
