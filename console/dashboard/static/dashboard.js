const REFRESH_MS = 5000;
const REFRESH_MS_WHILE_WAITING = 1500;
const TIMEOUT_MS = 20000;
const PROBE_MS = 5000;
const PLOTLY = { displayModeBar: false, responsive: true, showTips: false };
const byId = (id) => document.getElementById(id);
const get = (url) => fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });

let plotly;
const drawn = new WeakMap();

function loadPlotly() {
  return new Promise((onload, onerror) => {
    document.head.append(Object.assign(document.createElement("script"), { src: "/static/plotly.min.js", onload, onerror }));
  });
}

// Plotly's own legend would take half of a phone's chart.
function legend(traces) {
  const named = traces.filter((trace) => trace.showlegend !== false && trace.x?.length);
  return named.sort((a, b) => a.legendrank - b.legendrank).map(({ name, line, marker }) => {
    const key = Object.assign(document.createElement("li"), { textContent: name, className: marker ? "mark" : "" });
    key.style.setProperty("--tone", (marker ?? line).color);
    return key;
  });
}

async function draw(chart) {
  const { chart: url, revision } = chart.dataset;
  const wanted = url + revision;
  if (drawn.get(chart) === wanted) return;
  drawn.set(chart, wanted);
  try {
    const [response] = await Promise.all([get(url), (plotly ??= loadPlotly())]);
    const { data, layout } = await response.json();
    if (drawn.get(chart) !== wanted) return;
    // The reader's zoom outlasts an update, and a finger on a chart still scrolls the page.
    layout.uirevision = url;
    layout.yaxis.fixedrange = true;
    if (matchMedia("(pointer: coarse)").matches) [layout.xaxis.fixedrange, layout.dragmode] = [true, false];
    Object.assign(layout, { showlegend: false, margin: { ...layout.margin, t: 6 } });
    Object.assign(layout.font, { family: getComputedStyle(chart).fontFamily, size: 11 });
    if (chart.previousElementSibling.matches(".legend")) chart.previousElementSibling.replaceChildren(...legend(data));
    await Plotly.react(chart, data, layout, PLOTLY);
    chart.dataset.drawn = url;
  } catch {
    drawn.delete(chart);
    if (!window.Plotly) plotly = undefined;
  }
}

// Changes only what differs, so that the scroll position, a selection and whatever is unfolded all stay.
function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (fresh.matches(".legend")) return;
  if (fresh.dataset.chart) return void Object.assign(old.dataset, fresh.dataset);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const [before, after] = [[...old.childNodes], [...fresh.childNodes]];
  after.forEach((node, index) => (before[index] ? morph(before[index], node) : old.append(node)));
  for (const node of before.slice(after.length)) node.remove();
}

let updated = new Date();

const isWaiting = () => byId("reply").dataset.state === "running";

// A command that is still running is followed from page to page. Its last reply is shown once, until it is dismissed.
function follow(request) {
  if (isWaiting()) sessionStorage.setItem("request", request);
  else sessionStorage.removeItem("request");
}

function takeReplyFromAddress() {
  const address = new URL(location.href);
  if (!address.searchParams.has("reply")) return;
  follow(address.searchParams.get("reply"));
  address.searchParams.delete("reply");
  history.replaceState(null, "", address);
}

// A static file needs no database, so it tells a dashboard that is gone from a page that hangs.
async function whyNoUpdate() {
  try {
    if ((await fetch("/static/icon.svg", { cache: "no-store", signal: AbortSignal.timeout(PROBE_MS) })).ok) {
      return "The dashboard is running, but could not read this page's figures from Postgres.";
    }
  } catch {}
  return "The dashboard does not answer.";
}

async function refresh() {
  const [address, asked, request] = [location.href, new URL(location.href), sessionStorage.getItem("request")];
  if (request) asked.searchParams.set("reply", request);
  try {
    const fresh = new DOMParser().parseFromString(await (await get(asked)).text(), "text/html");
    if (address !== location.href) return;
    morph(byId("page"), fresh.getElementById("page"));
    if (request && request === sessionStorage.getItem("request")) {
      morph(byId("reply"), fresh.getElementById("reply"));
      follow(request);
    }
    [document.title, updated, byId("lost").hidden] = [fresh.title, new Date(), true];
  } catch {
    byId("lost").querySelector("span").textContent = await whyNoUpdate();
    byId("lost").querySelector("time").textContent = updated.toISOString().slice(0, 19).replace("T", " ");
    byId("lost").hidden = false;
  }
  document.querySelectorAll("[data-chart]").forEach(draw);
}

function keepFresh() {
  setTimeout(async () => {
    if (!document.hidden && "refresh" in byId("page").dataset) await refresh();
    keepFresh();
  }, isWaiting() ? REFRESH_MS_WHILE_WAITING : REFRESH_MS);
}

document.addEventListener("submit", ({ target: form }) => {
  if (!form.elements.request) return;
  sessionStorage.removeItem("request");
  if (form.popover) form.hidePopover();
  byId("reply").querySelector("p").textContent = "Sending your command. It is not confirmed yet.";
  [byId("reply").dataset.state, byId("reply").hidden] = ["sending", false];
});
// The browser's Back button can bring a page back as it was left.
addEventListener("pageshow", (event) => event.persisted && location.reload());
byId("reply").querySelector("button").addEventListener("click", () => (byId("reply").hidden = true));
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-swap]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.replaceState(null, "", link.href);
  refresh();
});
document.addEventListener("visibilitychange", () => document.hidden || ("refresh" in byId("page").dataset && refresh()));
document.querySelectorAll("[data-chart]").forEach(draw);
takeReplyFromAddress();
keepFresh();
