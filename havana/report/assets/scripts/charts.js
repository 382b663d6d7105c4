// The charts, as SVG.

const HOURS = [...Array(24).keys()];
const PROFILE_PAGE_SIZE = 12;
const WEEKEND_OFFSET = 27; // x of weekend hour 0 in a venue's chart, which leaves a gap after the weekday hours
const FRACTION_TICKS = [0, 0.2, 0.4, 0.6, 0.8, 1];

function appendShape(parent, tag, attributes, text = "") {
  const shape = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  shape.textContent = text;
  return shape;
}

// A chart that fills `container`. The ticks are pairs of a value and its text, and the y axis starts at 0.
class Chart {
  constructor(container, { description, xRange: [minX, maxX], maxY, xTicks, yTicks = [], xTitle = "", yTitle = "" }) {
    const { clientWidth: width, clientHeight: height } = container;
    const left = yTitle ? 56 : 2,
      bottom = height - (xTitle ? 40 : 18);
    this.scaleX = (x) => left + ((x - minX) / (maxX - minX)) * (width - left - 2);
    this.scaleY = (y) => bottom * (1 - y / (1.08 * maxY));
    this.svg = appendShape(container, "svg", {
      viewBox: `0 0 ${width} ${height}`,
      role: "img",
      "aria-label": description,
    });
    for (const y of new Set([0, ...yTicks.map(([y]) => y)]))
      this.drawLine([minX, maxX], [y, y], { class: "grid-line" });
    for (const [x, text] of xTicks) appendShape(this.svg, "text", { x: this.scaleX(x), y: bottom + 15 }, text);
    for (const [y, text] of yTicks) appendShape(this.svg, "text", { x: left - 20, y: this.scaleY(y) + 4 }, text);
    appendShape(this.svg, "text", { x: (left + width) / 2, y: height - 4 }, xTitle);
    appendShape(this.svg, "text", { transform: `translate(11 ${bottom / 2}) rotate(-90)` }, yTitle);
  }

  drawLine(xs, ys, attributes) {
    const points = xs.map((x, index) => `${this.scaleX(x)},${this.scaleY(ys[index])}`).join(" ");
    appendShape(this.svg, "polyline", { points, ...attributes });
  }

  drawBar(x, y, className, tooltip) {
    const left = this.scaleX(x - 0.38),
      top = this.scaleY(y);
    const size = { width: this.scaleX(x + 0.38) - left, height: this.scaleY(0) - top };
    appendShape(appendShape(this.svg, "rect", { x: left, y: top, ...size, class: className }), "title", {}, tooltip);
  }
}

// Draws the reliability diagram from `calibration` of metrics.json.
function drawCalibration({ bins }) {
  const ticks = FRACTION_TICKS.map((fraction) => [fraction, formatPercent(fraction)]);
  const tooltips = bins.map(
    (bin) =>
      `At a confidence of ${formatPercent(bin.confidence)}, ${formatPercent(bin.accuracy)} of ${formatCount(bin.venues, "venue")} are correct.`,
  );
  const chart = new Chart(getElement("calibration"), {
    description: tooltips.join(" "),
    xRange: [0, 1.04],
    maxY: 1,
    xTicks: ticks,
    yTicks: ticks,
    xTitle: "Confidence",
    yTitle: "Accuracy",
  });
  chart.drawLine([0, 1], [0, 1], { class: "reference-line" });
  chart.drawLine(
    bins.map((bin) => bin.confidence),
    bins.map((bin) => bin.accuracy),
    { stroke: "var(--accent)" },
  );
  const maxVenueCount = Math.max(...bins.map((bin) => bin.venues));
  bins.forEach((bin, index) => {
    const centre = { cx: chart.scaleX(bin.confidence), cy: chart.scaleY(bin.accuracy) };
    const marker = appendShape(chart.svg, "circle", { ...centre, r: 2.5 + 7 * Math.sqrt(bin.venues / maxVenueCount) });
    appendShape(marker, "title", {}, tooltips[index]);
  });
}

// Draws macro F1 by number of check-ins.
function drawCheckinBins(bins) {
  const tooltips = bins.map(
    (bin) =>
      `${bin.checkins} check-ins: macro F1 ${bin.macro_f1.toFixed(2)} and accuracy ${formatPercent(bin.accuracy)} on ${formatCount(bin.venues, "venue")}.`,
  );
  const chart = new Chart(getElement("checkin-bins"), {
    description: tooltips.join(" "),
    xRange: [-0.5, bins.length - 0.5],
    maxY: 1,
    xTitle: "Check-ins",
    yTitle: "Macro F1",
    xTicks: bins.map((bin, index) => [index, bin.checkins]),
    yTicks: FRACTION_TICKS.map((y) => [y, y.toFixed(1)]),
  });
  bins.forEach(({ macro_f1 }, index) => {
    chart.drawBar(index, macro_f1, "score-bar", tooltips[index]);
    appendShape(chart.svg, "text", { x: chart.scaleX(index), y: chart.scaleY(macro_f1) - 4 }, macro_f1.toFixed(2));
  });
}

// `dayOffsets` holds the x of each day's hour 0.
function createHourlyChart(container, description, maxY, dayOffsets) {
  const xTicks = dayOffsets.flatMap((offset) => [0, 6, 12, 18].map((hour) => [offset + hour, `${hour}h`]));
  return new Chart(container, { description, xRange: [-1.5, dayOffsets.at(-1) + 24], maxY, xTicks });
}

const findPeakHour = (values) => values.indexOf(Math.max(...values)) % 24;

function drawClassProfile({ class_index, colour, hourly_profile, profile_venue_count }) {
  const container = createElement("div", { className: "chart small" });
  const subtitle = createElement("small", {}, formatCount(profile_venue_count, "venue"));
  const title = createElement("h3", {}, createChip(class_index), subtitle);
  getElement("profiles").append(createElement("div", { className: "card", tabIndex: -1 }, title, container));
  // Per day, so that 5 weekdays are comparable with 2 weekend days.
  const weekday = hourly_profile.slice(0, 24).map((fraction) => fraction / 5);
  const weekend = hourly_profile.slice(24).map((fraction) => fraction / 2);
  const description = `Check-ins peak at ${findPeakHour(weekday)}h on weekdays, and ${findPeakHour(weekend)}h on weekends.`;
  const chart = createHourlyChart(container, description, Math.max(...weekday, ...weekend), [0]);
  chart.drawLine([0, ...HOURS, 23], [0, ...weekday, 0], { style: `fill: ${colour}; opacity: 0.12` });
  chart.drawLine(HOURS, weekday, { stroke: colour });
  chart.drawLine(HOURS, weekend, { stroke: colour, "stroke-dasharray": "4 3" });
}

function drawClassProfiles() {
  const pendingClasses = report.class_order
    .map((index) => report.classes[index])
    .filter((each) => each.profile_venue_count);
  const moreButton = getElement("more-profiles");
  const drawNextPage = () => {
    pendingClasses.splice(0, PROFILE_PAGE_SIZE).forEach(drawClassProfile);
    moreButton.hidden = !pendingClasses.length;
  };
  getElement("profiles").parentNode.hidden = !pendingClasses.length;
  moreButton.onclick = () => {
    const cards = getElement("profiles").children,
      firstNewIndex = cards.length;
    drawNextPage();
    cards[firstNewIndex].focus();
  };
  drawNextPage();
}

// Draws a venue's 48 hourly counts as bars, and the profiles of `classIndices` as lines scaled to the same maximum.
function drawVenueHistogram(hourlyCheckins, classIndices, container) {
  const dayOffsets = [0, WEEKEND_OFFSET],
    maxCount = Math.max(...hourlyCheckins);
  const chart = createHourlyChart(
    container,
    `Check-ins peak at ${findPeakHour(hourlyCheckins)}h.`,
    maxCount,
    dayOffsets,
  );
  dayOffsets.forEach((offset, day) => {
    const selectDay = (values) => values.slice(24 * day, 24 * day + 24);
    selectDay(hourlyCheckins).forEach((count, hour) =>
      chart.drawBar(offset + hour, count, "count-bar", `${hour}h: ${formatCount(count, "check-in")}`),
    );
    for (const { hourly_profile, colour } of classIndices.map((index) => report.classes[index])) {
      const scaled = hourly_profile.map((fraction) => (maxCount * fraction) / Math.max(...hourly_profile));
      chart.drawLine(
        HOURS.map((hour) => offset + hour),
        selectDay(scaled),
        { stroke: colour },
      );
    }
  });
}
