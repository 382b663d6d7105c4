// The panel that explains one venue's prediction. explain.py formats the same data for the terminal.

const INFLUENCE_NOTE =
  "A view is one kind of evidence. Its number is in log-odds: +1 makes the category 2.7 times as " +
  "likely against the others, and −1 that much less likely.";

class VenuePanel {
  constructor() {
    this.element = getElement("venue");
    this.placeholder = this.element.firstElementChild;
    handleEvent("select", (options) => this.showSelection(options));
  }

  replaceContent(...children) {
    this.contentId = Symbol();
    this.element.replaceChildren(...children);
    this.element.scrollTop = 0;
  }

  // On a narrow screen, the panel is below the map.
  revealHeading() {
    this.element.firstChild.scrollIntoView({ block: "nearest" });
  }

  async showSelection({ focusesPanel, otherCount }) {
    const venue = selectedVenue;
    if (venue === NONE) return this.replaceContent(this.placeholder);
    const hadFocus = this.element.contains(document.activeElement);
    this.replaceContent(...renderVenueHeader(venue, otherCount));
    if (focusesPanel || hadFocus) this.element.firstChild.focus({ preventScroll: true });
    if (focusesPanel || otherCount !== undefined) this.revealHeading();
    getElement("announcement").textContent =
      `${getTitle(venue)}. ${this.element.querySelector(".category-line").textContent}`;

    const { contentId } = this,
      explanation = await loadExplanation(venue);
    if (contentId !== this.contentId) return;
    if (!explanation) {
      const command = createElement("code", {}, "havana explain");
      return this.element.append(
        createNote("To limit its size, this file omits the explanation. ", command, " prints it."),
      );
    }
    this.element.append(
      ...renderPrediction(venue, explanation),
      ...renderInfluences(venue, explanation),
      ...renderNeighbours(venue, explanation),
    );
    if (venues.checkin_counts[venue]) this.appendHistogram(venue, explanation);
  }

  appendHistogram(venue, { hourly_checkins }) {
    const classIndices = [...new Set([venues.predicted_classes[venue], venues.labels[venue]])].filter(
      (index) => report.classes[index]?.profile_venue_count,
    );
    const chartTitle = classIndices.length ? "Check-ins by hour, compared with " : "Check-ins by hour";
    const chartContainer = createElement("div", { className: "chart small" });
    const dayLabels = ["Weekdays", "Weekends"].map((text) => createElement("span", {}, text));
    this.element.append(
      createElement("h4", {}, chartTitle, ...classIndices.map((index) => createChip(index))),
      chartContainer,
      createElement("p", { className: "note day-labels" }, ...dayLabels),
    );
    drawVenueHistogram(hourly_checkins, classIndices, chartContainer);
  }
}

function renderVenueHeader(venue, otherCount) {
  const name = venues.names[venue],
    visitorCount = venues.visitor_counts[venue];
  const visits = `${formatCount(venues.checkin_counts[venue], "check-in")} by ${formatCount(visitorCount, "visitor")}`;
  const summaryParts = [
    visitorCount ? visits : "No check-ins",
    describeNearestCity(getLocation(venue)),
    otherCount && `click again for ${formatCount(otherCount, "other venue")} here`,
  ];
  const categoryLine = createElement("p", { className: "category-line" });
  if (getFinalCategory(venue) !== NONE) {
    categoryLine.append(isLabelled(venue) ? "Given as " : "Predicted as ", createChip(getFinalCategory(venue)));
  }
  if (report.classes[venues.labels[venue]] && venues.predicted_classes[venue] !== NONE) {
    const agreement = isDisputed(venue) ? "disagrees" : "agrees";
    categoryLine.append(" ", createElement("em", { className: agreement }, `the model ${agreement}`));
  }
  const { positions, input_categories, categories } = lists.corrected,
    index = positions.indexOf(venue);
  const inputLabel = input_categories[index] ? ["“", isolateText(input_categories[index]), "”"] : ["no label"];
  return [
    createElement("h3", { id: name ? "venue-name" : "venue-id", tabIndex: -1 }, isolateText(getTitle(venue))),
    name ? createElement("p", { id: "venue-id" }, venues.ids[venue]) : "",
    createNote(summaryParts.filter(Boolean).join(" · ")),
    categoryLine,
    input_categories[index] === categories[index]
      ? ""
      : createNote("Corrected by --labels. The input has ", ...inputLabel, "."),
  ];
}

function renderPrediction(venue, { reasons: reason, top_classes, top_percentages }) {
  if (venues.predicted_classes[venue] === NONE) {
    return [
      createNote(venues.visitor_counts[venue] ? report.no_prediction_message : report.unvisited_no_prediction_message),
    ];
  }
  const rows = top_classes
    .filter((classIndex) => classIndex !== NONE)
    .map((classIndex, index) => {
      const style = `--colour: ${getCategoryColour(classIndex)}; --value: ${top_percentages[index]}%`;
      const meter = createElement("span", { className: "meter", style });
      return [isolateText(getCategoryName(classIndex)), meter, `${top_percentages[index]}%`];
    });
  return [reason ? createElement("p", { id: "reason" }, reason) : "", createGridTable("probabilities", rows)];
}

function renderInfluences(venue, { influences, words, word_influences }) {
  const heading = createElement("h4", {}, "Influence of each view");
  if (!report.source_titles.length) return [heading, createNote(report.no_influence_message)];
  if (!influences) return [];
  heading.append(", for or against ", createChip(venues.predicted_classes[venue]));
  const elements = [
    heading,
    createSignedBars("influences", report.source_titles, influences),
    createNote(INFLUENCE_NOTE),
  ];
  if (!words.length) return elements;
  const wordBars = createSignedBars("words", words.map(isolateText), word_influences);
  return [...elements, createElement("h4", {}, "Strongest words of the name"), wordBars];
}

function renderNeighbours(venue, { neighbour_counts, agreeing_tenths, neighbours, edge_values }) {
  const elements = report.neighbour_views.flatMap(({ title, unit }, viewIndex) => {
    const rows = (neighbours[viewIndex] ?? [])
      .filter((neighbour) => neighbour !== NONE)
      .map((neighbour, index) => {
        const value = edge_values[viewIndex][index];
        const edgeText =
          unit === "metre" ? `${report.mask_metres ? "about " : ""}${formatDistance(value)}` : formatCount(value, unit);
        return [createCategoryCell(neighbour), createVenueLink(neighbour), edgeText];
      });
    const counts = describeNeighbours(
      neighbour_counts[viewIndex],
      agreeing_tenths[viewIndex],
      venues.predicted_classes[venue],
    );
    return [createElement("h5", {}, title), createNote(...counts), createGridTable("neighbours", rows)];
  });
  return [
    createElement("h4", {}, "Neighbours in each view"),
    createNote("A category in italics is predicted."),
    ...elements,
  ];
}

// `counts` has the fields of NeighbourCounts in neighbours.py. A spatial view has only `agreeingTenths`.
function describeNeighbours(counts, agreeingTenths, predictedClass) {
  if (agreeingTenths === NONE) return ["None."];
  if (predictedClass === NONE) return [];
  const [labelledAgreeing, labelledOther, unlabelledAgreeing, unlabelledOther, hiddenCount] = counts;
  const labelledCount = labelledAgreeing + labelledOther,
    unlabelledCount = unlabelledAgreeing + unlabelledOther;
  const name = isolateText(getCategoryName(predictedClass));
  if (!(labelledCount + unlabelledCount)) {
    return [`About ${10 * agreeingTenths}% are `, name, " or predicted to be, counting any hidden ones."];
  }
  const total = formatCount(labelledCount + unlabelledCount, "venue") + (hiddenCount ? `, ${hiddenCount} hidden` : "");
  const parts = [
    labelledCount && `the label of ${labelledAgreeing} of ${labelledCount} labelled`,
    unlabelledCount && `predicted for ${unlabelledAgreeing} of ${unlabelledCount} unlabelled`,
  ];
  return [`${total}. `, name, ` is ${parts.filter(Boolean).join(", and ")}.`];
}

function createCategoryCell(venue) {
  if (getFinalCategory(venue) === NONE) return "";
  const chip = createChip(getFinalCategory(venue));
  return isLabelled(venue) ? chip : createElement("i", { title: "predicted" }, chip);
}

function createVenueLink(venue) {
  const title = [venues.names[venue], venues.ids[venue]].filter(Boolean).join("\n");
  const onclick = () => selectVenue(venue, { zoomsMap: true, focusesPanel: true });
  return createElement("button", { className: "link", title, onclick }, isolateText(getTitle(venue)));
}

// `encodedValues` holds the log-odds of each of `titles`. The bars share one axis.
function createSignedBars(className, titles, encodedValues) {
  const values = encodedValues.map((value) => value / report.units.log_odds);
  const negativeExtent = -Math.min(0, ...values);
  const range = Math.max(1, negativeExtent + Math.max(0, ...values));
  const rows = values.map((logOdds, index) => {
    const style = `--axis-offset: ${formatPercent(negativeExtent / range)}; --value: ${formatPercent(Math.abs(logOdds) / range)}`;
    const bar = createElement("span", { className: `signed-bar ${logOdds < 0 ? "negative" : ""}`, style });
    return [titles[index], bar, `${logOdds < 0 ? "−" : "+"}${Math.abs(logOdds).toFixed(2)}`];
  });
  return createGridTable(className, rows);
}
