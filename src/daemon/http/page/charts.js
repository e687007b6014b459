// Elements, units, and the drawings. Text only ever becomes a text node or an attribute's value.

function builder(namespace) {
  return (tag, attributes, ...children) => {
    const element = document.createElementNS(namespace, tag);
    for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
    element.append(...children.flat(Infinity).filter(child => child || child === 0));
    return element;
  };
}

export const html = builder("http://www.w3.org/1999/xhtml");
const svg = builder("http://www.w3.org/2000/svg");

export const count = number => number.toLocaleString("en-US");

const UNITS = [["d", 864e11], ["h", 36e11], ["min", 6e10], ["s", 1e9], ["ms", 1e6], ["µs", 1e3], ["ns", 1]];

export function span(ns) {
  const [unit, size] = UNITS.find(([, size]) => Math.abs(ns) >= size * 0.9995) ?? [];
  return unit ? `${ns < 0 ? "−" : ""}${Number((Math.abs(ns) / size).toPrecision(3))} ${unit}` : "0";
}

export const signed = ns => (ns > 0 ? "+" : "") + span(ns);

const whoBriefly = ({label, host, owner}) => [label, host].filter(Boolean).join(" on ") || owner || "a client";
export const who = c => whoBriefly(c) + (c.pid ? ` (pid ${c.pid})` : "");

function shorten(text, length) {
  const letters = [...text];
  return letters.length > length ? letters.slice(0, length - 1).join("") + "…" : text;
}

function legend(entries) {
  return html("p", {class: "legend"}, entries.map(([tone, text]) => html("span", {class: tone}, text)));
}

// A round number that is no less than any of these.
function limitOf(values) {
  const most = Math.max(1000, ...values.map(Math.abs));
  const power = 10 ** Math.floor(Math.log10(most));
  return power * [1, 2, 3, 4, 6, 8, 10].find(step => step * power >= most);
}

// `samples` are {at, bound, offsets}, oldest first; `at` is in milliseconds.
export function offsetPlot(samples, width) {
  const height = 220, left = 62, right = width - 8, top = 8, bottom = height - 22;
  const last = samples.at(-1);
  const shownS = [20, 60, 120].find(s => s * 1000 >= last.at - samples[0].at) ?? 300;
  const limit = limitOf(samples.flatMap(s => [s.bound, ...s.offsets.values()]));
  const x = at => right - (last.at - at) / (shownS * 1000) * (right - left);
  const y = ns => top + (1 - ns / limit) / 2 * (bottom - top);
  const point = (sample, ns) => `${x(sample.at).toFixed(1)},${y(ns).toFixed(1)}`;
  const names = [...last.offsets.keys()];
  const outline = [...samples.map(s => point(s, s.bound)), ...samples.map(s => point(s, -s.bound)).reverse()];
  const trace = name => samples.filter(s => s.offsets.has(name)).map(s => point(s, s.offsets.get(name)));
  return [
    svg("svg", {width, height, role: "img", "aria-label": "Each member's clock offset over time"},
      [-1, -0.5, 0, 0.5, 1].map(share => [
        svg("line", {class: "grid", x1: left, x2: right, y1: y(share * limit), y2: y(share * limit)}),
        svg("text", {x: left - 6, y: y(share * limit) + 4, "text-anchor": "end"}, signed(share * limit))]),
      [0, 0.25, 0.5, 0.75, 1].map(share =>
        svg("text", {x: right - share * (right - left), y: height - 5, "text-anchor": share ? "middle" : "end"},
          share ? `−${share * shownS} s` : "now")),
      svg("polygon", {class: "band", points: outline.join(" ")}),
      names.map((name, i) => svg("g", {class: `series${i}`},
        svg("polyline", {class: "trace", points: trace(name).join(" ")}),
        svg("circle", {class: "dot", cx: right, cy: y(last.offsets.get(name)), r: 3})))),
    legend([...names.map((name, i) => [`series${i}`, `${name} ${signed(last.offsets.get(name))}`]),
      ["bound", `bound ±${span(last.bound)}`]])];
}

// Each source's interval, over this node's own. One that is far off would flatten the rest, so
// only those in use set the scale.
export function sourcePlot(sources, errorNs, width) {
  const row = 22, left = width * 0.3, right = width * 0.66, height = sources.length * row;
  const reach = s => Math.abs(s.offset_ns ?? 0) + (s.error_ns ?? 0);
  const limit = 1.2 * limitOf([errorNs, ...sources.filter(s => s.state === "used").map(reach)]);
  const x = ns => left + (1 + Math.max(-1, Math.min(1, ns / limit))) / 2 * (right - left);
  return svg("svg", {width, height, role: "img", "aria-label": "Each source's offset and its bound"},
    svg("rect", {class: "band", x: x(-errorNs), width: x(errorNs) - x(-errorNs), height}),
    sources.map((s, i) => {
      const y = (i + 0.5) * row, measured = "offset_ns" in s;
      return svg("g", {class: s.state === "used" ? "good" : "bad"},
        svg("title", {}, `${s.source}: ${s.reason || s.state}`),
        svg("text", {y: y + 4}, shorten(s.source, Math.floor(left / 6.5))),
        measured && [
          svg("line", {class: "trace", x1: x(s.offset_ns - s.error_ns), x2: x(s.offset_ns + s.error_ns), y1: y, y2: y}),
          svg("circle", {class: "dot", cx: x(s.offset_ns), cy: y, r: 3.5})],
        svg("text", {x: width, y: y + 4, "text-anchor": "end"},
          measured ? `${signed(s.offset_ns)} ±${span(s.error_ns)}, ` : "", s.state));
    }));
}

// The vertices are locks and those who hold or want them. An edge means "cannot go on before".
function waitGraph(locks) {
  const vertices = new Map(), edges = [];
  const vertex = (key, fields) => {
    key ??= vertices.size;
    if (!vertices.has(key)) vertices.set(key, {...fields, before: [], after: []});
    return vertices.get(key);
  };
  const join = (from, to, tone) => {
    edges.push({from, to, tone});
    from.after.push(to);
    to.before.push(from);
  };
  const party = c => vertex(c.owner ? `owner ${c.owner}` : c.pid ? `process ${who(c)}` : null,
    {text: whoBriefly(c), title: who(c), owner: c.owner});
  const parties = (listed, total) =>
    [...listed.map(party), ...total > listed.length ? [vertex(null, {text: `${count(total - listed.length)} more`})] : []];
  for (const lock of locks) {
    const here = vertex(null, {text: lock.name, lock: lock.name});
    for (const waiter of parties(lock.waiters, lock.waiting)) join(waiter, here, "warn");
    for (const holder of parties(lock.holders, lock.holding)) join(here, holder, "good");
  }
  const owners = [...vertices.values()].filter(v => v.owner);
  for (const outer of owners.filter(v => v.before.some(other => other.lock)))
    for (const inner of owners.filter(v => v.owner.startsWith(`${outer.owner}/`)))
      if (inner.after.some(other => other.lock)) join(outer, inner, "plain");
  return {vertices: [...vertices.values()], edges};
}

// A vertex stands to the right of all that wait for it, and each connected part has its own rows.
function layOut(vertices) {
  const columnOf = v => {
    if (v.column === undefined) {
      v.column = -1; // In case of a cycle.
      v.column = Math.max(-1, ...v.before.map(columnOf)) + 1;
    }
    return v.column;
  };
  let rows = 0;
  for (const start of vertices) {
    if (start.row !== undefined) continue;
    const part = new Set([start]), columns = [];
    for (const v of part) for (const other of [...v.before, ...v.after]) part.add(other);
    part.forEach(columnOf);
    for (const v of part) {
      if (v.before.length === 0) v.column = Math.max(0, Math.min(...v.after.map(columnOf)) - 1);
      (columns[v.column] ??= []).push(v);
    }
    const height = Math.max(...columns.filter(Boolean).map(column => column.length));
    columns.forEach(column => column.forEach((v, i) => { v.row = rows + i + (height - column.length) / 2; }));
    rows += height + 0.3;
  }
  return {rows, columns: Math.max(...vertices.map(v => v.column)) + 1};
}

export function graphPlot(locks, room) {
  const {vertices, edges} = waitGraph(locks);
  const {rows, columns} = layOut(vertices);
  const gap = 34, tall = 24, pitch = 32;
  const wide = Math.max(110, Math.min(240, (room - 20 + gap) / columns - gap));
  const x = v => 1 + v.column * (wide + gap), y = v => (v.row + 0.5) * pitch;
  const drawEdge = ({from, to, tone}) => {
    const start = x(from) + wide, end = x(to) - 6, dip = to.column > from.column ? 0 : tall;
    const bend = dip ? 2 * gap : gap / 2;
    return [
      svg("path", {class: `edge ${tone}`,
        d: `M${start},${y(from)} C${start + bend},${y(from) + dip} ${end - bend},${y(to) + dip} ${end},${y(to)}`}),
      svg("path", {class: `dot ${tone}`, d: `M${end},${y(to) - 3.5} l6,3.5 l-6,3.5 z`})];
  };
  const drawVertex = v => svg("g", v.lock ? {class: "vertex accent", "data-lock": v.lock} : {class: "vertex plain"},
    svg("title", {}, v.owner ? `${v.title}\nowner ${v.owner}` : v.title ?? v.text),
    svg("rect", {x: x(v), y: y(v) - tall / 2, width: wide, height: tall, rx: v.lock ? 4 : tall / 2}),
    svg("text", {x: x(v) + wide / 2, y: y(v) + 4}, shorten(v.text, Math.floor((wide - 12) / 6.7))));
  return [
    svg("svg", {width: columns * (wide + gap) - gap + 2, height: rows * pitch, role: "img", "aria-label": "The wait-for graph"},
      edges.map(drawEdge), vertices.map(drawVertex)),
    legend([["accent", "lock"], ["warn", "waits for"], ["good", "is held by"], ["plain", "runs inside it"]])];
}
