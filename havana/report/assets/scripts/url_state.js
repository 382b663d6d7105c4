// Keeps the selection, the filters and the viewport in the URL's fragment, which a browser never sends to a server.

let selectedVenue = NONE;

const readUrlState = () => new URLSearchParams(location.hash.slice(1));

// An empty value removes its key.
function updateUrlState(values) {
  const state = readUrlState();
  for (const [key, value] of Object.entries(values)) {
    if (value) state.set(key, value);
    else state.delete(key);
  }
  try {
    history.replaceState(null, "", `#${String(state).replaceAll("%2F", "/")}`);
  } catch {
    // A notebook's frame has no URL, and Safari limits the rate of these calls.
  }
}

// `options` may hold `zoomsMap`, `focusesPanel`, and `otherCount`: the venues that another click would select.
function selectVenue(venue, options = {}) {
  selectedVenue = venue;
  updateUrlState({ venue: venues.ids[venue] });
  emitEvent("select", options);
}
