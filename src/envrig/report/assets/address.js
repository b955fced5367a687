// Links within the page. What follows the `#` is a section's id, or a place such as `episode=ID&step=3`.

// By the place's first key. A route shows the place and returns its element.
const routes = new Map();
const linkNotice = h("p.notice.missing", { role: "alert", hidden: true });

function addressOf(place) {
  if (typeof place === "string") return `#${place}`;
  const given = Object.entries(place).filter(([, value]) => value != null);
  return `#${new URLSearchParams(given)}`.replaceAll("%2F", "/").replaceAll("%40", "@").replaceAll("%3A", ":");
}

const linkTo = (place, ...children) => h("a", { href: addressOf(place) }, children);

function sayMissing(text) {
  linkNotice.replaceChildren(text ?? "");
  linkNotice.hidden = !text;
}

function reveal(node, block = "start") {
  node.scrollIntoView({ block });
  const target = node.tagName === "DETAILS" ? node.firstChild : node;
  if (target.tabIndex < 0) target.tabIndex = -1;
  target.focus({ preventScroll: true });
  return node;
}

// Shows what the address names.
function follow() {
  const place = new URLSearchParams(location.hash.slice(1));
  const [name] = place.keys();
  const section = [...document.querySelectorAll("main > section")].find(({ id }) => id === name);
  sayMissing(null);
  return routes.has(name) ? routes.get(name)(place) : section && reveal(section);
}

// Gives each item of a paged list the address `#name=key`, and adds it to the search.
function makeLinkable(pager, { name, section, key, title, texts }) {
  routes.set(name, (place) => {
    const item = pager.items.find((one) => key(one) === place.get(name));
    if (!item) return sayMissing(`The link is to the ${name} “${place.get(name)}”, which is not in this page.`);
    const node = pager.include(item);
    node.setOpen?.(true);
    return reveal(node);
  });
  makeSearchable(section, () => pager.items.map((item) => ({ title: title(item), place: { [name]: key(item) }, texts: texts(item) })));
}
