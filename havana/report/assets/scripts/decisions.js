// The reader's decisions. They are stored in the browser, where all reports of the same input share them.

const STORAGE_PREFIX = `havana:${report.data_set_id}:`;
const MAX_VENUE_SHIFT_METRES = 150;

const getGivenCategory = (venue) => getCategoryName(venues.labels[venue]);

// A decision is a category, which equals the given one if that is kept, or null for a skipped venue.
class Decisions {
  byVenue = new Map();
  absentCount = 0; // of new labels that are not downloaded, for venues that this report hides

  constructor() {
    this.accessStorage(() => this.loadStored());
    addEventListener("storage", () => {
      this.loadStored(); // another tab has changed them
      emitEvent("decision");
    });
  }

  // One key per venue, so that two tabs never overwrite each other's decisions.
  loadStored() {
    const entries = new Map(
      Object.keys(localStorage)
        .filter((key) => key.startsWith(STORAGE_PREFIX))
        .map((key) => [key.slice(STORAGE_PREFIX.length), JSON.parse(localStorage.getItem(key))]),
    );
    this.byVenue.clear();
    for (const venue of entries.size ? allVenues : []) {
      const entry = entries.get(venues.ids[venue]);
      if (entry && isEntryCurrent(entry, venue)) this.byVenue.set(venue, entry.decision);
      entries.delete(venues.ids[venue]);
    }
    const isPending = ({ given, decision, isDownloaded }) => !isDownloaded && decision !== null && decision !== given;
    this.absentCount = [...entries.values()].filter(isPending).length;
  }

  // An undefined `decision` removes the venue's.
  setDecision(venue, decision) {
    if (decision === undefined) this.byVenue.delete(venue);
    else this.byVenue.set(venue, decision);
    this.storeDecision(venue, false);
    emitEvent("decision");
  }

  storeDecision(venue, isDownloaded) {
    const key = STORAGE_PREFIX + venues.ids[venue],
      decision = this.byVenue.get(venue);
    const location = [venues.latitudes[venue], venues.longitudes[venue]].map((degrees) => Number(degrees.toFixed(3)));
    const entry = { decision, isDownloaded, given: getGivenCategory(venue), location, maskMetres: report.mask_metres };
    this.accessStorage(() => {
      if (decision === undefined) localStorage.removeItem(key);
      else localStorage.setItem(key, JSON.stringify(entry));
    });
  }

  // Returns the [venue, category] pairs that change or add a label.
  listNewLabels() {
    return [...this.byVenue].filter(([venue, decision]) => decision !== null && decision !== getGivenCategory(venue));
  }

  describeDecision(venue) {
    const decision = this.byVenue.get(venue);
    if (decision === undefined) return "";
    return decision === null ? "Skipped" : decision === getGivenCategory(venue) ? "Kept" : `→ ${decision}`;
  }

  // A notebook's frame has no storage, and the reader may have disabled or filled it.
  accessStorage(operation) {
    try {
      operation();
    } catch {
      getElement("storage-warning").hidden = false;
    }
  }
}

// If the label has changed, a run has applied this decision or a later one. If the venue has moved, another data set or
// another clustering of stays has reused its id.
function isEntryCurrent({ given, location, maskMetres }, venue) {
  const maxMetres = MAX_VENUE_SHIFT_METRES + (maskMetres ?? 0) + (report.mask_metres ?? 0);
  return given === getGivenCategory(venue) && getLocation(venue).distanceTo(location) <= maxMetres;
}
