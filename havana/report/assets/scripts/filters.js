// The filters of the map. The confidence threshold applies to new labels only, whatever the other filters are.

const LABEL_FILTERS = {
  all: () => true,
  given: isLabelled,
  predicted: (venue) => !isLabelled(venue),
  disputed: isDisputed,
};

// The precisions that some threshold reaches, in ascending order. The first entry accepts every label.
const PRECISION_STEPS = [
  { percent: 0, minConfidence: 0 },
  ...Object.entries(report.thresholds)
    .filter(([, threshold]) => threshold)
    .map(([precision, { min_confidence }]) => ({
      percent: Math.round(100 * precision),
      minConfidence: Math.round(min_confidence * report.units.confidence),
    }))
    .sort((a, b) => a.percent - b.percent),
];

class Filters {
  constructor() {
    const addInputListener = (id, eventName, listener) =>
      getElement(id)?.addEventListener(eventName, (event) => listener(event.target));
    addInputListener("label-filter", "change", ({ value }) => this.updateFilters({ labelFilter: value }));
    addInputListener("category", "change", ({ value }) => this.updateFilters({ category: Number(value) }));
    addInputListener("precision", "input", ({ value }) => this.updateFilters(PRECISION_STEPS[value]));
    addInputListener("confidence", "change", ({ value }) => this.updateFilters(parseConfidence(value)));
    getElement("category").append(...report.classes.map(({ name }, index) => new Option(name, index)));
    for (const button of getElement("legend").querySelectorAll("button")) {
      button.onclick = () =>
        this.updateFilters({ category: Number(button.value) === this.category ? NONE : Number(button.value) });
    }
  }

  restoreState(state) {
    const step = PRECISION_STEPS.slice(1).find(({ percent }) => percent === Number(state.get("precision")));
    this.updateFilters({
      labelFilter: Object.hasOwn(LABEL_FILTERS, state.get("show")) ? state.get("show") : "all",
      category: report.classes.findIndex(({ name }) => name === state.get("category")),
      ...(step ?? parseConfidence(state.get("confidence"))),
    });
  }

  // `values` may hold `labelFilter`, `category`, and `minConfidence` with the `percent` that it was chosen for.
  updateFilters(values) {
    const { labelFilter, category, minConfidence, percent } = Object.assign(this, values);
    document.querySelector(`#label-filter [value=${labelFilter}]`).checked = true;
    getElement("category").value = category;
    for (const button of getElement("legend").querySelectorAll("button")) {
      button.setAttribute("aria-pressed", Number(button.value) === category);
    }
    if (getElement("confidence")) this.showThreshold();
    updateUrlState({
      show: labelFilter !== "all" && labelFilter,
      category: getCategoryName(category),
      precision: percent,
      confidence: !percent && minConfidence / report.units.confidence,
    });
    emitEvent("filter");
  }

  showThreshold() {
    const { minConfidence, percent } = this,
      counts = venues.confidence_counts;
    getElement("confidence").value = minConfidence / report.units.confidence;
    if (getElement("precision")) {
      const index = PRECISION_STEPS.findLastIndex((step) =>
        percent ? step.percent === percent : step.minConfidence <= minConfidence,
      );
      const text = index ? `${PRECISION_STEPS[index].percent}%` : "any";
      Object.assign(getElement("precision"), { max: PRECISION_STEPS.length - 1, value: index });
      getElement("precision").setAttribute("aria-valuetext", text);
      getElement("precision-value").textContent = text;
    }
    const keptCount = sumValues(counts.slice(minConfidence));
    const hiddenCount = keptCount - allVenues.filter((venue) => this.isKeptPrediction(venue)).length;
    getElement("kept-count").replaceChildren(
      createElement(
        "strong",
        {},
        `keeps ${formatInteger(keptCount)} of ${formatCount(sumValues(counts), "new label")}`,
      ),
      hiddenCount ? `, ${formatInteger(hiddenCount)} of them not on the map` : "",
    );
  }

  isKeptPrediction(venue) {
    return (
      !isLabelled(venue) && venues.predicted_classes[venue] !== NONE && venues.confidences[venue] >= this.minConfidence
    );
  }

  matchesCategory(venue) {
    return this.category === NONE || getFinalCategory(venue) === this.category;
  }

  matchesAll(venue) {
    const isConfident = isLabelled(venue) || venues.confidences[venue] >= this.minConfidence;
    return isConfident && this.matchesCategory(venue) && LABEL_FILTERS[this.labelFilter](venue);
  }
}

// Returns the values for `updateFilters`. A number above 1 is a percentage.
function parseConfidence(text) {
  const value = Math.max(Number(text) || 0, 0),
    fraction = Math.min(value > 1 ? value / 100 : value, 1);
  return { percent: 0, minConfidence: Math.round(fraction * report.units.confidence) };
}
