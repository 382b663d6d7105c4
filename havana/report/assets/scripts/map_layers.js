// The layers of the map. x and y are Web Mercator coordinates from 0 to 1.

const TILE_SIZE = 256,
  MAX_ZOOM = 19;
const MAX_CIRCLES_PER_TILE = 2000; // more are drawn as squares, which is several times as fast
const SHUFFLE_STRIDE = 1_000_003; // a prime above the number of venues
const MAX_CITY_LABELS = 24;
const WORLD_BOUNDS = [
  [-85, -180],
  [85, 180],
];

const projectLocation = (location) => L.CRS.EPSG3857.latLngToPoint(location, 0).divideBy(TILE_SIZE);
const venuePoints = { x: new Float64Array(allVenues.length), y: new Float64Array(allVenues.length) };
for (const venue of allVenues)
  ({ x: venuePoints.x[venue], y: venuePoints.y[venue] } = projectLocation(getLocation(venue)));
// The venues are sorted by visitors, which must not determine the draw order.
const drawOrder = allVenues.map((index) => (index * SHUFFLE_STRIDE) % allVenues.length);

// Draws the venues on canvas tiles, because Leaflet's markers become slow beyond a few thousand.
class VenueLayer extends L.GridLayer {
  setVenues(shownVenues) {
    this.venues = shownVenues;
    [this.xs, this.ys] = [venuePoints.x, venuePoints.y].map((values) => shownVenues.map((venue) => values[venue]));
    this.redraw();
  }

  createTile({ x: column, y: row, z: zoom }) {
    const size = Math.round(TILE_SIZE * devicePixelRatio),
      worldSize = TILE_SIZE * 2 ** zoom;
    const canvas = createElement("canvas", { width: size, height: size }),
      context = canvas.getContext("2d");
    const radius = zoom >= 14 || this.venues.length < 500 ? 4.5 : zoom >= 11 || this.venues.length < 20_000 ? 3 : 2;
    const margin = Math.ceil(radius),
      width = TILE_SIZE + 2 * margin;
    const venuesByPixel = new Map(); // one per pixel, which bounds the time to draw
    for (let index = 0; index < this.venues.length; index++) {
      const x = this.xs[index] * worldSize - column * TILE_SIZE + margin;
      const y = this.ys[index] * worldSize - row * TILE_SIZE + margin;
      if (x >= 0 && x < width && y >= 0 && y < width)
        venuesByPixel.set(Math.floor(y) * width + Math.floor(x), this.venues[index]);
    }
    context.scale(size / TILE_SIZE, size / TILE_SIZE);
    for (const [pixel, venue] of venuesByPixel) {
      const x = (pixel % width) - margin,
        y = Math.floor(pixel / width) - margin;
      context.fillStyle = getCategoryColour(getFinalCategory(venue));
      if (venuesByPixel.size > MAX_CIRCLES_PER_TILE) {
        context.fillRect(x - 1, y - 1, 3, 3);
      } else {
        context.beginPath();
        context.arc(x + 0.5, y + 0.5, radius, 0, 2 * Math.PI);
        context.fill();
      }
    }
    return canvas;
  }
}

// Draws the rings in the viewport. Projecting all of them would take most of the time of each zoom.
class OutlineLayer extends L.LayerGroup {
  // Each ring is delta-encoded: longitude and latitude alternate, in units of `step` degrees.
  constructor({ step, rings }, pane) {
    super();
    const style = { color: "#aab4c0", weight: 1, fillColor: "white", fillOpacity: 1 };
    const options = { ...style, interactive: false, renderer: L.canvas({ pane }) };
    this.polygons = rings.map((ring) => {
      const decodeAxis = (axis) =>
        decodeDeltas(
          ring.filter((_, index) => index % 2 === axis),
          1 / step,
        );
      const longitudes = decodeAxis(0);
      return L.polygon(
        decodeAxis(1).map((latitude, index) => [latitude, longitudes[index]]),
        options,
      );
    });
  }

  setViewport(bounds) {
    for (const polygon of this.polygons) {
      if (!bounds.intersects(polygon.getBounds())) this.removeLayer(polygon);
      else if (!this.hasLayer(polygon)) this.addLayer(polygon);
    }
  }
}

// Returns markers for the most populous cities in the viewport whose labels do not overlap.
function createCityLabels(map) {
  const viewport = map.getBounds(),
    boxes = [],
    markers = [];
  for (let city = 0; city < cities.name.length && markers.length < MAX_CITY_LABELS; city++) {
    const location = getCityLocation(city);
    if (!viewport.contains(location)) continue;
    const centre = map.latLngToContainerPoint(location),
      halfSize = [12 + 3.5 * cities.name[city].length, 14];
    const box = L.bounds(centre.subtract(halfSize), centre.add(halfSize));
    if (boxes.some((other) => other.overlaps(box))) continue;
    boxes.push(box);
    const icon = L.divIcon({
      className: "city-label",
      html: createElement("span", {}, cities.name[city]),
      iconSize: [0, 0],
    });
    markers.push(L.marker(location, { icon, pane: "cities", interactive: false, keyboard: false }));
  }
  return markers;
}

function createBasemapLayer({ url, attribution, max_zoom }) {
  const link = '<a href="https://www.openstreetmap.org/copyright" target="_blank" rel="noopener">$&</a>';
  const attributionHtml = createElement("span", {}, attribution).innerHTML.replace("OpenStreetMap", link);
  const options = {
    className: "basemap",
    maxZoom: MAX_ZOOM,
    maxNativeZoom: max_zoom,
    noWrap: true,
    bounds: WORLD_BOUNDS,
  };
  return L.tileLayer(url, { ...options, attribution: attributionHtml, referrerPolicy: "origin" });
}
