// The keys and buttons that decide on the selected venue, and the download.

const CATEGORY_KEYS = "1234567890"; // for the largest categories

class ReviewActions {
  undoStack = []; // pairs of a venue and its previous decision

  constructor(table, decisions) {
    Object.assign(this, { table, decisions });
    // A placeholder for a hidden category is no name that --labels knows.
    const assignableClasses = report.class_order.filter((index) => report.classes[index].label_text);
    this.assignableNames = assignableClasses.map(getCategoryName);
    getElement("category-options").append(...this.assignableNames.map((name) => new Option(name, name)));
    getElement("category-keys").prepend(
      ...assignableClasses.slice(0, CATEGORY_KEYS.length).map((classIndex, index) => {
        const properties = {
          "aria-keyshortcuts": CATEGORY_KEYS[index],
          onclick: () => this.recordDecision(getCategoryName(classIndex)),
        };
        return createElement(
          "button",
          properties,
          createElement("kbd", {}, CATEGORY_KEYS[index]),
          " ",
          createChip(classIndex),
        );
      }),
    );
    getElement("accept").onclick = () => this.getSuggestion() && this.recordDecision(this.getSuggestion());
    getElement("keep").onclick = () =>
      getGivenCategory(selectedVenue) && this.recordDecision(getGivenCategory(selectedVenue));
    getElement("skip").onclick = () => this.recordDecision(null);
    getElement("undo").onclick = () => this.undoDecision();
    getElement("other-category").onkeydown = (event) => this.handleCategoryKey(event);
    getElement("other-category").oninput = ({ target }) => target.setCustomValidity("");
    getElement("download").onclick = () => this.downloadDecisions();
    getElement("explorer").addEventListener("keydown", (event) => this.handleShortcut(event));
    for (const name of ["select", "decision"]) handleEvent(name, () => this.updateControls());
  }

  getSuggestion() {
    const summary = report.classes[venues.predicted_classes[selectedVenue]];
    return summary?.label_text ? summary.name : "";
  }

  handleShortcut(event) {
    const isTyping = event.target.matches("input:not([type=radio], [type=range]), select");
    if (isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    // On a Cyrillic or Greek keyboard, `key` is another letter.
    const key = /^[ -~]+$/.test(event.key) ? event.key.toUpperCase() : event.code.replace("Key", "");
    const control = [...document.querySelectorAll("[aria-keyshortcuts]")].find(
      (each) => each.getAttribute("aria-keyshortcuts") === key,
    );
    if (!control) return;
    event.preventDefault();
    if (control.matches("input")) control.focus();
    else control.click();
  }

  handleCategoryKey(event) {
    const input = event.target,
      text = input.value.trim();
    if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
    event.preventDefault(); // the key would otherwise reach the row that gets the focus
    if (event.key === "Enter" && text) {
      const knownName = [...this.assignableNames, NO_LABEL_TEXT].find(
        (name) => name.toLowerCase() === text.toLowerCase(),
      );
      const isUnknown = !knownName && !report.allows_new_categories;
      input.setCustomValidity(
        selectedVenue === NONE ? "Select a venue first." : isUnknown ? "Choose a category of the taxonomy." : "",
      );
      if (!input.reportValidity()) return;
      this.recordDecision(knownName === NO_LABEL_TEXT && !isLabelled(selectedVenue) ? null : (knownName ?? text));
    }
    input.value = "";
    this.table.focusRow();
  }

  // Records `decision` for the selected venue and, if the table lists that, selects the next row.
  recordDecision(decision) {
    if (selectedVenue === NONE) return;
    const venue = selectedVenue,
      rowIndex = this.table.findSelectedRow();
    this.undoStack.push([venue, this.decisions.byVenue.get(venue)]);
    this.decisions.setDecision(venue, decision);
    if (rowIndex !== NONE) this.table.selectRow(rowIndex + 1);
    this.showLastDecision(venue);
  }

  // After a reload the stack is empty, and the selected venue's decision is removed.
  undoDecision() {
    const [venue, decision] = this.undoStack.pop() ?? [selectedVenue];
    if (venue === NONE) return;
    this.decisions.setDecision(venue, decision);
    selectVenue(venue, { zoomsMap: true });
    this.showLastDecision(venue);
  }

  showLastDecision(venue) {
    const description = this.decisions.describeDecision(venue) || "Undecided";
    getElement("last-decision").replaceChildren(isolateText(getTitle(venue)), ": ", isolateText(description));
  }

  downloadDecisions() {
    const newLabels = this.decisions.listNewLabels();
    if (!newLabels.length) return;
    const fileName = downloadLabels(newLabels);
    for (const [venue] of newLabels) this.decisions.storeDecision(venue, true);
    for (const element of document.querySelectorAll(".labels-file")) element.textContent = fileName;
    getElement("commands").hidden = false;
    getElement("commands").scrollIntoView({ block: "nearest" });
  }

  // `aria-disabled` keeps the focus on a button, which `disabled` would drop.
  updateControls() {
    const setEnabled = (element, isEnabled) => element.setAttribute("aria-disabled", !isEnabled);
    const labelCount = this.decisions.listNewLabels().length;
    for (const button of getElement("actions").querySelectorAll("button")) setEnabled(button, selectedVenue !== NONE);
    setEnabled(getElement("accept"), this.getSuggestion());
    setEnabled(getElement("keep"), getGivenCategory(selectedVenue));
    setEnabled(getElement("undo"), this.undoStack.length || this.decisions.byVenue.has(selectedVenue));
    setEnabled(getElement("download"), labelCount);
    getElement("download").textContent = `Download ${formatCount(labelCount, "label")}`;
    getElement("absent-decisions").hidden = !(this.decisions.absentCount && report.omits_venues);
  }
}
