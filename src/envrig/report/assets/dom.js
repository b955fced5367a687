// Building blocks. A string only ever becomes a text node, so nothing from a run is read as markup.

const run = JSON.parse(document.getElementById("data").textContent);
const onSearch = [];
let searched = [];

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") for (const [key, v] of Object.entries(value)) node.style.setProperty(key, v);
    else if (value != null && value !== false) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) node.append(child);
  return node;
}

// h("p.soft", {title: "…"}, children…), where the attributes may be left out.
function h(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  return filled(document.createElement(name), { class: classes.join(" ") || null, ...attributes }, children);
}

const svg = (name, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);

const number = (n, digits = 0) =>
  n == null ? "–" : n.toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits });
const rounded = (n) => n.toLocaleString("en-US", { maximumSignificantDigits: 3 });
const count = (n, noun, plural = `${noun}s`) => `${number(n)} ${n === 1 ? noun : plural}`;
const percent = (rate) => (rate == null ? "–" : `${Math.round(100 * rate)}%`);
const signed = (n, digits = 0) => (n == null ? "–" : `${n < 0 ? "−" : "+"}${number(Math.abs(n), digits)}`);
const points = (rate) => signed(rate == null ? null : 100 * rate);
const spaced = (name) => name.replaceAll("_", " ");
const titled = (name) => spaced(name).replace(/^./, (first) => first.toUpperCase());
const sum = (items, of) => items.reduce((total, item) => total + (of(item) ?? 0), 0);
const tag = (text, tone = "plain", title = null) => h(`span.tag.${tone}`, { title }, text);
const linkTo = (place, ...children) => h("a", { href: `#${new URLSearchParams(place)}` }, children);
const withCode = (text) => text.split("`").map((part, place) => (place % 2 ? h("code", part) : part));
const numbered = (items) => h("ol.mono", items.map((item) => h("li", item)));
const listing = (text) => h("pre.code", { tabindex: 0 }, text);

function withInterval(value, interval, form = percent) {
  return [form(value), interval && h("span.soft.small", ` [${form(interval[0])}, ${form(interval[1])}]`)];
}

// A heading that ends in a space is over figures.
function table(headings, rows, kind = "plain") {
  const figure = (place) => (headings[place]?.endsWith?.(" ") ? ".figure" : "");
  const cell = (content, place) => (content?.tagName === "TD" ? content : h(`td${figure(place)}`, content));
  const row = (cells) => h("tr", cells.map(cell));
  const head = h("thead", h("tr", headings.map((text, place) => h(`th${figure(place)}`, { scope: "col" }, text))));
  const body = h("tbody", rows.map(row));
  return Object.assign(h("div.card.scroll", { tabindex: 0 }, h(`table.${kind}`, head, body)), { body, row });
}

// Its content is made when it is first opened.
function folded(kind, summary, content) {
  const node = h(`details.${kind}`, h("summary", summary));
  node.fill = () => node.children.length > 1 || node.append(h("div", content()));
  node.addEventListener("toggle", node.fill);
  return node;
}

function chooser(label, values, changed) {
  const options = [h("option", { value: "" }, "all"), values.map((value) => h("option", { value }, spaced(value)))];
  const select = h("select", { onchange: changed, "aria-label": label }, options);
  const node = h("label.small", { hidden: values.length < 2 }, `${label} `, select);
  return Object.assign(node, { select, admits: (...given) => !select.value || given.includes(select.value) });
}

const distinct = (items, of) => [...new Set(items.flatMap(of))].filter(Boolean).sort();
const holdsSearch = (text) => searched.every((word) => text.includes(word));
const found = (item) => !searched.length || holdsSearch(JSON.stringify(item, valuesOnly).toLowerCase());
const valuesOnly = (_, value) =>
  value?.constructor === Object ? Object.values(value) : typeof value === "string" ? `${value} ${spaced(value)}` : null;

// Shows a page of the items that `admits` lets through in `into`, and gives the line that offers more.
function paged(items, admits, into, draw, nouns, size) {
  const status = h("span.soft.small", { role: "status" });
  const more = h("button.small", { onclick: () => pager.reach(into.children.length + 4 * size) }, "Show more");
  const pager = Object.assign(h("div.controls", status, more), {
    matching: [],
    reach(length) {
      into.append(...pager.matching.slice(into.children.length, length).map(draw));
      const [shown, all] = [into.children.length, pager.matching.length];
      const of = all < items.length ? ` that match, of ${number(items.length)}` : "";
      status.textContent = `${shown < all ? `${number(shown)} of ` : ""}${count(all, ...nouns)}${of}`;
      more.hidden = shown >= all;
    },
    refresh() {
      pager.matching = items.filter(admits);
      into.replaceChildren();
      pager.reach(size);
    },
  });
  onSearch.push(pager.refresh);
  pager.refresh();
  return pager;
}
