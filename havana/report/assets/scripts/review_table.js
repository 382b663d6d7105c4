// The table of one review list: sorted, filtered by category, and one page at a time.

const ROWS_PER_PAGE = 7;
const collator = new Intl.Collator(undefined, { numeric: true });

class ReviewTable {
  constructor(filters, decisions) {
    Object.assign(this, {
      filters,
      decisions,
      definitions: defineReviewLists(decisions),
      element: getElement("review-table"),
    });
    getElement("review-tabs").onchange = ({ target }) => this.showList(target.value, 0, false);
    getElement("previous-page").onclick = () => this.selectPage(this.pageIndex - 1);
    getElement("next-page").onclick = () => this.selectPage(this.pageIndex + 1);
    this.element.onkeydown = (event) => {
      const offset = { ArrowDown: 1, ArrowUp: -1, PageDown: ROWS_PER_PAGE, PageUp: -ROWS_PER_PAGE }[event.key];
      if (!offset || !this.rows.length) return;
      event.preventDefault();
      this.selectRow(
        this.findSelectedRow() === NONE ? this.pageIndex * ROWS_PER_PAGE : this.findSelectedRow() + offset,
      );
    };
    handleEvent("filter", () => this.listName && this.category !== filters.category && this.updateRows());
    handleEvent("select", () => this.showSelectedRow());
    // The other lists keep their order, so that a row does not move away when it is decided.
    handleEvent("decision", () => (this.listName === "decided" ? this.updateRows() : this.showPage(this.pageIndex)));
  }

  restoreState(state) {
    const names = [...getElement("review-tabs").querySelectorAll("input")].map((input) => input.value);
    const sortNumber = parseInt(state.get("sort")) || 1; // of the column, from 1. Negative means descending
    this.showList(
      names.includes(state.get("list")) ? state.get("list") : names[0],
      Math.abs(sortNumber) - 1,
      sortNumber < 0,
    );
  }

  showList(listName, sortIndex, isDescending) {
    const { columns } = this.definitions[listName];
    Object.assign(this, { listName, columns, sortIndex: Math.min(sortIndex, columns.length - 1), isDescending });
    getElement("review-tabs").querySelector(`[value=${listName}]`).checked = true;
    for (const note of document.querySelectorAll("[data-list]")) note.hidden = note.dataset.list !== listName;
    const sortNumber = (isDescending ? -1 : 1) * (this.sortIndex + 1);
    updateUrlState({ list: listName, sort: sortNumber !== 1 && sortNumber });
    this.updateRows();
  }

  // Shows the page of the selected venue, or else that of the first undecided one.
  updateRows() {
    const { getValue } = this.columns[this.sortIndex],
      sign = this.isDescending ? -1 : 1;
    this.category = this.filters.category;
    this.rows = this.definitions[this.listName].listRows().filter(({ venue }) => this.filters.matchesCategory(venue));
    for (const row of this.rows) row.sortKey = getValue(row);
    this.rows.sort(({ sortKey: a }, { sortKey: b }) => sign * (typeof a === "string" ? collator.compare(a, b) : a - b));
    this.showPage(Math.floor(this.rows.findIndex(({ venue }) => !this.decisions.byVenue.has(venue)) / ROWS_PER_PAGE));
    this.showSelectedRow();
  }

  findSelectedRow() {
    return this.rows.findIndex(({ venue }) => venue === selectedVenue);
  }

  selectRow(rowIndex) {
    selectVenue(this.rows[Math.max(0, Math.min(rowIndex, this.rows.length - 1))].venue, { zoomsMap: true });
  }

  // A key decides on the selected venue, so that must not stay behind on another page.
  selectPage(pageIndex) {
    if (this.rows[pageIndex * ROWS_PER_PAGE]) this.selectRow(pageIndex * ROWS_PER_PAGE);
  }

  showSelectedRow() {
    const rowIndex = this.findSelectedRow();
    this.showPage(rowIndex === NONE ? this.pageIndex : Math.floor(rowIndex / ROWS_PER_PAGE));
  }

  showPage(pageIndex) {
    const lastPageIndex = Math.max(0, Math.ceil(this.rows.length / ROWS_PER_PAGE) - 1);
    this.pageIndex = Math.max(0, Math.min(pageIndex, lastPageIndex));
    const start = this.pageIndex * ROWS_PER_PAGE,
      pageRows = this.rows.slice(start, start + ROWS_PER_PAGE);
    const {
      tHead: head,
      tBodies: [body],
    } = this.element;
    const [wasHeadFocused, wasBodyFocused] = [head, body].map((part) => part.contains(document.activeElement));
    head.replaceChildren(
      createElement("tr", {}, ...this.columns.map((column, index) => this.renderHeader(column, index))),
    );
    body.replaceChildren(...pageRows.map((row) => this.renderRow(row)));
    // Only one row is a tab stop, so that the focus is never on another row than the selected one.
    (body.querySelector("[aria-current] button") ?? body.querySelector("button"))?.removeAttribute("tabindex");
    if (wasHeadFocused) head.querySelector("[aria-sort] button").focus({ preventScroll: true });
    if (wasBodyFocused) this.focusRow();
    const range = `${formatInteger(start + 1)} to ${formatInteger(start + pageRows.length)} of ${formatInteger(this.rows.length)}`;
    const suffix = this.category === NONE ? [] : [" in ", isolateText(getCategoryName(this.category))];
    getElement("page-range").replaceChildren(pageRows.length ? range : "No rows", ...suffix);
    getElement("previous-page").setAttribute("aria-disabled", this.pageIndex === 0);
    getElement("next-page").setAttribute("aria-disabled", this.pageIndex === lastPageIndex);
  }

  focusRow() {
    const [body] = this.element.tBodies;
    (body.querySelector("[aria-current] button") ?? this.element).focus({ preventScroll: true });
  }

  renderHeader({ title, isDetail, isLink }, index) {
    const isSorted = index === this.sortIndex;
    const onclick = () => {
      selectVenue(NONE); // so that the table starts at the top of the new order
      this.showList(this.listName, index, isSorted && !this.isDescending);
    };
    const sortState = isSorted ? { "aria-sort": this.isDescending ? "descending" : "ascending" } : {};
    const className = isDetail ? "detail-column" : isLink ? "venue-column" : "";
    return createElement("th", { scope: "col", className, ...sortState }, createElement("button", { onclick }, title));
  }

  renderRow(row) {
    const cells = this.columns.map(({ renderCell, isDetail, isLink }) => {
      const linkProperties = { className: "link", title: venues.ids[row.venue], tabIndex: -1 };
      const content = isLink ? createElement("button", linkProperties, renderCell(row)) : renderCell(row);
      return createElement("td", { className: isDetail ? "detail-column" : "" }, content);
    });
    const onclick = () => {
      selectVenue(row.venue, { zoomsMap: true });
      this.focusRow();
    };
    return createElement("tr", { onclick, ...(row.venue === selectedVenue && { "aria-current": true }) }, ...cells);
  }
}
