// The search box, and its list of hits. The list lies over the page, so searching moves nothing beneath it.

const HITS_SHOWN = 5;
// For each section, a function that gives its hits for the current query. A hit has a `title`, `place` and `text`.
const finders = [];
const onQuery = [];

// `entries()` lists what can be found, each with a `title`, a `place` and `texts`, which may be nested.
function makeSearchable(section, entries) {
  let known = null;
  const flat = ({ title, place, texts }) => ({ title, place, texts: [texts, title].flat(Infinity).filter((text) => typeof text === "string") });
  const find = () =>
    (known ??= entries().map(flat))
      .filter(({ texts }) => query.terms.every((term) => holdsTerm(texts, term)))
      .map(({ title, place, texts }) => ({ title, place, text: texts.find(holdsAnyTerm) }));
  finders.push([section, find]);
}

function hitsFor(text) {
  for (query of queriesOf(text)) {
    const groups = finders.map(([section, find]) => [section, find()]).filter(([, hits]) => hits.length);
    if (groups.length) return groups;
  }
  if (!queriesOf(text).length) query = null;
  return [];
}

function searchBox() {
  const field = h("input", { type: "search", placeholder: "Search  ( / )", "aria-label": "Search the report" });
  const panel = h("div.hits", { hidden: true, role: "region", "aria-label": "Search results" });
  const box = h("div.search", { role: "search", onkeydown: moveAmongHits }, field, panel);
  let focusBefore = null;

  function update() {
    const groups = hitsFor(field.value);
    const note = !groups.length ? "Nothing in this page matches." : query.terms.length > 1 && "Nothing has that phrase. These have all its words.";
    panel.replaceChildren(h("div", note && h("p.small.soft", { role: "status" }, note), groups.map(group)));
    for (const refresh of onQuery) refresh();
    highlightMatches();
  }

  function group([section, hits]) {
    const list = h("div");
    const extend = (length) => {
      list.append(...hits.slice(list.children.length, length).map(link));
      more.hidden = list.children.length === hits.length;
    };
    const showMore = () => {
      const next = list.children.length;
      extend(next + 10 * HITS_SHOWN);
      list.children[next].focus();
    };
    const more = h("button.small", { onclick: showMore }, "Show more");
    extend(HITS_SHOWN);
    return [h("h4", `${section} (${number(hits.length)})`), list, more];
  }

  function link({ title, place, text }) {
    const open = (event) => {
      if (!isPlainClick(event)) return;
      event.preventDefault();
      panel.hidden = true;
      const node = goTo(addressOf(place));
      if (node) showMatchIn(node);
    };
    return h("a", { href: addressOf(place), onclick: open }, h("b", title), h("span.small", excerptOf(text)));
  }

  function moveAmongHits(event) {
    const stops = [field, ...panel.querySelectorAll("a, button:not([hidden])")];
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Enter" && event.target === field) stops[1]?.click();
    else if (by) stops[stops.indexOf(event.target) + by]?.focus();
    else return;
    event.preventDefault();
  }

  function clear() {
    const hadFocus = box.contains(document.activeElement);
    field.value = "";
    panel.hidden = true;
    update();
    saveSoon();
    if (!hadFocus) return;
    field.blur();
    focusBefore?.focus({ preventScroll: true });
  }

  field.addEventListener("input", () => {
    update();
    panel.hidden = !query;
  });
  box.addEventListener("focusin", ({ relatedTarget }) => {
    if (!box.contains(relatedTarget)) focusBefore = relatedTarget;
    panel.hidden = !query;
  });
  for (const name of ["pointerdown", "focusin"]) addEventListener(name, ({ target }) => box.contains(target) || (panel.hidden = true));
  addEventListener("keydown", (event) => {
    const isTyping = event.target.tagName === "INPUT";
    if (event.key === "Escape" && (!isTyping || event.target === field)) clear();
    if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    field.focus({ preventScroll: true });
    field.select();
  });
  new MutationObserver(() => query && highlightMatches()).observe(document.body, { childList: true, subtree: true });
  remembered.search = {
    save: () => field.value,
    restore(text) {
      panel.hidden = true;
      if (text === field.value) return;
      field.value = text;
      update();
    },
  };
  return box;
}
