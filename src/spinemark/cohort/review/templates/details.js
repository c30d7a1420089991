// Everything round the list: what is left to do, the picture's frame, and the panel of the current scan.

const FAILED = "This scan could not be processed. Fix the cause and run the command again. N goes to the next doubtful scan.";
const ABOUT_AUDIT =
  "The audited labels are pink. Accept and Reject apply to spinemark's levels, not to those labels. " +
  "Accepting checks the labels again, against the levels that you accept. Rejecting does not lift the verdict Disagrees.";
const HINTS = {
  failed: FAILED,
  pending: "The run stopped before this scan. Run the command again to go on.",
  skipped: "There is nothing to name in this scan.",
  no_spine: "Reject it, or add the bodies that you see and name the lowest.",
  rejected: "It is rejected. Accepting it takes that back.",
};

function render() {
  renderProgress();
  renderFilters();
  renderRows();
  renderPicture();
  byId("details").hidden = !view.scan;
  if (view.scan) renderDetails(view.scan);
}

function renderProgress() {
  const waiting = decided().length - notDownloaded().length;
  const parts = [
    [scans.filter(isLeft), "left to review", ""],
    [scans.filter(draftOf), "in draft", "unsaved"],
    [[...outdated], "outdated", "unsaved"],
    [notDownloaded(), "not downloaded", "unsaved"],
    [Array(waiting), "downloaded, to apply", ""],
  ];
  const told = parts.filter(([items], n) => items.length || !n);
  byId("progress").replaceChildren(...told.map(([items, text, tone]) => element("span", tone, `${count(items)} ${text}`)));
  byId("download").disabled = !decided().length;
  byId("not-kept").hidden = isKept;
}

function renderPicture() {
  const { scan } = view;
  svg.toggleAttribute("hidden", !isPictureShown());
  byId("zoom").hidden = !isPictureShown();
  byId("no-picture").hidden = isPictureShown();
  renderChecks(scan);
  renderFractures(scan);
  if (isPictureShown()) return drawPicture(scan);
  let text = scan?.result ? "No picture. Run the batch with png in --format." : "This scan has no result.";
  if (scan?.picture) {
    text = imageOf(scan).complete ? "The picture's file is missing. Run the batch again, or copy the whole folder, with .spinemark." : "";
  }
  byId("no-picture").textContent = scan ? text : "No scan matches. Esc clears the filter.";
}

function renderChecks(scan) {
  const panel = byId("checks");
  panel.hidden = !scan?.checks?.length;
  if (panel.scan !== scan) {
    const figures = (scan?.checks ?? []).map(([levels, address]) => {
      const image = Object.assign(new Image(), { src: address, alt: `The slice extracted at ${levels}`, title: "Enlarge" });
      image.onerror = () => image.replaceWith(element("p", "", `The check picture of ${levels} is missing.`));
      image.onclick = () => {
        byId("enlarged").firstElementChild.src = address;
        byId("enlarged").showModal();
      };
      return image;
    });
    byId("check-list").replaceChildren(...figures);
    panel.scan = scan;
  }
  const isStale = Boolean(scan) && !sameNumbering(stateOf(scan), scan);
  panel.classList.toggle("stale", isStale);
  byId("check-note").textContent = isStale ? "Cut anew once this is applied" : "Extracted";
}

function renderDetails(scan) {
  const { bodies } = stateOf(scan);
  Object.assign(byId("name"), { textContent: scan.scan, title: scan.scan });
  const facts = scan.result ? [scan.modality, bodies.length === 1 ? "1 vertebra" : `${bodies.length} vertebrae`] : [];
  byId("facts").replaceChildren(...[verdictBadge(scan), statusBadge(scan), facts.join(" · ")].filter(Boolean));
  byId("findings").replaceChildren(...(scan.findings ?? []).map((finding) => element("li", scan.verdict, finding)));
  const reasons = [...scan.reasons, scan.error].filter(Boolean);
  byId("reasons").replaceChildren(...reasons.map((reason) => element("li", scan.status, reason)));
  const copy = scan.renumbered && `A renumbered copy of the mask is in ${scan.renumbered}.`;
  byId("notes").textContent = [scan.theirs && ABOUT_AUDIT, copy, scan.notes].filter(Boolean).join(" ");
  Object.assign(byId("decision"), { textContent: view.message || standingOf(scan), className: view.message ? "said" : (toneOf(scan) ?? "") });
  byId("dismiss").hidden = !outdated.has(scan);
  byId("decide").hidden = !scan.result;
  renderNumberings(scan);
  if (scan.result) renderActions(scan);
}

/** Where the scan stands, and what to do next. */
function standingOf(scan) {
  const [decision, state] = [decisionOf(scan), stateOf(scan)];
  if (view.tool) return `Click where the centre of ${view.tool === "add" ? "the new" : "this"} body is. Esc cancels.`;
  if (outdated.has(scan)) return "Your earlier work on this scan no longer applies: its result has changed since. Decide again.";
  if (draftOf(scan) && sameNumbering(state, settledOf(scan))) return "The grades are changed, as a draft. Accept it, or undo.";
  if (draftOf(scan)) return `Changed to ${changeIn(scan)}, as a draft. Accept it, or undo.`;
  if (decision?.kind === "accept" && unconfirmedIn(scan).length) return "Accepted, but a fracture is not confirmed. Grade it, and accept again.";
  const saved = decision?.downloaded ? "Downloaded, not yet applied." : "Not downloaded yet.";
  if (decision?.kind === "accept") return `Accepted as ${span(state.levels)}. ${saved}`;
  if (decision?.kind === "revert") return `The applied decision is to be taken back. ${saved}`;
  if (decision) return decision.kind === "reject" ? `Rejected: ${decision.reason}. ${saved}` : `Taken back. ${saved}`;
  if (HINTS[scan.status]) return HINTS[scan.status];
  if (isPictureShown() && unconfirmedIn(scan).length) return "Confirm or overrule each fracture. Then accept.";
  return whyNotAcceptable() || (scan.reviewed ? `It has been accepted.${scan.revertible ? " Undo takes that back." : ""}` : "Check the names. Accept, correct or reject them.");
}

/** The draft's range, with the number of bodies if that has changed: the range alone may be as before. */
function changeIn(scan) {
  const [{ bodies, levels }, before] = [draftOf(scan), settledOf(scan).bodies.length];
  if (!bodies.length) return "no bodies";
  return bodies.length === before ? span(levels) : `${span(levels)}, with ${bodies.length} bodies in place of ${before}`;
}

function renderNumberings(scan) {
  const { bodies, levels: now } = stateOf(scan);
  const choices = bodies.length === scan.bodies.length ? (scan.numberings ?? []).slice(0, 10) : [];
  const buttons = choices.map(([levels, probability], n) => {
    const kind = variantsIn(levels).join(", ") || (n ? "runner-up" : scan.corrected ? "as reviewed" : "as found");
    const title = element("span", "title", element("b", "", span(levels)), kind);
    const chance = element("span", "chance", probability == null ? "" : percent(probability));
    const button = element("button", "numbering", element("kbd", "", n), title, chance);
    return Object.assign(button, { title: spelled(levels), ariaPressed: same(levels, now), onclick: () => rename(levels) });
  });
  byId("numberings").replaceChildren(...buttons);
}

/** Options that stay the same are left in place, so that a name can be typed letter by letter. */
function offer(menu, options, value) {
  if (menu.offered !== options.join()) menu.replaceChildren(...options.map((option) => new Option(...option)));
  Object.assign(menu, { offered: options.join(), value, disabled: options.length < 2 });
}

function renderActions(scan) {
  const { bodies, levels } = stateOf(scan);
  const possible = new Set(numberingsOf(bodies.length).map(lowestOf));
  const names = LEVELS.filter((level) => possible.has(level)).map((level) => [level, level]);
  offer(byId("lowest"), [["?", ""], ...names], lowestOf(levels) ?? "");
  const counts = endingIn(lowestOf(levels), bodies.length).map((run) => {
    const unnamed = run.filter((level) => !level).length;
    const words = [...variantsIn(run), ...(unnamed ? [`${unnamed} below S2`] : [])];
    return [words.join(", ") || "regular", run.join()];
  });
  offer(byId("variant"), counts, levels.join());
  for (const [id, by] of [["lower", -1], ["higher", +1]]) {
    const then = shifted(scan, levels, by);
    byId(id).disabled = !then;
    byId(id).firstChild.textContent = then ? `${levels[0]} → ${then[0]} ` : "Shift ";
  }
  byId("accept").disabled = Boolean(whyNotAcceptable());
  byId("add").disabled = !isPictureShown();
  byId("move").disabled = byId("remove").disabled = view.body === undefined;
  for (const tool of ["add", "move"]) byId(tool).ariaPressed = view.tool === tool;
}
