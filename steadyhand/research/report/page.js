const stamp = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 19);
const secondsOf = (text) => Date.parse(text.replace(" ", "T") + (text.length > 10 ? "Z" : "")) / 1000;
const PIXELS_PER_CANDLE = 4;
const [first, last] = charts.span;

// Equity and drawdown. Only a mouse drags them, so that a finger on a chart still scrolls the page.
const CURVES = ["equity", "drawdown"];
const hasMouse = !matchMedia("(pointer: coarse)").matches;
const ownScales = "yaxis2" in charts.equity.layout;
const curves = { mode: ownScales ? "own" : "both", scale: charts.equity.layout.yaxis.type, from: first, to: last };

// Keeps the points in view, so that the scale and the returns fit what is shown. An edge without a point gets the next.
function cut(trace) {
  const start = Math.max(0, trace.x.findLastIndex((time) => secondsOf(time) <= curves.from));
  const end = trace.x.findIndex((time) => secondsOf(time) >= curves.to) + 1 || undefined;
  return { ...trace, x: trace.x.slice(start, end), y: trace.y.slice(start, end) };
}

// With more ticks, Plotly labels every digit of a wide logarithmic axis, and 7, 8 and 9 overprint.
function scaleOf(values) {
  const isWide = curves.scale === "log" && Math.max(...values) > 4 * Math.min(...values);
  return { type: curves.scale, nticks: isWide ? 3 : 6 };
}

function returnOf(values) {
  return (values.at(-1) / values[0] - 1).toLocaleString("en", { style: "percent", minimumFractionDigits: 1, signDisplay: "always" });
}

function drawCurve(id) {
  const [layout, range] = [structuredClone(charts[id].layout), [stamp(curves.from), stamp(curves.to)]];
  const [hold, desk] = charts[id].data.map(cut);
  const split = curves.mode === "own";
  Object.assign(layout, { dragmode: hasMouse && "zoom", showlegend: id === "equity" });
  Object.assign(layout.xaxis, { range, fixedrange: !hasMouse });
  Object.assign(layout.legend, { itemclick: false, itemdoubleclick: false });
  layout.yaxis.fixedrange = true;
  layout.margin.r = split ? layout.margin.l : layout.margin.r;
  if (id === "equity") {
    const [left, right] = [split || curves.mode === "desk" ? desk.y : desk.y.concat(hold.y), hold.y].map(scaleOf);
    for (const trace of [hold, desk]) trace.name = `${trace.meta ?? trace.name}${split ? ` ${returnOf(trace.y)}` : ""}`;
    Object.assign(hold, split ? { yaxis: "y2", name: `${hold.name} (right scale)` } : { yaxis: "y" });
    const side = { visible: split, overlaying: "y", side: "right", showgrid: false, tickmode: "auto" };
    layout.yaxis2 = { ...layout.yaxis, ...right, ...side, tickfont: {} };
    Object.assign(layout.yaxis, left, { tickfont: split ? { color: desk.line.color } : {} });
  } else layout.margin.t = 4;
  const [x0, x1] = charts.worst?.map(stamp) ?? [];
  layout.shapes = x0 ? [{ x0, x1, yref: "paper", y0: 0, y1: 1, fillcolor: "#e5484d1a", line: { width: 0 }, layer: "below" }] : [];
  return Plotly.react(id, curves.mode === "desk" ? [desk] : [hold, desk], layout, CONFIG);
}

function drawCurves(changes) {
  Object.assign(curves, changes);
  press("curves", curves.mode);
  press("scales", curves.scale);
  return Promise.all(CURVES.map(drawCurve));
}

function zoom(name, from, to, margin = 0) {
  press("spans", name);
  listTrades(name === "all" ? null : [Math.max(first, from), Math.min(last, to)]);
  if (name !== "all") show(view.symbol, (from + to) / 2, to - from + 2 * margin);
  drawCurves({ from: Math.max(first, from - margin), to: Math.min(last, to + margin) });
}

await drawCurves();
press("spans", "all");
onChoice("curves", (mode) => drawCurves({ mode }));
onChoice("scales", (scale) => drawCurves({ scale }));
onChoice("spans", (name) => {
  if (name === "all") zoom(name, first, last);
  else if (name === "worst") zoom(name, ...charts.worst, (charts.worst[1] - charts.worst[0]) / 5);
  else zoom(name, ...[0, 1].map((more) => Date.UTC(Number(name) + more) / 1000));
});
for (const id of CURVES) {
  byId(id).on("plotly_relayout", (change) => {
    if ("xaxis.range[0]" in change || "xaxis.range[1]" in change) zoom("", ...byId(id).layout.xaxis.range.map(secondsOf));
  });
}

// Candles. Plotly cannot draw years of them, so each view merges as many as it must.
let view;

function merged(market, from, to, length) {
  const candles = { x: [], open: [], high: [], low: [], close: [] };
  let time = 0;
  let current;
  market.bars.forEach(([open, high, low, close], index) => {
    time += market.steps[index];
    const bucket = Math.floor(time / length) * length;
    if (bucket + length < from || bucket > to) return;
    if (bucket !== current) {
      current = bucket;
      candles.x.push(stamp(bucket + (length - charts.barSeconds) / 2));
      candles.open.push(open);
      candles.high.push(high);
      candles.low.push(low);
      candles.close.push(close);
    }
    const at = candles.x.length - 1;
    candles.high[at] = Math.max(candles.high[at], high);
    candles.low[at] = Math.min(candles.low[at], low);
    candles.close[at] = close;
  });
  return candles;
}

function lengthName(seconds) {
  const [unit, size] = [["d", 86400], ["h", 3600], ["m", 60]].find(([, size]) => seconds % size === 0);
  return seconds / size + unit;
}

function show(symbol, middle, width) {
  const bar = charts.barSeconds;
  width = Math.min(Math.max(width, 20 * bar), last - first + 4 * bar);
  const from = Math.max(first - 2 * bar, Math.min(middle - width / 2, last + 2 * bar - width));
  const to = from + width;
  view = { symbol, middle: from + width / 2, width };
  const market = charts.symbols[symbol];
  const length = bar * Math.max(1, Math.ceil((width / bar) * (PIXELS_PER_CANDLE / byId("candles").clientWidth)));
  const candles = merged(market, from, to, length);
  const [prices, stops, ...fills] = structuredClone(market.figure.data);
  const [earliest, latest] = [stamp(from), stamp(to)];
  // Each stop is three points: its start, its end, and a break in the line.
  const levels = stops.y.filter((_, at) => at % 3 === 0 && stops.x[at] <= latest && stops.x[at + 1] >= earliest);
  const low = levels.concat(candles.low).reduce((a, b) => Math.min(a, b), Infinity);
  const high = levels.concat(candles.high).reduce((a, b) => Math.max(a, b), 0);
  if (length > 4 * bar) for (const { marker } of fills) Object.assign(marker, { size: 6, line: { width: 0 } });
  const layout = structuredClone(market.figure.layout);
  layout.dragmode = "pan";
  layout.xaxis.range = [earliest, latest];
  Object.assign(layout.yaxis, { fixedrange: true, range: [low - (high - low) / 20, high + (high - low) / 20] });
  press("symbols", symbol);
  byId("resolution").textContent = `Each candle is ${lengthName(length)}.`;
  return Plotly.react("candles", [{ ...prices, ...candles }, stops, ...fills], layout, CONFIG);
}

const usualWidth = () => (charts.barSeconds * byId("candles").clientWidth) / (PIXELS_PER_CANDLE + 2);
const opening = byId("symbols").firstElementChild.value;
await show(opening, charts.symbols[opening].lastFill - usualWidth() / 3, usualWidth());
byId("candles").on("plotly_relayout", (change) => {
  if (!("xaxis.range[0]" in change || "xaxis.range[1]" in change)) return;
  const [from, to] = byId("candles").layout.xaxis.range.map(secondsOf);
  show(view.symbol, (from + to) / 2, to - from);
});
onChoice("symbols", (symbol) => show(symbol, view.middle, view.width));
onChoice("zoom", (factor) => show(view.symbol, view.middle, view.width * Number(factor)));

// Trades: a heading sorts, a row moves the chart.
function sortBy(heading) {
  const body = byId("trades").tBodies[0];
  const direction = turnSortOrder(heading);
  const keyed = [...body.rows].map((row) => {
    const text = row.cells[heading.cellIndex].textContent;
    return { row, text, number: numberIn(text) };
  });
  keyed.sort((a, b) => direction * (a.number - b.number || a.text.localeCompare(b.text)));
  body.append(...keyed.map(({ row }) => row));
}

function showTrade(row) {
  const [symbol, , , opened, closed] = [...row.cells].map((cell) => cell.textContent);
  const [from, to] = [secondsOf(opened), secondsOf(closed)];
  show(symbol, (from + to) / 2, Math.max(1.4 * (to - from), usualWidth() / 2));
  byId("trading").scrollIntoView({ behavior: "smooth" });
}

// Lists only the trades that were open in a span, or all of them without one.
function listTrades(span) {
  if (!byId("trades")) return;
  const profits = [];
  for (const row of byId("trades").tBodies[0].rows) {
    const [, profit, , opened, closed] = [...row.cells].map((cell) => cell.textContent);
    row.hidden = Boolean(span) && (secondsOf(closed) < span[0] || secondsOf(opened) >= span[1]);
    if (!row.hidden) profits.push(profit);
  }
  byId("chosen").hidden = byId("to-trades").hidden = !span;
  if (!span) return;
  const listed = "partial" in byId("trades").dataset ? "listed " : "";
  const count = `${profits.length.toLocaleString("en")} ${listed}trade${profits.length === 1 ? "" : "s"}`;
  const digits = { minimumFractionDigits: profits[0]?.split(".")[1].length, signDisplay: "exceptZero" };
  const total = profits.reduce((sum, profit) => sum + numberIn(profit), 0).toLocaleString("en", digits);
  const [from, to] = span.map((time) => stamp(time).slice(0, 16).replace("T", " "));
  byId("to-trades").textContent = `See the ${count} of this span`;
  byId("chosen").firstChild.textContent = `${count} open between ${from} and ${to}, which made ${total} from entry to exit.`;
}

byId("chosen")?.lastChild.addEventListener("click", () => zoom("all", first, last));
byId("trades")?.addEventListener("click", ({ target }) => {
  if (target.closest("th")) sortBy(target.closest("th"));
  else if (target.closest("tr")) showTrade(target.closest("tr"));
});
byId("trades")?.addEventListener("keydown", ({ key, target }) => {
  if (key === "Enter" && target.matches("tr")) showTrade(target);
});
document.body.dataset.ready = "true";
