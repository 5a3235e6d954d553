// Draws each figure that has `data-chart` with uPlot. web/charts/chart.py describes the data.
import { colour, drawMarks, drawWaterfall, readWaterfall } from "./layers.js";

const SHORTEST_PERIOD_S = 120; // a shorter zoom in time is made here, as the server counts whole minutes
const PRINT_WIDTH = 640;
const FONT = '12px -apple-system, "Segoe UI", Roboto, "Liberation Sans", sans-serif';
const plots = new Map(); // by figure
const zooms = new Map(); // by group
let timeZoom = () => {};
let dragging = false;
let pointer;

export const isDragging = () => dragging;
export const onTimeZoom = (listener) => (timeZoom = listener);

const root = document.documentElement;
const printing = () => root.dataset.theme === "print";
const spread = (xs, count) => (Array.isArray(xs) ? xs : Array.from({ length: count }, (_, i) => xs.start + i * xs.step));
const number = (value, digits = 4) => (value == null ? "–" : value.toLocaleString("en", { maximumSignificantDigits: digits }));
const date = (seconds, parts) => new Date(seconds * 1000).toLocaleString("en-GB", { timeZone: root.dataset.zone, ...parts });
const DAY = { day: "numeric", month: "short" };
const CLOCK = { hour: "2-digit", minute: "2-digit" };
const moment = (seconds) => date(seconds, { ...DAY, ...CLOCK, second: "2-digit" });

function timeLabels(_plot, ticks, _axis, _space, step) {
  return ticks.map((tick) => {
    if (step >= 28 * 86400) return date(tick, { month: "short", year: "numeric" });
    if (step < 60) return date(tick, { ...CLOCK, second: "2-digit", fractionalSecondDigits: step < 1 ? 2 : undefined });
    return date(tick, step >= 86400 || date(tick, CLOCK) === "00:00" ? DAY : CLOCK);
  });
}

function zoom(group, range) {
  if (group === "time" && (range ? range[1] - range[0] >= SHORTEST_PERIOD_S : !zooms.has(group))) {
    zooms.delete(group);
    return timeZoom(range);
  }
  if (range) zooms.set(group, range);
  else zooms.delete(group);
  for (const { plot, chart } of plots.values()) {
    const [min, max] = range ?? chart.x;
    if (chart.group === group) plot.setScale("x", { min, max });
  }
}

// Pointer events serve a mouse and a finger alike. uPlot's own dragging knows only the mouse.
function handlePointer(plot, group) {
  const { over } = plot;
  const left = (event) => Math.min(Math.max(event.clientX - over.getBoundingClientRect().left, 0), over.clientWidth);
  const select = (from, to) => plot.setSelect({ left: Math.min(from, to), width: Math.abs(to - from), top: 0, height: over.clientHeight }, false);
  let start;
  const end = () => {
    select(0, 0);
    dragging = false;
    start = undefined;
  };
  over.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    [start, dragging] = [left(event), true];
    over.setPointerCapture(event.pointerId);
  });
  over.addEventListener("pointermove", (event) => start === undefined || select(start, left(event)));
  over.addEventListener("pointercancel", end);
  over.addEventListener("pointerup", (event) => {
    const edges = [start, left(event)].sort((a, b) => a - b);
    end();
    if (edges[1] - edges[0] > 8) zoom(group, edges.map((edge) => plot.posToVal(edge, "x")));
  });
  over.addEventListener("dblclick", () => zoom(group, null));
}

function seriesOf(line, index, dense) {
  const stroke = colour(line.style === "reference" ? "reference" : `line-${index % 8}`);
  const alone = (plot, own) => {
    const ys = plot.data[own];
    const known = [...ys.keys()].filter((at) => ys[at] !== undefined);
    const pixel = (at) => plot.valToPos(plot.data[0][at], "x");
    const runs = known.reduce((found, at) => (ys[at] === null ? found.push([]) : found.at(-1).push(at), found), [[]]);
    return runs.filter((run) => run.length && pixel(run.at(-1)) - pixel(run[0]) < 5).map((run) => run.at(-1));
  };
  return {
    label: line.name,
    stroke,
    width: dense ? 1 : 1.6,
    alpha: line.ys.length > 2000 ? 0.6 : 1, // lets a baseline show through
    dash: index >= 8 ? [6, 4] : undefined,
    value: (_plot, value) => number(value),
    paths: line.style === "dots" ? () => null : undefined,
    points: { show: line.style === "dots", filter: dense || line.style === "dots" ? null : alone, size: 5, fill: stroke },
  };
}

// Lines may have points at different places, so the cursor reads each one's nearest.
function nearest(plot, own, at) {
  const [xs, ys] = [plot.data[0], plot.data[own]];
  const close = (other) => other in xs && Math.abs(plot.valToPos(xs[other], "x") - plot.cursor.left) < 30;
  for (let away = 0; own && (close(at - away) || close(at + away)); away++) {
    for (const other of [at - away, at + away]) if (close(other) && ys[other] != null) return other;
  }
  return own ? null : at;
}

function draw(figure) {
  const chart = JSON.parse(figure.dataset.chart);
  const { group, waterfall } = chart;
  const timed = chart.x[2] === "time";
  // What is drawn last is on top, so references come first.
  const lines = chart.lines.map((line, index) => ({ ...line, index })).sort((a, b) => (b.style === "reference") - (a.style === "reference"));
  const tables = [...chart.band, ...lines].map(({ xs, ys }) => [spread(xs, ys.length), ys]);
  const edge = ({ name }) => ({ label: name, width: 0, points: { show: false }, value: (_plot, value) => number(value) });
  const axis = { stroke: colour("quiet"), font: FONT, grid: { stroke: colour("rule"), width: 1 }, ticks: { show: false }, gap: 4 };
  const width = printing() ? PRINT_WIDTH : figure.clientWidth;
  const options = {
    width,
    height: figure.matches(".taller") ? 380 : figure.matches(".tall") ? 230 : 140,
    padding: [16, 18, 0, 0],
    tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), root.dataset.zone),
    scales: {
      x: { time: timed, range: () => zooms.get(group) ?? chart.x.slice(0, 2) },
      y: { range: (_plot, low, high) => (zooms.has(group) && !timed && low < high ? uPlot.rangeNum(low, high, 0.06, true) : chart.y.slice(0, 2)) },
    },
    axes: [
      { ...axis, size: 24, space: timed ? 58 : 44, values: timed ? timeLabels : (_plot, ticks) => ticks.map((tick) => number(tick, 8)) },
      { ...axis, size: 54, space: 20, values: (_plot, ticks) => ticks.map((tick) => number(tick, 7)) },
    ],
    series: [
      { label: "at", value: (_plot, value) => (timed && value != null ? moment(value) : number(value, 6)) },
      ...chart.band.map(edge),
      ...lines.map((line) => seriesOf(line, line.index, !timed)),
    ],
    bands: chart.band.length ? [{ series: [2, 1], fill: colour("band") }] : [],
    cursor: { y: false, drag: { x: false, y: false }, bind: { dblclick: () => null }, dataIdx: nearest, sync: { key: group } },
    hooks: { draw: [(plot) => drawMarks(plot, chart, FONT)] },
  };
  if (waterfall) {
    const { rows } = waterfall;
    const times = waterfall.times.map((time) => Date.parse(time) / 1000);
    const parts = times.at(-1) - times[0] > 3 * 86400 ? DAY : CLOCK;
    tables.push([spread(waterfall.xs, rows[0].length), rows[0]]);
    options.scales.y = { range: [0, rows.length] };
    options.axes[1].splits = () => [...rows.keys()].filter((row) => row % Math.ceil(rows.length / 12) === 0).map((row) => row + 0.5);
    options.axes[1].values = (_plot, ticks) => ticks.map((tick) => date(times[Math.floor(tick)], parts));
    const read = (plot, _value, _own, at) => readWaterfall(plot, rows, at, (row, level) => `${number(level)} dB on ${moment(times[row])}`);
    options.series.push({ label: `dark ${Math.round(chart.y[0])} to yellow ${Math.round(chart.y[1])} dB`, paths: () => null, points: { show: false }, value: read });
    options.cursor = { ...options.cursor, y: true, points: { show: false }, dataIdx: undefined };
    options.hooks.draw = [(plot) => drawWaterfall(plot, rows, chart.y)];
    options.hooks.setCursor = [(plot) => plot.setLegend({ idx: plot.cursor.idx }, false)];
  }
  const plot = new uPlot(options, tables.length > 1 ? uPlot.join(tables) : tables[0], figure);
  plots.set(figure, { plot, chart });
  handlePointer(plot, group);
}

// Draws the figures that are new, or all of them.
export function drawCharts(all = false) {
  for (const [figure, { plot }] of plots) {
    if (figure.isConnected && !all) continue;
    plot.destroy();
    plots.delete(figure);
  }
  for (const figure of document.querySelectorAll("[data-chart]")) if (!plots.has(figure)) draw(figure);
  // A chart that was drawn anew under a resting pointer shows its values again.
  if (pointer) requestAnimationFrame(() => document.elementFromPoint(pointer.clientX, pointer.clientY)?.closest(".u-over")?.dispatchEvent(new MouseEvent("mousemove", { ...pointer, movementX: 1 })));
}

let drawnWidth = innerWidth;
addEventListener("resize", () => drawnWidth === (drawnWidth = innerWidth) || drawCharts(true));
addEventListener("themechange", () => drawCharts(true));
addEventListener("pointermove", ({ clientX, clientY }) => (pointer = { clientX, clientY }));
