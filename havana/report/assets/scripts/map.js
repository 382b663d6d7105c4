// The map: its viewport, its controls, and picking a venue by pointer or keyboard.

const CLICK_RADIUS_PX = 14;
const MIN_ZOOM = 1,
  CITY_ZOOM = 12,
  STREET_ZOOM = 16;
const DENSE_CELLS_PER_AXIS = 1440; // a cell spans 0.25° of longitude
const CITY_ATTRIBUTION =
  'Cities: <a href="https://www.geonames.org" target="_blank" rel="noopener">GeoNames</a>, CC BY 4.0';

class VenueMap {
  constructor(filters) {
    L.Map.Keyboard.prototype.keyCodes.zoomOut = [189, 109, 173]; // without the key 6, which assigns a category
    const limits = { minZoom: MIN_ZOOM, maxZoom: MAX_ZOOM, maxBounds: WORLD_BOUNDS, maxBoundsViscosity: 1 };
    this.map = L.map("map", { ...limits, fadeAnimation: false, doubleClickZoom: false });
    this.map.attributionControl.setPrefix(CITY_ATTRIBUTION);
    L.control.scale({ imperial: false }).addTo(this.map);
    this.map.createPane("cities");
    this.map.createPane("outlines").style.zIndex = 100;
    this.outlineLayer = new OutlineLayer(outlines ?? { rings: [] }, "outlines").addTo(this.map);
    this.map.getContainer().classList.toggle("has-outlines", Boolean(outlines));
    this.venueLayer = new VenueLayer({ zIndex: 2, maxZoom: MAX_ZOOM, noWrap: true, updateWhenZooming: false }).addTo(
      this.map,
    );
    this.cityLayer = L.layerGroup().addTo(this.map);
    this.ring = L.circleMarker([0, 0], { className: "selection-ring", radius: 8, interactive: false });

    handleEvent("filter", () => this.showVenues(drawOrder.filter((venue) => filters.matchesAll(venue))));
    handleEvent("select", ({ zoomsMap }) => this.showSelection(zoomsMap));
    this.map.on("moveend", () => this.handleViewportChange());
    this.map.on("click", ({ latlng }) => this.pickAtPointer(latlng));
    this.map.on("keydown", ({ originalEvent: { key, target } }) => {
      if (key === "Enter" && target === this.map.getContainer()) this.pickAtCentre();
    });
    getElement("zoom-all").onclick = () => this.fitVenues(allVenues);
    getElement("zoom-densest").onclick = () =>
      this.fitVenues(findDensestArea(this.shownVenues.length ? this.shownVenues : allVenues));
    getElement("basemap")?.addEventListener("click", () => this.toggleBasemap());
    this.enablePageScrolling();
  }

  restoreState(state) {
    const viewport = (state.get("map") ?? "").split("/").map(parseFloat);
    if (viewport.length === 3 && viewport.every(Number.isFinite)) this.showLocation(viewport.slice(1), viewport[0]);
    else this.fitVenues(allVenues);
  }

  // The wheel zooms only with Ctrl, which a pinch on a trackpad also sets, and one finger scrolls the page.
  enablePageScrolling() {
    const frame = this.map.getContainer().parentNode,
      { dragging } = this.map;
    frame.addEventListener("wheel", (event) => event.ctrlKey || event.metaKey || event.stopPropagation(), true);
    frame.addEventListener(
      "pointerdown",
      ({ pointerType }) => (pointerType === "touch" ? dragging.disable() : dragging.enable()),
      true,
    );
  }

  toggleBasemap() {
    const showError = (isShown) => (getElement("basemap-error").hidden = !isShown);
    this.basemapLayer ??= createBasemapLayer(report.basemap).on("tileerror", () => showError(true));
    const isShown = !this.map.hasLayer(this.basemapLayer);
    for (const layer of [this.outlineLayer, this.cityLayer]) this.map[isShown ? "removeLayer" : "addLayer"](layer);
    this.map[isShown ? "addLayer" : "removeLayer"](this.basemapLayer);
    getElement("basemap").setAttribute("aria-pressed", isShown);
    showError(false);
  }

  showVenues(shownVenues) {
    this.shownVenues = shownVenues;
    this.venueLayer.setVenues(shownVenues);
    getElement("count").textContent =
      `${formatInteger(shownVenues.length)} of ${formatCount(allVenues.length, "venue")} drawn`;
  }

  showSelection(zoomsMap) {
    if (selectedVenue === NONE) return void this.ring.remove();
    if (zoomsMap) this.showLocation(getLocation(selectedVenue), Math.max(this.map.getZoom(), STREET_ZOOM));
    this.ring.setStyle({ fillColor: getCategoryColour(getFinalCategory(selectedVenue)) });
    this.ring.setLatLng(getLocation(selectedVenue)).addTo(this.map);
  }

  showLocation(location, zoom) {
    this.map.setView(location, zoom, { animate: false });
  }

  fitVenues(fittedVenues) {
    const bounds = L.latLngBounds(fittedVenues.map(getLocation));
    this.map.fitBounds(bounds, { padding: [8, 8], maxZoom: STREET_ZOOM, animate: false });
  }

  handleViewportChange() {
    const centre = this.map.getCenter(),
      zoom = this.map.getZoom();
    this.outlineLayer.setViewport(this.map.getBounds().pad(0.1));
    // In an overview, a label would cover all venues of its city, so it goes below them.
    this.map.getPane("cities").style.zIndex = zoom < CITY_ZOOM ? 150 : 300;
    this.cityLayer.clearLayers();
    for (const marker of createCityLabels(this.map)) this.cityLayer.addLayer(marker);
    getElement("nearest-city").textContent = zoom >= CITY_ZOOM ? describeNearestCity(centre) : "";
    updateUrlState({ map: [zoom, centre.lat.toFixed(6), centre.lng.toFixed(6)].join("/") });
  }

  // Returns the drawn venues within `radiusPx` of `location`, the nearest first.
  findVenuesAround(location, radiusPx) {
    const { x, y } = projectLocation(location),
      radius = radiusPx / (TILE_SIZE * 2 ** this.map.getZoom());
    const getSquaredDistance = (venue) => (venuePoints.x[venue] - x) ** 2 + (venuePoints.y[venue] - y) ** 2;
    return this.shownVenues
      .filter((venue) => getSquaredDistance(venue) <= radius ** 2)
      .sort((a, b) => getSquaredDistance(a) - getSquaredDistance(b));
  }

  // Venues can have equal coordinates, especially after masking. Repeated clicks cycle through them.
  pickAtPointer(location) {
    const candidates = this.findVenuesAround(location, CLICK_RADIUS_PX);
    const colocated = candidates.filter((venue) => getLocation(venue).equals(getLocation(candidates[0])));
    selectNextVenue(colocated, { otherCount: colocated.length - 1 });
  }

  pickAtCentre() {
    const { x: width, y: height } = this.map.getSize();
    selectNextVenue(this.findVenuesAround(this.map.getCenter(), Math.min(width, height) / 2), {});
  }
}

function selectNextVenue(candidates, options) {
  if (candidates.length) selectVenue(candidates[(candidates.indexOf(selectedVenue) + 1) % candidates.length], options);
}

// Returns the venues in the grid cell that has most of them.
function findDensestArea(candidates) {
  const getCell = (coordinate) => Math.floor(coordinate * DENSE_CELLS_PER_AXIS);
  const cells = new Map();
  for (const venue of candidates) {
    const key = getCell(venuePoints.y[venue]) * DENSE_CELLS_PER_AXIS + getCell(venuePoints.x[venue]);
    (cells.get(key) ?? cells.set(key, []).get(key)).push(venue);
  }
  return [...cells.values()].reduce((densest, cell) => (cell.length > densest.length ? cell : densest));
}
