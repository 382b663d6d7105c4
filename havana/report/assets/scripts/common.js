// Helpers for text and elements, and the events that connect the parts of the page.

const getElement = (id) => document.getElementById(id);
const sumValues = (values) => values.reduce((total, value) => total + value, 0);
const formatInteger = (value) => value.toLocaleString("en");
const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;
const formatCount = (count, noun) => `${formatInteger(count)} ${noun}${count === 1 ? "" : "s"}`;
const formatDistance = (metres) =>
  metres < 1000 ? `${Math.round(metres)} m` : `${formatInteger(Math.round(metres / 100) / 10)} km`;

// String children become text nodes. Ids, names and categories are untrusted, so they enter the page only this way, and
// are never passed to Leaflet as strings. A key with a hyphen sets an attribute, and any other a property.
function createElement(tag, properties, ...children) {
  const element = document.createElement(tag);
  for (const [key, value] of Object.entries(properties)) {
    if (key.includes("-")) element.setAttribute(key, value);
    else element[key] = value;
  }
  element.append(...children);
  return element;
}

// Isolates the direction of `text`, so that a right-to-left name does not reorder the text around it.
const isolateText = (text) => createElement("bdi", {}, text);
const createNote = (...children) => createElement("p", { className: "note" }, ...children);

// Returns a category's name with a dot of its colour.
function createChip(label, name = getCategoryName(label)) {
  const style = `--colour: ${getCategoryColour(label)}`;
  return createElement("span", { className: "chip", style, title: name }, isolateText(name));
}

// Each of `rows` has three cells: a title, a bar or link, and a value.
function createGridTable(className, rows) {
  const cells = rows.flat().map((content) => createElement("div", {}, content));
  return createElement("div", { className: `grid-table ${className}` }, ...cells);
}

// "filter": the filters have changed. "select": see `selectVenue`. "decision": a review decision has changed.
const pageEvents = new EventTarget();
const emitEvent = (name, detail) => pageEvents.dispatchEvent(new CustomEvent(name, { detail }));
const handleEvent = (name, listener) => pageEvents.addEventListener(name, (event) => listener(event.detail));
