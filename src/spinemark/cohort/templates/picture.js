// A scan's backdrop with names drawn over it.

const HEADING_PX = 26;
const backdropOf = (scan) => `${cohort.backdrops}/${scan.picture.file}`;

function shape(parent, kind, attributes, text = "") {
  const element = document.createElementNS(parent.namespaceURI, kind);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function drawPicture(svg, scan) {
  const [width, height] = scan.picture.size;
  svg.setAttribute("viewBox", `0 ${-HEADING_PX} ${width} ${height + HEADING_PX}`);
  // Redrawing names leaves the image in place, so that it does not flicker.
  if (svg.firstChild?.getAttribute("href") !== backdropOf(scan)) {
    svg.replaceChildren();
    shape(svg, "image", { href: backdropOf(scan), width, height });
  }
  svg.querySelector("g")?.remove();
  const marks = shape(svg, "g", {});
  // Text keeps its size on the screen, however far the picture is scaled.
  const textSize = 12 / svg.getScreenCTM().a;
  marks.setAttribute("font-size", Math.min(textSize, HEADING_PX));
  for (const view of scan.picture.views) drawView(marks, scan, view, height, textSize);
}

function drawView(marks, scan, [title, sides, left, width, pxPerMm, centers], height, textSize) {
  const middle = left + width / 2;
  shape(marks, "text", { x: middle, y: -HEADING_PX / 2, class: "title" }, title);
  const edges = [[left + 10, height / 2], [left + width - 10, height / 2], [middle, 12], [middle, height - 12]];
  edges.forEach(([x, y], n) => shape(marks, "text", { x, y, class: "side" }, sides[n]));

  const size = Math.min(1.25 * textSize, 14 * pxPerMm); // No taller than the gap between neck vertebrae.
  levelsOf(scan).forEach((level, n) => {
    const [x, y] = centers[n];
    const sure = scan.status === "ok" && level && scan.probabilities[n] >= cohort.sure;
    const group = shape(marks, "g", { class: decisions.has(scan) ? "decided" : sure ? "ok" : "review" });
    shape(group, "circle", { cx: x, cy: y, r: size / 4.5 });
    // Names stand clear of the bone, but in the view of the ribs that is where the ribs are.
    const end = title === "Ribs" ? x + 2.7 * size : Math.max(x - 27 * pxPerMm, left + 2.4 * size);
    shape(group, "text", { x: end, y, "font-size": size, class: "level" }, level ?? "?");
  });
}
