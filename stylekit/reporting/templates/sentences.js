// Lists, searches and sorts the sentences. Users' text enters the page only as text nodes.
"use strict";
const PAGE = 25;
const byId = (id) => document.getElementById(id);
const sets = JSON.parse(byId("data").textContent);
let set, orders, shown, first;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function marked(tag, text) {
  const words = text.trimStart();
  return words ? [text.slice(0, text.length - words.length), element(tag, "", words)] : [];
}

// Each piece is text that both sides have, or a pair: what was removed and what was added.
function line(label, pieces) {
  const nodes = pieces.flatMap((piece) =>
    typeof piece === "string" ? piece : [...marked("del", piece[0]), ...marked("ins", piece[1])]);
  const text = element("div", "text", ...nodes);
  text.dir = "auto";
  return [element("div", "label", label), text];
}

function sentence(i) {
  const rows = [...line(`${i + 1}. source`, [set.sources[i]])];
  for (const reference of set.references[i]) rows.push(...line("reference", [reference]));
  for (const system of set.systems) {
    const scores = Object.entries(system.scores).filter(([, each]) => each.length)
      .map(([metric, each]) => `${metric} ${each[i].toFixed(1)}`);
    rows.push(element("div", "label heading", [system.name, ...scores].join(" · ")));
    rows.push(...line("against source", system.source[i]));
    if (system.reference[i]) rows.push(...line("against reference", system.reference[i]));
  }
  return element("div", "sentence", ...rows);
}

function showPage(from) {
  first = from;
  const page = shown.slice(first, first + PAGE);
  byId("list").replaceChildren(...page.map(sentence));
  byId("list").scrollTop = 0;
  byId("count").textContent =
    page.length ? `${first + 1} to ${first + page.length} of ${shown.length}` : "No sentence matches.";
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + PAGE >= shown.length;
}

function filterAndSort() {
  const query = byId("search").value.toLowerCase();
  const texts = (i) => [set.sources[i], ...set.references[i], ...set.systems.map((s) => s.outputs[i])];
  const key = orders[byId("sort").selectedIndex].key;
  shown = [...set.sources.keys()]
    .filter((i) => texts(i).some((text) => text.toLowerCase().includes(query)))
    .sort((a, b) => key(a) - key(b));
  showPage(0);
}

function chooseSet() {
  set = sets[byId("set").selectedIndex];
  orders = [{ label: "line", key: (i) => i }];
  for (const system of set.systems) {
    for (const [metric, scores] of Object.entries(system.scores)) {
      if (!scores.length) continue;
      const label = set.systems.length > 1 ? `${system.name}: ${metric}` : metric;
      orders.push({ label: `${label}, lowest first`, key: (i) => scores[i] });
      orders.push({ label: `${label}, highest first`, key: (i) => -scores[i] });
    }
  }
  byId("sort").replaceChildren(...orders.map((order) => new Option(order.label)));
  filterAndSort();
}

byId("set").replaceChildren(...sets.map((each) => new Option(each.title)));
byId("set").onchange = chooseSet;
byId("sort").onchange = byId("search").oninput = filterAndSort;
byId("previous").onclick = () => showPage(first - PAGE);
byId("next").onclick = () => showPage(first + PAGE);
chooseSet();
