// Lists, searches and sorts the sentences. Users' text enters the page only as text nodes.
"use strict";
const PAGE = 25;
const EVERY = "every system", NO_OTHER = "no other system";
const byId = (id) => document.getElementById(id);
const sets = JSON.parse(byId("data").textContent);
// The controls and the list are both drawn from this, which the browser keeps for its Back button.
const view = {
  set: "0", system: "", other: "", seed: "", sort: "", search: "", whole: false, first: 0, ...history.state,
};
// A letter of a script that puts spaces between its words.
const LETTER = "(?![\\p{sc=Han}\\p{sc=Hiragana}\\p{sc=Katakana}\\p{sc=Thai}])[\\p{L}\\p{M}\\p{N}]";
// Any place but within a word of such letters, which may have an apostrophe.
const EDGE = `(?!(?<=${LETTER})['’]?${LETTER}|(?<=${LETTER}['’])${LETTER})`;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

// A typed quotation mark or hyphen finds the printed kinds too.
function searchPattern() {
  const escaped = view.search.normalize().replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
  const loose = ["['‘’ʼ]", '["“”„]', "[-‐‑–—]"].reduce((text, kind) => text.replace(RegExp(kind, "g"), kind), escaped);
  const edge = view.whole ? EDGE : "";
  return view.search ? RegExp(`${edge}(${loose})${edge}`, "iu") : null;
}

function withMatches(text) {
  const pattern = searchPattern();
  return pattern ? text.split(pattern).map((part, n) => n % 2 ? element("mark", "", part) : part) : [text];
}

function marked(tag, text) {
  const words = text.trimStart();
  return words ? [text.slice(0, text.length - words.length), element(tag, "", words)] : [];
}

// Each piece is text that both sides have, or a pair: what was removed and what was added.
function edited(pieces) {
  return pieces.flatMap((piece) =>
    typeof piece === "string" ? piece : [...marked("del", piece[0]), ...marked("ins", piece[1])]);
}

// Such pieces for two systems' outputs, by their longest common subsequence of words.
function difference(before, after) {
  if (before === after) return [after];
  const word = /\s*(?:[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]|[\p{L}\p{M}\p{N}'’]+|\S)/gu;
  const [a, b] = [before, after].map((text) => text.match(word) ?? []);
  if (a.length * b.length > 1e6) return [[before, after]];
  const same = (i, j) => i < a.length && j < b.length && a[i].trim() === b[j].trim();
  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      common[i][j] = same(i, j) ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const pieces = [];
  for (let i = 0, j = 0; i < a.length || j < b.length;) {
    if (same(i, j)) {
      pieces.push(b[j]);
      i++, j++;
      continue;
    }
    if (!Array.isArray(pieces.at(-1))) pieces.push(["", ""]);
    if (j === b.length || (i < a.length && common[i + 1][j] >= common[i][j + 1])) pieces.at(-1)[0] += a[i++];
    else pieces.at(-1)[1] += b[j++];
  }
  return pieces;
}

function line(label, nodes) {
  const text = element("div", "text", ...nodes);
  text.dir = "auto";
  return [element("div", "label", label), text];
}

function sentence(set, systems, other, i) {
  const lineIn = (system) => system.lines[i] ?? i + 1;
  const rows = line(`${lineIn(systems[0])}. source`, withMatches(set.sources[i]));
  for (const reference of set.references[i]) rows.push(...line("reference", withMatches(reference)));
  for (const system of systems) {
    const scores = Object.entries(system.scores).filter(([, each]) => each[i] != null)
      .map(([metric, each]) => `${metric} ${+each[i].toFixed(Math.abs(each[i]) < 2 ? 2 : 1)}`);
    const seed = system.runs.length > 1 ? [`seed ${system.seed}`] : [];
    const ownLine = lineIn(system) === lineIn(systems[0]) ? [] : [`its line ${lineIn(system)}`];
    rows.push(element("div", "label heading", [system.name, ...seed, ...ownLine, ...scores].join(" · ")));
    if (i in system.failures) {
      rows.push(...line("no rewrite", [element("em", "", system.failures[i])]));
      continue;
    }
    rows.push(...line("output", withMatches(system.outputs[i])));
    if (!other) {
      rows.push(...line("against source", edited(system.source[i])));
      if (system.reference[i]) rows.push(...line("against reference", edited(system.reference[i])));
    } else if (system !== other) {
      rows.push(...line(`against ${other.label}`, edited(difference(other.outputs[i], system.outputs[i]))));
    }
  }
  return element("div", "sentence", ...rows);
}

// Each order's key for a sentence, by its label. A sentence with no key comes last.
function ordersOf(systems, other) {
  const orders = new Map([["line", (i) => i]]);
  const [first] = systems;
  if (other) {
    const changed = (i) => difference(other.outputs[i], first.outputs[i]).filter(Array.isArray).flat().join("").length;
    orders.set("outputs that differ most", (i) => -changed(i));
    for (const [metric, scores] of Object.entries(first.scores)) {
      const theirs = other.scores[metric];
      if (!theirs?.length) continue;
      const lead = (i) => (scores[i] ?? NaN) - (theirs[i] ?? NaN);
      orders.set(`${metric}, most above the other`, (i) => -lead(i));
      orders.set(`${metric}, most below the other`, lead);
    }
  }
  // The orders of the system under Show are not named after it, so they stay when it changes.
  for (const system of systems) {
    for (const [metric, scores] of Object.entries(system.scores)) {
      if (!scores.length) continue;
      const label = system === first && (other || systems.length === 1) ? metric : `${system.label}: ${metric}`;
      orders.set(`${label}, lowest first`, (i) => scores[i] ?? NaN);
      orders.set(`${label}, highest first`, (i) => -(scores[i] ?? NaN));
    }
  }
  return orders;
}

// Fills a menu, and returns the place of the view's choice: the first, if this test set lacks it.
function offer(id, labels, values = labels, chosen = view[id]) {
  const menu = byId(id);
  menu.replaceChildren(...labels.map((label, n) => new Option(label, values[n])));
  menu.parentElement.hidden = labels.length < 2;
  return menu.selectedIndex = Math.max(0, values.indexOf(chosen));
}

function draw() {
  const set = sets[offer("set", sets.map((each) => each.title), sets.map((_, n) => `${n}`))];
  const seeds = set.systems.flatMap((each) => each.runs.length > 1 ? each.runs.map((run) => `${run.seed}`) : []);
  const offered = [...new Set(seeds)];
  const seed = offered[offer("seed", offered)];
  // A system that lacks the chosen seed shows its first.
  const every = set.systems.map((each) => ({ ...each, ...each.runs.find((run) => `${run.seed}` === seed) ?? each.runs[0] }));
  const choose = (id, none, among) =>
    among[offer(id, [none, ...among.map((each) => each.label)], ["", ...among.map((each) => each.name)]) - 1];
  const several = every.length > 1 ? every : [];
  const chosen = choose("system", EVERY, several);
  const other = choose("other", NO_OTHER, several.filter((each) => each !== (chosen ?? several[0])));
  const systems = other ? [chosen ?? several[0], other] : chosen ? [chosen] : every;
  if (other) byId("system").value = systems[0].name;
  const orders = ordersOf(systems, other);
  // The nearest order that is on offer. The view keeps its own, in case that comes back.
  const plain = (label) => label.split(": ").at(-1);
  const labels = [...orders.keys()];
  const sort = orders.has(view.sort) ? view.sort : labels.find((label) => plain(label) === plain(view.sort));
  const key = [...orders.values()][offer("sort", labels, labels, sort)];
  byId("whole").checked = view.whole;
  if (byId("search").value !== view.search) byId("search").value = view.search;

  const pattern = searchPattern();
  const texts = (i) => [set.sources[i], ...set.references[i], ...systems.map((s) => s.outputs[i])];
  const shown = [...set.sources.keys()]
    .filter((i) => !pattern || texts(i).some((text) => pattern.test(text)))
    .map((i) => [i, Number.isNaN(key(i)) ? Number.MAX_VALUE : key(i)])
    .sort((a, b) => a[1] - b[1]);
  if (view.first >= shown.length) view.first = 0;
  const page = shown.slice(view.first, view.first + PAGE);
  byId("list").replaceChildren(...page.map(([i]) => sentence(set, systems, other, i)));
  byId("list").scrollTop = 0;
  byId("count").textContent =
    page.length ? `${view.first + 1} to ${view.first + page.length} of ${shown.length}` : "No sentence matches.";
  byId("previous").disabled = view.first === 0;
  byId("next").disabled = view.first + PAGE >= shown.length;
}

function change(changes) {
  Object.assign(view, changes);
  draw();
  history.replaceState(view, "");
}

for (const id of ["set", "seed", "sort", "search"]) {
  byId(id).oninput = () => change({ [id]: byId(id).value, first: 0 });
}
byId("other").oninput = () => {
  const other = byId("other").value;
  change({ other, first: 0, sort: other && !view.sort ? "outputs that differ most" : view.sort });
};
byId("system").oninput = () => {
  const system = byId("system").value;
  const before = view.system || sets[byId("set").selectedIndex].systems[0].name;
  // To show the system that it was set against is to swap the two.
  change({ system, first: 0, other: !system ? "" : system === view.other ? before : view.other });
};
byId("whole").oninput = () => change({ whole: byId("whole").checked, first: 0 });
byId("previous").onclick = () => change({ first: view.first - PAGE });
byId("next").onclick = () => change({ first: view.first + PAGE });
addEventListener("hashchange", () => change({}));
addEventListener("pageshow", draw);
addEventListener("beforeprint", () => document.querySelectorAll("#attention details").forEach((each) => each.open = true));
draw();
