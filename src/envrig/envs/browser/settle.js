// Runs before a page's own scripts. `envrigSettled()` resolves once the page has stopped reacting to an action.
(() => {
  const [start, stop] = [window.setTimeout.bind(window), window.clearTimeout.bind(window)];
  const waiting = new Set();
  window.setTimeout = (work, delay, ...rest) => {
    const id = start(work, delay, ...rest);
    if (!(delay > 1000)) {
      waiting.add(id);
      start(() => waiting.delete(id), delay);
    }
    return id;
  };
  window.clearTimeout = (id) => {
    waiting.delete(id);
    stop(id);
  };
  window.envrigSettled = async () => {
    let changed = true;
    const observer = new MutationObserver(() => (changed = true));
    observer.observe(document, { subtree: true, childList: true, attributes: true, characterData: true });
    // Rounds and not the clock bound the wait, so a busy machine does not cut it short.
    for (let round = 0; round < 50 && (changed || waiting.size || window.jQuery?.timers?.length); round++) {
      changed = false;
      await new Promise((wake) => start(wake, 50));
    }
    observer.disconnect();
  };
})();
