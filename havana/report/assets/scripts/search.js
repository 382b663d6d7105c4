// Finds venues by name or by the start of their id, cities, and coordinates.

const BASE_LETTERS = { Ø: "O", Ł: "L", Đ: "D", Ħ: "H", Æ: "AE", Œ: "OE" }; // letters that NFKD does not decompose
const MAX_VENUE_RESULTS = 50,
  MAX_CITY_RESULTS = 5;
const DEGREES_PATTERN = String.raw`([+-]?\d{1,3}(?:[.,]\d+)?)\s*(?:°\s*(?:([\d.]+)['′]\s*)?(?:([\d.]+)["″]\s*)?)?([NSEW])?`;
const COORDINATES_PATTERN = new RegExp(String.raw`^\(?${DEGREES_PATTERN}[\s,;/]+${DEGREES_PATTERN}\)?$`);

// Returns the key under which "Joe's Café" and "JOES CAFE" are equal. Upper case also merges ß with ss, and ς with σ.
function computeSearchKey(text) {
  const letters = text
    .normalize("NFKD")
    .toUpperCase()
    .replace(/[\p{M}\p{P}\p{Z}\p{C}\p{Sk}]/gu, "");
  return letters.replace(/[ØŁĐĦÆŒ]/g, (letter) => BASE_LETTERS[letter]) || text.trim();
}

// Returns the venues whose name contains `query` or whose id starts with it: exact matches first, then by visitors.
// If `query` is an id, it returns only the exact matches.
function findVenues(query) {
  venues.nameKeys ??= venues.names.map((name) => (name ? computeSearchKey(name) : ""));
  venues.idKeys ??= venues.ids.map((id) => id.toLowerCase());
  const nameKey = computeSearchKey(query),
    idKey = query.toLowerCase();
  const getExactness = (venue) =>
    venues.ids[venue] === query ? 2 : Number(venues.nameKeys[venue] === nameKey || venues.idKeys[venue] === idKey);
  const matches = allVenues
    .filter((venue) => venues.idKeys[venue].startsWith(idKey) || venues.nameKeys[venue].includes(nameKey))
    .sort((a, b) => getExactness(b) - getExactness(a) || venues.visitor_counts[b] - venues.visitor_counts[a]);
  return venues.ids[matches[0]] === query ? matches.filter(getExactness) : matches;
}

// Returns the cities with that name, perhaps followed by their region. Then come those that have it in another
// language, and those whose name starts with it. Within each group, the most populous is first.
function findCities(query) {
  cities.nameKeys ??= cities.name.map(computeSearchKey);
  cities.aliasKeys ??= cities.aliases.map((names) => names.split("\n").map(computeSearchKey));
  const key = computeSearchKey(query),
    allCities = [...cities.name.keys()];
  const exactMatches = [
    ...allCities.filter((city) => [cities.nameKeys[city], cities.nameKeys[city] + cities.region[city]].includes(key)),
    ...allCities.filter((city) => cities.aliasKeys[city]?.includes(key)),
  ];
  const prefixMatches = allCities.filter((city) => cities.nameKeys[city].startsWith(key));
  return { matches: [...new Set([...exactMatches, ...prefixMatches])], isExact: exactMatches.length > 0 };
}

// Returns the location in a text such as "37.77, -122.42" or 37°46'N 122°25'W, or null.
function parseCoordinates(text) {
  const match = text.toUpperCase().replaceAll("−", "-").match(COORDINATES_PATTERN);
  if (!match) return null;
  const values = [match.slice(1, 5), match.slice(5)].map(([degrees, minutes = 0, seconds = 0, hemisphere]) => {
    const magnitude = Math.abs(degrees.replace(",", ".")) + minutes / 60 + seconds / 3600;
    return degrees.startsWith("-") || ["S", "W"].includes(hemisphere) ? -magnitude : magnitude;
  });
  const isLongitudeFirst = Math.abs(values[0]) > 90 || ["E", "W"].includes(match[4]);
  const [latitude, longitude] = isLongitudeFirst ? values.reverse() : values;
  return Math.abs(latitude) <= 90 && Math.abs(longitude) <= 180 ? L.latLng(latitude, longitude) : null;
}

function showNoMatch(query) {
  getElement("search-query").textContent = query;
  getElement("search-status").hidden = false;
  getElement("search-status").scrollIntoView({ block: "nearest" });
}

class SearchBox {
  constructor(venueMap, panel) {
    Object.assign(this, { venueMap, panel });
    getElement("search-form").onkeydown = ({ key, isComposing, target }) => {
      if (key === "Enter" && !isComposing && target.value.trim()) this.runSearch(target.value.trim());
    };
    handleEvent("select", () => (getElement("search-status").hidden = true));
  }

  runSearch(query) {
    const venueMatches = findVenues(query),
      { matches: cityMatches, isExact } = findCities(query);
    const isId = venues.ids[venueMatches[0]] === query,
      location = isId ? null : parseCoordinates(query);
    const nameKey = computeSearchKey(query);
    // The start of an id may be the whole id of a hidden venue, so it selects nothing.
    const isName = venueMatches.some((venue) => venues.nameKeys[venue].includes(nameKey));
    if (venueMatches.length === 1 && (isId || (isName && !location && !cityMatches.length))) {
      return selectVenue(venueMatches[0], { zoomsMap: true });
    }
    selectVenue(NONE);
    if (location) this.venueMap.showLocation(location, STREET_ZOOM + 1);
    else if (isExact && !isId) this.showCity(cityMatches[0]);
    if (venueMatches.length || cityMatches.length) {
      this.listResults(query, venueMatches, cityMatches.slice(0, MAX_CITY_RESULTS));
    }
    if (!(isId || isName || location || cityMatches.length)) showNoMatch(query);
  }

  showCity(city) {
    this.venueMap.showLocation(getCityLocation(city), CITY_ZOOM);
  }

  listResults(query, venueMatches, cityMatches) {
    const cityRows = cityMatches.map((city) => {
      const link = createElement(
        "button",
        { className: "link", onclick: () => this.showCity(city) },
        cities.name[city],
      );
      return ["City", link, cities.region[city]];
    });
    const venueRows = venueMatches
      .slice(0, MAX_VENUE_RESULTS)
      .map((venue) => [
        createCategoryCell(venue),
        createVenueLink(venue),
        formatCount(venues.visitor_counts[venue], "visitor"),
      ]);
    const isTruncated = venueMatches.length > MAX_VENUE_RESULTS;
    this.panel.replaceContent(
      createElement("h3", {}, "Matches for “", isolateText(query), "”"),
      createGridTable("city-results", cityRows),
      createNote(
        formatCount(venueMatches.length, "venue"),
        isTruncated ? `, of which the first ${MAX_VENUE_RESULTS} are listed` : "",
      ),
      createGridTable("search-results", venueRows),
    );
    this.panel.revealHeading();
  }
}
