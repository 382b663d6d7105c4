// Entry point: connects the parts of the page.

function startExplorer() {
  const filters = new Filters(),
    decisions = new Decisions(),
    panel = new VenuePanel();
  const venueMap = new VenueMap(filters),
    table = new ReviewTable(filters, decisions);
  new SearchBox(venueMap, panel);
  new ReviewActions(table, decisions);

  function restoreState() {
    const state = readUrlState();
    for (const part of [filters, venueMap, table]) part.restoreState(state);
    const venue = venues.ids.indexOf(state.get("venue"));
    selectVenue(venue, { zoomsMap: !state.has("map") });
    if (venue !== NONE)
      table.focusRow(); // the keys work at once
    else if (state.has("venue")) showNoMatch(state.get("venue"));
    if (state.has("venue") && !state.has("map")) getElement("explorer").scrollIntoView();
  }
  addEventListener("hashchange", restoreState);
  restoreState();
}

if (allVenues.length) startExplorer();
if (getElement("calibration")) drawCalibration(report.calibration);
if (getElement("checkin-bins")) drawCheckinBins(report.checkin_bins);
drawClassProfiles();
getElement("loading").remove();
