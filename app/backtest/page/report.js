// The view of one key. Keys reach the page only through textContent.
const MOST_MATCHES = 8;
const count = (value) => value.toLocaleString("en");
const percent = (value) => `${(100 * value).toFixed(1)}%`;
const decimal = (value) => value.toFixed(3);
const FIGURES = [
  ["scored", "Scored", count],
  ["accuracy", "Accuracy", percent],
  ["majority_accuracy", "Majority", percent],
  ["no_change_accuracy", "No-change", percent],
  ["balanced_accuracy", "Balanced", percent],
  ["kappa", "Kappa", decimal],
  ["kappa_temporal", "Kappa-T", decimal],
  ["log_loss", "Log loss", decimal],
  ["warnings", "Warnings", count],
  ["drifts", "Drifts", count],
  ["alerts", "Alerts", count],
];

const byId = (id) => document.getElementById(id);
const element = (tag, text) => Object.assign(document.createElement(tag), { textContent: text });

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

async function chartDocument() {
  while (!Bokeh.documents.length) await new Promise((resolve) => setTimeout(resolve, 20));
  return Bokeh.documents[0];
}

const keys = await unpack(byId("keys").textContent);
const charts = await chartDocument();
const partitioned = keys.partitions.some((partition) => partition > 0);

function showFigures(place) {
  const partition = partitioned ? ` (partition ${keys.partitions[place]})` : "";
  byId("key-name").textContent = keys.names[place] + partition;
  const tiles = FIGURES.map(([name, title, format]) => {
    const value = keys.figures[name][place];
    const tile = element("div", "");
    tile.append(element("dt", title), element("dd", value === null ? "–" : format(value)));
    return tile;
  });
  byId("key-figures").replaceChildren(...tiles);
}

function heightAt(position, ends, heights) {
  const next = ends.findIndex((end) => end >= position);
  if (next <= 0) return heights.at(next);
  const share = (position - ends[next - 1]) / (ends[next] - ends[next - 1]);
  return heights[next - 1] + share * (heights[next] - heights[next - 1]);
}

function showCurve(place) {
  const [ends, model, majority, no_change, marks] = keys.curves[place] ?? [[], [], [], [], {}];
  const onAxis = (position) => keys.origin + position * keys.unit;
  byId("no-curve").hidden = ends.length > 0;
  charts.get_model_by_name("key-curves").data = { x: ends.map(onAxis), model, majority, no_change };
  for (const name of ["warnings", "drifts", "alerts"]) {
    const positions = marks[name] ?? [];
    const y = positions.map((position) => heightAt(position, ends, model));
    charts.get_model_by_name(`key-${name}`).data = { x: positions.map(onAxis), y };
    charts.get_model_by_name(`key-${name}-legend`).visible = positions.length > 0;
  }
}

function show(place) {
  showFigures(place);
  showCurve(place);
  charts.get_model_by_name("key-chart").reset.emit(); // a zoom suits only the key that it was made on
}

function search(text) {
  const exact = [];
  const partial = [];
  const lowered = text.toLowerCase();
  keys.names.forEach((name, place) => {
    if (name === text) exact.push(place);
    else if (partial.length < MOST_MATCHES && name.toLowerCase().includes(lowered)) partial.push(place);
  });
  const places = [...exact, ...partial].slice(0, MOST_MATCHES);
  const links = places.map((place) => {
    const link = Object.assign(element("a", keys.names[place]), { href: "#one-key" });
    link.dataset.place = place;
    return link;
  });
  byId("matches").replaceChildren(...(links.length ? links : ["No such key."]));
  if (places.length) show(places[0]);
}

byId("search").addEventListener("input", (event) => search(event.target.value));
document.addEventListener("click", ({ target }) => target.dataset.place && show(Number(target.dataset.place)));
show(0);
