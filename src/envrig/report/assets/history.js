// Keeps the reader's place in the browser's history, so that Back, Forward and Reload return to it.

const SAVE_AFTER_MS = 200;
// Parts of the page that have a state of their own, each with `save()` and `restore(state)`.
const remembered = {};
let pendingSave = null;

// Those that no closed one hides. The collection is live, so it grows as opening one fills it.
function* reachableFolds() {
  for (const node of document.getElementsByTagName("details")) {
    if (!node.parentNode.closest("details:not([open])")) yield node;
  }
}

function savePlace() {
  clearTimeout(pendingSave);
  const state = {
    lists: pagers.map((pager) => [pager.filters.map(({ field }) => field.value), pager.shown()]),
    search: remembered.search.save(),
    viewer: remembered.viewer?.save(),
    folds: Array.from(reachableFolds(), (node) => node.open),
    missing: linkNotice.textContent,
    panes: Array.from(document.querySelectorAll(".viewer > *"), (node) => node.scrollTop),
    scroll: scrollY,
  };
  history.replaceState(state, "");
}

// The report may have been written again since, so the state need not fit it.
function restorePlace(state) {
  remembered.search.restore(state.search);
  pagers.forEach((pager, place) => {
    const [values, shown] = state.lists[place] ?? [[], 0];
    pager.filters.forEach(({ field }, index) => {
      field.value = values[index] ?? "";
      if (field.selectedIndex < 0) field.value = "";
    });
    pager.refresh();
    pager.showFirst(shown);
  });
  sayMissing(state.missing);
  if (state.viewer) remembered.viewer?.restore(state.viewer);
  let place = 0;
  for (const node of reachableFolds()) node.setOpen(state.folds[place++] ?? false);
  document.querySelectorAll(".viewer > *").forEach((node, index) => (node.scrollTop = state.panes[index]));
  scrollTo(0, state.scroll);
}

// Call it before the page changes, since it saves the place that is being left.
function setAddress(address, { replace = false } = {}) {
  savePlace();
  history[replace || address === location.hash ? "replaceState" : "pushState"](null, "", address);
  saveSoon();
}

function saveSoon() {
  clearTimeout(pendingSave);
  pendingSave = setTimeout(savePlace, SAVE_AFTER_MS);
}

function goTo(address) {
  setAddress(address);
  return follow();
}

const isPlainClick = (event) => !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);

function trackPlace() {
  const arrive = () => (history.state ? restorePlace(history.state) : follow());
  history.scrollRestoration = "manual";
  addEventListener("popstate", arrive);
  addEventListener("beforeunload", savePlace);
  for (const name of ["scroll", "toggle", "input", "click"]) addEventListener(name, saveSoon, { capture: true, passive: true });
  addEventListener("click", (event) => {
    const link = event.target.closest("a");
    if (!link || event.defaultPrevented || !isPlainClick(event)) return;
    event.preventDefault();
    goTo(link.hash);
  });
  arrive();
}
