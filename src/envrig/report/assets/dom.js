// Builds elements. A string only ever becomes a text node, so nothing from a run is read as markup.

const run = JSON.parse(document.getElementById("data").textContent);
const isLogs = run.settings.command === "diagnose";

function filled(node, attributes, children = []) {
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

const tag = (text, tone = "plain", title = null) => h(`span.tag.${tone}`, { title }, text);
const withCode = (text) => text.split("`").map((part, place) => (place % 2 ? h("code", part) : part));
const numbered = (items) => h("ol.mono", items.map((item) => h("li", item)));
const listing = (text) => h("pre.code", { tabindex: 0 }, text);
const separated = (parts, separator = " · ") => parts.filter(Boolean).flatMap((part, place) => (place ? [separator, part] : [part]));

// A <details> whose content is made when it is first opened.
function folded(kind, summary, content) {
  const node = h(`details.${kind}`, h("summary", summary));
  node.fill = () => node.children.length > 1 || node.append(h("div", content()));
  node.setOpen = (open) => {
    if (open) node.fill();
    node.open = open;
  };
  node.addEventListener("toggle", node.fill);
  return node;
}
