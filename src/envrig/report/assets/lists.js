// Tables and long lists, with the controls that filter them.

const sum = (items, of) => items.reduce((total, item) => total + (of(item) ?? 0), 0);
const distinct = (items, of) => [...new Set(items.flatMap(of))].filter(Boolean).sort();
const pagers = [];

// A heading that ends in a space is over figures. On a narrow screen a wide table's cells carry their headings.
function table(headings, rows, kind = "plain") {
  const labels = headings.map((heading) => (typeof heading === "string" ? heading : ""));
  const figure = (place) => (labels[place].endsWith(" ") ? ".figure" : "");
  const cell = (content, place) =>
    filled(content?.tagName === "TD" ? content : h(`td${figure(place)}`, content), { "data-label": place > 0 && (labels[place].trim() || null) });
  const row = (cells) => h("tr", cells.map(cell));
  const head = h("thead", h("tr", headings.map((text, place) => h(`th${figure(place)}`, { scope: "col" }, text))));
  const body = h("tbody", rows.map(row));
  const node = h(`table.${kind}${headings.length > 3 || kind === "heat" ? ".stacks" : ""}`, head, body);
  return Object.assign(h("div.card.scroll", { tabindex: 0 }, node), { body, row });
}

// A filter by one of the values that `valuesOf` gives for the items.
function chooser(label, items, valuesOf) {
  const values = distinct(items, valuesOf).sort(new Intl.Collator("en", { numeric: true }).compare);
  const field = h("select", { "aria-label": label }, h("option", { value: "" }, "all"), values.map((value) => h("option", { value }, spaced(value))));
  const admits = (item) => !field.value || [valuesOf(item)].flat().includes(field.value);
  const isUseful = values.length > 1 || (values.length > 0 && items.some((item) => ![valuesOf(item)].flat()[0]));
  return Object.assign(h("label.small", { hidden: !isUseful }, `${label} `, field), { field, admits });
}

// A filter by a part of the text that `textOf` gives for an item.
function textFilter(label, textOf) {
  const field = h("input.small", { type: "search", placeholder: label, "aria-label": label });
  const admits = (item) => textOf(item).toLowerCase().includes(field.value.trim().toLowerCase());
  return Object.assign(h("label", field), { field, admits });
}

// Draws into `into` the first `size` items that the filters admit, and returns the line that offers more.
function paged({ items, filters = [], admits = () => true, into, draw, nouns, size }) {
  const drawn = new Map();
  const nodeOf = (item) => drawn.get(item) ?? drawn.set(item, draw(item)).get(item);
  const status = h("span.soft.small", { role: "status" });
  const more = h("button.small", { onclick: () => pager.showFirst(into.children.length + 4 * size) }, "Show more");
  const pager = Object.assign(h("div.controls", status, more), {
    items,
    filters,
    matching: [],
    shown: () => into.children.length,
    showFirst(length) {
      into.append(...pager.matching.slice(into.children.length, length).map(nodeOf));
      const [shown, all] = [into.children.length, pager.matching.length];
      const of = all < items.length ? ` that match, of ${number(items.length)}` : "";
      status.textContent = `${shown < all ? `${number(shown)} of ` : ""}${count(all, ...nouns)}${of}`;
      more.hidden = shown >= all;
    },
    refresh() {
      pager.matching = items.filter((item) => filters.every((filter) => filter.admits(item)) && admits(item));
      into.replaceChildren();
      pager.showFirst(size);
    },
    // Clears the filters that hide the item, lists it and returns its node.
    include(item) {
      const hiding = filters.filter((filter) => !filter.admits(item));
      for (const { field } of hiding) field.value = "";
      if (hiding.length) pager.refresh();
      pager.showFirst(pager.matching.indexOf(item) + 1);
      return nodeOf(item);
    },
  });
  for (const { field } of filters) field.addEventListener("input", pager.refresh);
  pagers.push(pager);
  pager.refresh();
  return pager;
}
