// The rows and columns of the review tables. A row is an object with `venue`, and `index` in its entry of `lists`.

// `getValue` gives a row's sort key, and `renderCell` its content. A narrow screen omits a column that `isDetail`.
const createColumn = (title, getValue, renderCell = (row) => isolateText(getValue(row)), isDetail = false) => ({
  title,
  getValue,
  renderCell,
  isDetail,
});

function createNumberColumn(title, getValue, formatValue = formatInteger) {
  return createColumn(title, getValue, (row) => formatValue(getValue(row)), true);
}

function createCategoryColumn(title, labels) {
  const getValue = ({ venue }) => getCategoryName(labels[venue]);
  return createColumn(title, getValue, (row) => (getValue(row) ? createChip(labels[row.venue]) : ""));
}

// Returns `{ listRows, columns }` for each tab. The first column gives the default order.
function defineReviewLists(decisions) {
  const listRows = ({ positions }) => positions.map((venue, index) => ({ venue, index }));
  const createRankColumn = ({ ranks }) => createNumberColumn("Rank", ({ index }) => ranks[index]);
  const venueColumn = { ...createColumn("Venue", ({ venue }) => getTitle(venue)), isLink: true };
  const givenColumn = createCategoryColumn("Given", venues.labels);
  const suggestionColumns = [
    createCategoryColumn("Suggested", venues.predicted_classes),
    createNumberColumn("Confidence", ({ venue }) => venues.confidences[venue] / report.units.confidence, formatPercent),
    createNumberColumn("Check-ins", ({ venue }) => venues.checkin_counts[venue]),
    createColumn("Decision", ({ venue }) => decisions.describeDecision(venue)),
  ];
  const { suspects, label_next, corrected } = lists;
  return {
    suspects: {
      listRows: () => listRows(suspects),
      columns: [createRankColumn(suspects), venueColumn, givenColumn, ...suggestionColumns],
    },
    label_next: {
      listRows: () => listRows(label_next),
      columns: [
        createRankColumn(label_next),
        venueColumn,
        createColumn("For", ({ index }) => (label_next.is_audit[index] ? "audit" : "training")),
        ...suggestionColumns,
      ],
    },
    corrected: {
      listRows: () =>
        listRows(corrected).filter(({ index }) => corrected.categories[index] !== corrected.input_categories[index]),
      columns: [
        venueColumn,
        createColumn("In the input", ({ index }) => corrected.input_categories[index] || "no label"),
        createColumn("Corrected to", ({ index }) => corrected.categories[index] || "no label"),
        { ...suggestionColumns[0], isDetail: true },
        suggestionColumns.at(-1),
      ],
    },
    decided: {
      listRows: () => listRows({ positions: [...decisions.byVenue.keys()] }),
      columns: [venueColumn, givenColumn, ...suggestionColumns],
    },
  };
}
