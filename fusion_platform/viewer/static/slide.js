// The slide's map. Positions are level-0 pixels: at zoom 0 each is a screen pixel, and each zoom below halves that.
"use strict";

const byId = (id) => document.getElementById(id);
const slide = JSON.parse(byId("map").dataset.slide);
const base = location.pathname;
const COLOURS = {
  heat: [[33, 102, 172], [146, 197, 222], [247, 247, 247], [244, 165, 130], [178, 24, 43]],
  ranks: [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]],
};
const OUTLINED_FROM = 400; // screen pixels: a tile that large, or at full resolution, is only outlined
const MOST_ZOOM = slide.finestZoom === null ? 0 : slide.finestZoom + 2;

const box = (x, y, width, height) => L.latLngBounds([-y, x], [-y - height, x + width]);
const whole = box(0, 0, slide.width, slide.height);
const map = L.map("map", {
  crs: L.CRS.Simple, minZoom: -20, maxZoom: MOST_ZOOM, zoomSnap: 0.25, attributionControl: false, fadeAnimation: false,
  maxBounds: whole.pad(1),
});
let tiles, layer, marker;

const isFilled = (zoom) => slide.finestZoom === null || (zoom < 0 && tiles.size * 2 ** zoom < OUTLINED_FROM);

function colourOf(value, { colours, ends: [low, high] }) {
  const stops = COLOURS[colours];
  const place = Math.min(Math.max((value - low) / (high - low), 0), 1) * (stops.length - 1);
  const below = Math.min(Math.floor(place), stops.length - 2);
  return `rgb(${stops[below].map((part, n) => Math.round(part + (stops[below + 1][n] - part) * (place - below)))})`;
}

function showTissue() {
  const Squares = L.TileLayer.extend({ getTileUrl: ({ x, y, z }) => `${base}/squares/${-z}/${x}/${y}.jpg` });
  const options = { tileSize: slide.square, bounds: whole, minZoom: -20, maxNativeZoom: slide.finestZoom };
  new Squares("", { ...options, className: "tissue", updateWhenZooming: false })
    .on("tileerror", () => (byId("trouble").hidden = false))
    .addTo(map);
}

const Values = L.GridLayer.extend({
  createTile({ x, y, z }) {
    const side = this.options.tileSize, scale = 2 ** z, size = tiles.size * scale;
    const canvas = Object.assign(document.createElement("canvas"), { width: side, height: side });
    const pen = Object.assign(canvas.getContext("2d"), { lineWidth: 8 });
    layer.tiles.forEach((tile, place) => {
      const left = tiles.x[tile] * scale - x * side, top = tiles.y[tile] * scale - y * side;
      if (left > side || top > side || left + size < 0 || top + size < 0) return;
      pen.fillStyle = pen.strokeStyle = colourOf(layer.values[place], layer);
      // Whole pixels, or a faint grid would show between the tiles.
      const [x0, y0, x1, y1] = [left, top, left + size, top + size].map(Math.round);
      if (isFilled(z)) pen.fillRect(x0, y0, Math.max(x1 - x0, 1), Math.max(y1 - y0, 1));
      else pen.strokeRect(x0 + 4, y0 + 4, x1 - x0 - 8, y1 - y0 - 8);
    });
    return canvas;
  },
});
map.createPane("values").style.zIndex = 450; // above the masks
map.createPane("marker").style.zIndex = 460;
const values = new Values({ tileSize: 512, bounds: whole, minZoom: -20, pane: "values", className: "values" });

function chooseLayer() {
  layer = tiles.layers[byId("layer").value];
  values.remove();
  byId("legend").hidden = byId("top").hidden = !layer;
  greyTissue();
  if (!layer) return;
  values.setOpacity(byId("opacity").value).addTo(map);
  showLegend();
  showGallery();
}

function greyTissue() {
  const isCovered = layer && isFilled(Math.round(map.getZoom()));
  byId("map").style.setProperty("--grey", isCovered ? Math.min(2 * byId("opacity").value, 1) : 0);
}

function showLegend() {
  const [low, high] = layer.ends, legend = byId("legend"), pen = legend.querySelector("canvas").getContext("2d");
  for (let x = 0; x < 256; x++) {
    pen.fillStyle = colourOf(low + ((high - low) * x) / 255, layer);
    pen.fillRect(x, 0, 1, 1);
  }
  legend.querySelector("figcaption").textContent = layer.title;
  legend.querySelectorAll("span").forEach((end, n) => (end.textContent = brief(layer.ends[n])));
}

const brief = (value) => String(Number(value.toPrecision(3)));
const withDigits = (value) => (Math.abs(value) < 100 ? value.toPrecision(3) : String(value));

function showGallery() {
  byId("gallery").replaceChildren(...layer[byId("end").value].map((place) => {
    const tile = layer.tiles[place], button = document.createElement("button"), item = document.createElement("li");
    if (slide.finestZoom !== null) button.append(Object.assign(new Image(), { src: `${base}/tiles/${tile}.jpg`, alt: "" }));
    button.append(withDigits(layer.values[place]));
    button.title = `Go to the tile at x ${tiles.x[tile]}, y ${tiles.y[tile]}`;
    button.style.borderBottomColor = colourOf(layer.values[place], layer);
    button.addEventListener("click", () => goTo(tile, button));
    item.append(button);
    return item;
  }));
}

function goTo(tile, button) {
  const bounds = box(tiles.x[tile], tiles.y[tile], tiles.size, tiles.size);
  marker?.remove();
  marker = L.rectangle(bounds, { color: "#111", weight: 3, fill: false, pane: "marker", className: "chosen" }).addTo(map);
  // Without pixels there is nothing to see within a tile, so its surroundings stay in view.
  const fitting = Math.floor(map.getBoundsZoom(slide.finestZoom === null ? bounds.pad(4) : bounds));
  map.setView(bounds.getCenter(), Math.min(fitting, 0), { animate: false });
  byId("gallery").querySelectorAll("button").forEach((one) => one.setAttribute("aria-pressed", one === button));
  byId("map").scrollIntoView({ block: "nearest" });
}

function corner(position, className) {
  const element = L.DomUtil.create("div", className);
  Object.assign(L.control({ position }), { onAdd: () => element }).addTo(map);
  return element;
}

function showScale(bar) {
  const perPixel = (slide.mpp ?? 1) / 2 ** map.getZoom(), most = 140 * perPixel;
  const power = 10 ** Math.floor(Math.log10(most)), length = power * [5, 2, 1].find((step) => step * power <= most);
  bar.style.width = `${length / perPixel}px`;
  bar.textContent = !slide.mpp ? `${brief(length)} px` : length < 1000 ? `${brief(length)} µm` : `${length / 1000} mm`;
}

function showValueAt({ lng: x, lat }, readout) {
  const covers = (tile) => x >= tiles.x[tile] && x < tiles.x[tile] + tiles.size
    && -lat >= tiles.y[tile] && -lat < tiles.y[tile] + tiles.size;
  const place = layer?.tiles.findIndex(covers) ?? -1;
  readout.textContent = place < 0 ? "" : `${layer.title}: ${withDigits(layer.values[place])}`;
}

async function loadLayers() {
  const response = await fetch(`${base}/layers.json${location.search}`);
  tiles = await response.json();
  byId("layer").append(...tiles.layers.map(({ title }, number) => new Option(title, number)));
  const hasScores = tiles.layers[0]?.colours === "heat";
  Object.assign(byId("layer"), { disabled: false, value: hasScores ? 0 : "" });
  byId("no-scores").hidden = hasScores;
  chooseLayer();
}

const fit = () => map.fitBounds(whole, { animate: false });
fit();
map.setMinZoom(Math.floor(map.getZoom()) - 1);
if (slide.finestZoom !== null) showTissue();
L.rectangle(whole, { color: "#9aa3af", weight: 1, fill: false, interactive: false }).addTo(map);

const bar = corner("bottomleft", "scale-bar"), readout = corner("topright", "readout");
showScale(bar);
map.on("zoom", () => showScale(bar));
map.on("mousemove click", ({ latlng }) => showValueAt(latlng, readout));
map.on("mouseout", () => (readout.textContent = ""));

const masks = L.imageOverlay(`${base}/masks.jpg`, whole, { opacity: 0.75, className: "masks" });
byId("masks")?.addEventListener("change", ({ target }) => {
  target.checked ? masks.addTo(map) : masks.remove();
  byId("masks-legend").hidden = !target.checked;
});
byId("layer").addEventListener("change", chooseLayer);
byId("end").addEventListener("change", showGallery);
byId("opacity").addEventListener("input", ({ target }) => {
  values.setOpacity(target.value);
  greyTissue();
});
map.on("zoomend", greyTissue);
byId("whole").addEventListener("click", fit);
byId("full")?.addEventListener("click", () => map.setZoom(0));

// Paper keeps the map as it is on the screen, scaled to the page, since there is no time to load other squares.
addEventListener("beforeprint", () => {
  const { x, y } = map.getSize(), { style } = byId("map");
  Object.entries({ width: `${x}px`, height: `${y}px`, zoom: Math.min(660 / x, 460 / y) })
    .forEach(([name, value]) => style.setProperty(`--paper-${name}`, value));
});
loadLayers().catch(() => (byId("trouble").hidden = false));
