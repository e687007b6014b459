// Asks the node for its state, and keeps the page in step with it.
import {count, graphPlot, html, offsetPlot, signed, sourcePlot, span, who} from "./charts.js";

const PERIOD_MS = 1000, TIMEOUT_MS = 10000, HISTORY_MS = 300000;
const LISTING_SHARE = 0.005; // Of the node's time, at most, goes to refreshing the list of locks.

const state = {
  status: null, waits: null, listing: null,
  failure: "", paused: false,
  trail: [""], // The name after which each page so far began.
  chosen: "",
  clocks: [], grantRate: null,
};

const byId = id => document.getElementById(id);

// Changes only what differs, so that a selection, the focus and scrolling survive.
function patch(parent, nodes) {
  nodes.forEach((fresh, i) => {
    const old = parent.childNodes[i];
    if (!old) {
      parent.append(fresh);
    } else if (old.nodeName !== fresh.nodeName) {
      old.replaceWith(fresh);
    } else if (old.nodeType === Node.TEXT_NODE) {
      if (old.data !== fresh.data) old.data = fresh.data;
    } else {
      for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
      for (const {name, value} of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
      patch(old, [...fresh.childNodes]);
    }
  });
  while (parent.childNodes.length > nodes.length) parent.lastChild.remove();
}

const show = (id, ...children) => patch(byId(id), [...html("div", {}, children).childNodes]);
const pill = (tone, text) => html("span", {class: `pill ${tone}`}, text);
const faint = text => html("span", {class: "faint"}, text);
const empty = text => html("p", {class: "empty"}, text);
const age = ms => ms < 1000 ? "<1 s" : span((ms < 60000 ? Math.floor(ms / 1000) * 1000 : ms) * 1e6);
// The names within the node's own sentences were escaped before the sentence was.
const prose = text => text.replaceAll("\\\\", "\\");

// A column is [title, cell, class].
function table(columns, rows, rowClass = () => "") {
  return html("table", {},
    html("thead", {}, html("tr", {}, columns.map(([title, , kind = ""]) => html("th", {class: kind}, title)))),
    html("tbody", {}, rows.map((row, i) => html("tr", {class: rowClass(row)},
      columns.map(([, cell, kind = ""]) => html("td", {class: kind}, cell(row, i)))))));
}

function drawHead({status, failure, grantRate}) {
  const tone = {active: "good", "no-majority": "bad"}[status.state] ?? "warn";
  const tile = (title, value) => html("div", {class: "tile"}, title, html("b", {}, value));
  document.title = `${status.node}: ${failure ? "no answer" : status.state} · baton`;
  show("identity", html("b", {}, `node ${status.node}`),
    failure ? pill("bad", "no answer") : pill(tone, status.state.replace("-", " ")),
    faint(`${status.mutex} · ${status.election} · ${status.version} · up ${age(status.uptime_ms)}`));
  show("tiles",
    tile("Coordinator", status.coordinator || "none"),
    tile(`Members in view ${status.epoch}`, `${status.members.length} of ${status.nodes.length}`),
    tile("Locks held", count(status.locks)),
    tile("Waiting", count(status.waiters)),
    tile("Grants per second", grantRate === null ? "–" : count(Math.round(grantRate))),
    tile(status.time.reference === "utc" ? "Bound on UTC" : "Bound on cluster time",
      "error_ns" in status.time ? `±${span(status.time.error_ns)}` : "–"));
}

function drawAlerts({status, failure}) {
  const alert = (tone, text) => html("p", {class: `alert ${tone}`}, text);
  document.body.classList.toggle("stale", Boolean(failure));
  show("alerts",
    failure && alert("bad", `${failure} What you see is out of date; trying again.`),
    status?.state === "no-majority" && alert("bad", "This node reaches no majority: it grants nothing, and its locks may be out of date."),
    status?.quarantine_ms > 0 && alert("warn", `Earlier leases are being waited out: no grants for ${age(status.quarantine_ms)}.`),
    status?.problems.map(problem => alert("warn", prose(problem))));
}

function drawMembers({status}) {
  const role = ({name, link}) =>
    link === "down" ? pill("bad", "unreachable")
      : name === status.coordinator ? pill("accent", "coordinator")
        : status.members.includes(name) ? pill("good", "member") : pill("warn", "not in view");
  const systemClock = ({name}) => {
    const clock = status.time.nodes?.find(node => node.name === name);
    if (!clock) return "–";
    const offset = signed(clock.system_offset_ns);
    return clock.system_clock === "ok" ? offset : pill("warn", `${offset}, faulty`);
  };
  show("members", table([
    ["Node", n => [html("b", {}, n.name), n.link === "self" && faint(" (this one)")]],
    ["Role", role],
    ["Address", n => n.address],
    ["Weight", n => n.weight, "number"],
    ["System clock", systemClock, "number"]], status.nodes));
  show("views", status.views.length === 0 ? empty("This node has been in no view yet.") : table([
    ["View", v => v.epoch],
    ["When", v => `${age(v.age_ms)} ago`],
    ["Led by", v => v.coordinator],
    ["Members", v => v.members],
    ["Why", v => v.reason, "prose"]], status.views));
}

function drawClocks({status: {time, sources}, clocks}) {
  const width = byId("clocks").clientWidth;
  const outside = sources.filter(source => "address" in source);
  show("time-state", time.nodes ? `from the coordinator's clock · ${time.state}` : time.state);
  show("clocks",
    clocks.length > 0 ? offsetPlot(clocks, width) : empty("This node has no time yet."),
    outside.length > 0 && [html("h3", {}, "Sources ", html("small", {}, "from this node's clock")),
      sourcePlot(outside, time.error_ns ?? 0, width)]);
}

const mode = c => c.mode === "slots" ? `${c.slots} slots` : c.mode;
const lease = h => h.state !== "held" ? [pill("warn", h.state), ` ${age(h.left_ms)}`]
  : [`${(h.left_ms / 1000).toFixed(1)} s`, html("meter", {value: h.left_ms, max: h.ttl_ms})];

function drawLocks({listing, waits, chosen, trail}) {
  if (!listing) return;
  const {locks, matches, skipped} = listing;
  const holder = cell => lock => lock.holders.length > 0 ? cell(lock.holders[0], lock) : "–";
  const waiting = ({name, waiting}) => {
    const first = waits?.queues.find(queue => queue.name === name)?.waiters[0];
    return waiting > 0 && [pill("warn", count(waiting)), first && faint(` next: ${who(first)}`)];
  };
  const filtered = byId("filter").value || byId("waited").checked;
  show("range", locks.length > 0 && `${count(skipped + 1)}–${count(skipped + locks.length)} of ${count(matches)}`);
  byId("previous").disabled = trail.length === 1;
  byId("next").disabled = !("next" in listing);
  show("locks", locks.length === 0
    ? empty(matches > 0 ? "The locks of this page have ended." : filtered ? "No lock matches." : "No lock is held.")
    : table([
      ["Name", l => html("button", {class: "name", "data-lock": l.name, title: l.name}, l.name)],
      ["Mode", holder(mode)],
      ["Holder", holder((h, l) => [who(h), l.holding > 1 && faint(` and ${count(l.holding - 1)} more`)])],
      ["Token", holder(h => h.token), "number"],
      ["Held for", holder(h => age(h.age_ms)), "number"],
      ["Lease left", holder(lease), "number"],
      ["Waiting", waiting]], locks, l => l.name === chosen ? "chosen" : ""));
}

function drawDetail({waits, chosen}) {
  const lock = waits?.named;
  if (!chosen || (lock && lock.name !== chosen)) return show("detail");
  const common = [["Who", who], ["Mode", mode], ["Owner", c => c.owner], ["Value", c => c.value, "prose"],
    ["Weight", c => c.weight, "number"], ["Since", c => age(c.age_ms), "number"]];
  const list = (columns, listed, total) => [listed.length > 0 && table(columns, listed),
    total > listed.length && empty(`and ${count(total - listed.length)} more`)];
  show("detail", html("h3", {}, chosen, " ", html("button", {"data-lock": ""}, "Close")),
    !lock ? empty(waits ? "Nobody holds or wants it now." : "No coordinator answers.") : [
      list([["Holder's token", h => h.token], ...common, ["Lease left", lease, "number"]], lock.holders, lock.holding),
      list([["Waiter's place", (_, i) => i + 1], ...common], lock.waiters, lock.waiting)]);
}

function drawWaits({waits}) {
  if (!waits) {
    for (const id of ["graph", "deadlocks"]) show(id, empty("Only a coordinator knows, and none answers."));
    return show("graph-note");
  }
  const {queues, named, deadlocks} = waits;
  const locks = named?.waiting && !queues.some(q => q.name === named.name) ? [named, ...queues] : queues;
  show("graph-note", waits.queue_count > queues.length &&
    `the ${queues.length} oldest of ${count(waits.queue_count)} queues, and the lock that you choose`);
  show("graph", locks.length > 0 ? graphPlot(locks, byId("graph").clientWidth) : empty("Nobody is waiting."));
  show("deadlocks", deadlocks.length === 0 ? empty("None.") : deadlocks.map(({age_ms, cycle}) =>
    html("p", {class: "event prose"}, html("small", {}, `${age(age_ms)} ago`), prose(cycle))));
}

function draw() {
  drawAlerts(state);
  if (!state.status) return;
  for (const part of [drawHead, drawMembers, drawClocks, drawLocks, drawDetail, drawWaits]) part(state);
}

// The node writes a backslash as \\, and a byte that is not printable text as \xNN.
function encodeName(name) {
  return name.replace(/\\x([0-9a-f]{2})|\\(\\)|[^]/gu,
    (letter, hex, slash) => hex ? `%${hex}` : encodeURIComponent(slash ?? letter));
}

async function get(path) {
  // Not a relative address: fetch() refuses one if the page's own has a password in it.
  const url = new URL(path, location.origin + location.pathname);
  const response = await fetch(url, {signal: AbortSignal.timeout(TIMEOUT_MS)})
    .catch(() => { throw new Error("The node does not answer."); });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function noteClocks({node, time}) {
  const at = performance.now();
  state.clocks = state.clocks.filter(sample => at - sample.at < HISTORY_MS && "error_ns" in time);
  if (!("error_ns" in time)) return;
  const timed = time.nodes?.filter(member => "offset_ns" in member) ?? [];
  state.clocks.push(timed.length > 1
    ? {at, bound: time.agreement_ns / 2, offsets: new Map(timed.map(m => [m.name, m.offset_ns]))}
    : {at, bound: time.error_ns, offsets: new Map([[node, 0]])});
}

function noteWaits(waits) {
  const before = state.waits;
  state.waits = waits && {...waits, at: performance.now()};
  state.grantRate = waits && before?.coordinator === waits.coordinator && waits.grants >= before.grants
    ? (waits.grants - before.grants) * 1000 / (state.waits.at - before.at) : null;
}

// Runs `ask` again and again, but never twice at once, and not for a page that nobody sees. `ask`
// returns how long to rest. The result asks at once, even while the page is paused.
function keepAsking(ask) {
  let timer, running = false, again = false;
  async function now() {
    clearTimeout(timer);
    again = running;
    if (running) return;
    running = true;
    const restMs = await ask();
    running = false;
    if (again) return now();
    timer = setTimeout(() => state.paused || document.hidden || now(), restMs);
    draw();
  }
  return now;
}

const askStatus = keepAsking(async () => {
  try {
    state.status = await get("api/status");
    state.failure = "";
    noteClocks(state.status);
    noteWaits(await get(`api/waits?name=${encodeName(state.chosen)}`).catch(() => null));
  } catch (error) {
    state.failure = error.message;
  }
  return PERIOD_MS;
});

const askLocks = keepAsking(async () => {
  const query = `contains=${encodeName(byId("filter").value.toWellFormed())}&after=${encodeName(state.trail.at(-1))}`;
  const listing = await get(`api/locks?${query}${byId("waited").checked ? "&only=waited" : ""}`).catch(() => null);
  state.listing = listing ?? state.listing;
  return Math.max(PERIOD_MS, (listing?.cost_us ?? 0) / 1000 / LISTING_SHARE);
});

function resume() {
  if (state.paused || document.hidden) return;
  askStatus();
  askLocks();
}

function turnTo(trail) {
  state.trail = trail;
  delete state.listing?.next;
  byId("next").disabled = true;
  askLocks();
}

byId("filter").oninput = byId("waited").onchange = () => turnTo([""]);
byId("next").onclick = () => turnTo([...state.trail, state.listing.next]);
byId("previous").onclick = () => turnTo(["", ...state.trail.slice(1, -1)]);
byId("pause").onclick = ({target}) => {
  state.paused = !state.paused;
  target.setAttribute("aria-pressed", state.paused);
  target.textContent = state.paused ? "Resume" : "Pause";
  resume();
};
byId("theme").onclick = () => {
  const {dataset} = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = dataset.theme = dark ? "light" : "dark";
};
document.onclick = async ({target}) => {
  const name = target.closest("[data-lock]")?.dataset.lock;
  if (name === undefined) return;
  state.chosen = name;
  await askStatus();
  if (name) byId("detail").scrollIntoView({block: "nearest", behavior: "smooth"});
};
document.addEventListener("visibilitychange", resume);
window.onresize = draw;

document.documentElement.dataset.theme = localStorage.theme ?? "";
askStatus();
askLocks();
