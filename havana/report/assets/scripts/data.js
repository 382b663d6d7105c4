// The embedded data. A venue is its position in the arrays of `venues`, which venue_data.py describes.

const NONE = -1; // no venue, label or prediction

async function decompressJson(element) {
  const text = atob(element.textContent),
    bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

function decodeDeltas(deltas, unitsPerDegree) {
  let total = 0;
  return deltas.map((delta) => (total += delta) / unitsPerDegree);
}

const report = JSON.parse(getElement("report-data").textContent);
const { venues, lists, cities, outlines } = await decompressJson(getElement("venue-data"));
Object.assign(venues, JSON.parse(getElement("name-data").textContent), {
  latitudes: decodeDeltas(venues.latitude_deltas, report.units.degree),
  longitudes: decodeDeltas(venues.longitude_deltas, report.units.degree),
});
const allVenues = venues.ids.map((_, venue) => venue);
const categoryNames = [...report.classes.map((summary) => summary.name), ...venues.unknown_categories];

const getCategoryName = (label) => categoryNames[label] ?? "";
const getCategoryColour = (label) => report.classes[label]?.colour ?? report.default_colour;
const getTitle = (venue) => venues.names[venue] ?? venues.ids[venue];
const getLocation = (venue) => L.latLng(venues.latitudes[venue], venues.longitudes[venue]);
const getCityLocation = (city) => L.latLng(cities.latitude[city], cities.longitude[city]);
const isLabelled = (venue) => venues.labels[venue] !== NONE;
const getFinalCategory = (venue) => (isLabelled(venue) ? venues.labels[venue] : venues.predicted_classes[venue]);

function isDisputed(venue) {
  const label = venues.labels[venue],
    predictedClass = venues.predicted_classes[venue];
  return label !== NONE && label < report.classes.length && predictedClass !== NONE && predictedClass !== label;
}

const explanationElements = document.querySelectorAll(".explanation-data");
let lastBatch = { index: NONE };

// Returns the entries of `venue` in the fields of Explanations in explanations.py, or null if the file omits them.
async function loadExplanation(venue) {
  const index = Math.floor(venue / report.batch_size);
  if (index >= explanationElements.length) return null;
  if (index !== lastBatch.index) lastBatch = { index, promise: decompressJson(explanationElements[index]) };
  const columns = Object.entries(await lastBatch.promise);
  return Object.fromEntries(columns.map(([field, values]) => [field, values[venue % report.batch_size]]));
}

// Returns a text such as "1.2 km from Oakland, CA", or "" if the report has no city.
function describeNearestCity(location) {
  const longitudeScale = Math.cos((location.lat * Math.PI) / 180);
  const getDegrees = (city) =>
    Math.hypot(cities.latitude[city] - location.lat, (cities.longitude[city] - location.lng) * longitudeScale);
  if (!cities.name.length) return "";
  const city = cities.name.reduce(
    (nearest, _, other) => (getDegrees(other) < getDegrees(nearest) ? other : nearest),
    0,
  );
  const metres = Math.max(100, 100 * Math.round(location.distanceTo(getCityLocation(city)) / 100));
  return `${formatDistance(metres)} from ${cities.name[city]}, ${cities.region[city]}`;
}
