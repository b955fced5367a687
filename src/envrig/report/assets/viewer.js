// The episode viewer: a list to choose from, and a pane for one episode or a pair. The address follows it.

function episodeView() {
  const sayNotHere = (what) => sayMissing(`The link is to ${what}, which is not in this page. “What is left out”, at its end, says how to get other episodes.`);
  if (!run.episodes.length) {
    routes.set("episode", (place) => sayNotHere(`the episode “${place.get("episode")}”`));
    return { content: h("p.soft", "There is no episode to show.") };
  }
  const list = h("div.list", { role: "group", "aria-label": "Episodes", onkeydown: move });
  const pane = h("div.episode", { tabindex: 0, role: "region", "aria-label": "The episode" });
  const mark = chooser("Mark", run.episodes, marksOf);
  const cause = chooser("Cause", run.episodes, (episode) => episode.cause?.weakness);
  const filters = [
    chooser("Task", run.episodes, (episode) => episode.task),
    chooser("Result", run.episodes, (episode) => episode.result),
    chooser("Harness", run.episodes, harnessStatus),
    chooser("Solver", run.episodes, (episode) => episode.solver),
    chooser("Arm", run.episodes, playerOf),
    mark,
    cause,
  ];
  const item = (episode) =>
    h(
      "button",
      { tabindex: -1, onclick: () => choose(episode), title: episode.words || null },
      h("div", taskName(episode.task)),
      h("div.small.soft", resultTag(episode), " ", separated([count(episode.steps.length, "step"), episode.hunts && "witness", playerOf(episode), harnessLabel(episode)])),
    );
  const admits = (episode) => !query || matchingSteps(episode);
  const pager = paged({ items: run.episodes, filters, admits, into: list, draw: item, nouns: ["episode"], size: 60 });
  let shown = {};

  // Draws a place, which has the ids `episode` and `versus` and the number `step`. Returns the step's element.
  function show(place) {
    const [episode, versus] = [place.episode, place.versus].map((id) => episodeById.get(id));
    const isNew = !pane.firstChild || place.episode !== shown.episode || place.versus !== shown.versus;
    shown = place;
    if (isNew) {
      pane.replaceChildren(!episode ? h("p.soft", "No episode is open.") : versus ? pairView(episode, versus) : transcript(episode));
      pane.scrollTop = 0;
    }
    markCurrent();
    pane.querySelector(".cited")?.classList.remove("cited");
    const step = [...pane.querySelectorAll("[data-step]")].find(({ dataset }) => dataset.episode === place.episode && dataset.step === `${place.step}`);
    step?.classList.add("cited");
    const row = step ?? pane.querySelector(".parting");
    if (row) scrollWithin(pane, row);
    return row;
  }

  function markCurrent() {
    const episode = episodeById.get(shown.episode);
    const index = pager.matching.indexOf(episode);
    pager.showFirst(index + 20);
    [...list.children].forEach((button, place) => filled(button, { "aria-current": `${place === index}`, tabindex: place === Math.max(index, 0) ? 0 : -1 }));
    if (index >= 0) scrollWithin(list, list.children[index]);
  }

  function listMatches() {
    const episode = episodeById.get(shown.episode);
    const steps = (query && episode && matchingSteps(episode)) || [];
    const links = steps.map(({ number: step }) => linkTo({ episode: episode.id, step }, step || "start"));
    pane.querySelector(".matches")?.replaceChildren(...(links.length ? ["The search matches at: ", ...separated(links, ", ")] : []));
  }

  // Shows an episode that was picked in the list, at the first step that matches the search or the filters.
  function choose(episode, options) {
    const [step] = query ? matchingSteps(episode) : stepsOf(episode).filter(({ marks }) => marks.includes(mark.field.value));
    const place = { episode: episode.id, step: step?.number ?? (cause.field.value ? episode.cause.step : null) };
    setAddress(addressOf(place), options);
    sayMissing(null);
    show(place);
    listMatches();
  }

  function move(event) {
    const by = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 }[event.key];
    const index = pager.matching.indexOf(episodeById.get(shown.episode)) + by;
    if (!by || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    if (!pager.matching[index]) return;
    choose(pager.matching[index], { replace: location.hash.startsWith("#episode=") });
    list.children[index].focus({ preventScroll: true });
  }

  function open(place) {
    const missing = [place.episode, place.versus].find((id) => id != null && !episodeById.has(id));
    if (episodeById.has(place.episode)) pager.include(episodeById.get(place.episode));
    const row = show(place);
    listMatches();
    if (missing != null) sayNotHere(`the episode “${missing}”`);
    else if (place.step != null && !pane.querySelector(".cited")) sayMissing(`The link is to step “${place.step}”, which this episode does not have.`);
    pane.scrollIntoView({ block: "nearest" });
    filled(row ?? pane, { tabindex: row ? -1 : 0 }).focus({ preventScroll: true });
    return row ?? pane;
  }

  // Opens the first episode that passes the test, and puts that episode's own address in place of the link's.
  function openFirst(test, what) {
    const episode = run.episodes.find(test);
    if (!episode) return sayNotHere(what);
    const place = { episode: episode.id, step: cause.field.value ? episode.cause?.step : null };
    setAddress(addressOf(place), { replace: true });
    return open(place);
  }

  routes.set("episode", (place) => open(Object.fromEntries(["episode", "versus", "step"].map((key) => [key, place.get(key) ?? undefined]))));
  routes.set("task", (place) => openFirst(({ task }) => task === place.get("task"), `the task “${place.get("task")}”`));
  routes.set("cause", (place) => {
    for (const filter of filters) filter.field.value = filter === cause ? place.get("cause") : "";
    pager.refresh();
    return openFirst((episode) => episode.cause?.weakness === place.get("cause"), `losses to “${place.get("cause")}”`);
  });
  routes.set("episodes", () => {
    if (episodeById.has(shown.episode)) setAddress(addressOf(shown), { replace: true });
    return reveal(document.getElementById("episodes"));
  });
  finders.push(["Episodes", episodeHits]);
  onQuery.push(pager.refresh, markCurrent, listMatches);
  for (const { field } of filters) {
    field.addEventListener("input", () => {
      const stays = !pager.matching.length || pager.matching.includes(episodeById.get(shown.episode));
      if (stays) markCurrent();
      else choose(pager.matching[0], { replace: location.hash.startsWith("#episode=") });
    });
  }
  list.addEventListener("scroll", () => {
    if (list.scrollTop + 2 * list.clientHeight > list.scrollHeight) pager.showFirst(list.children.length + 60);
  });
  remembered.viewer = {
    save: () => shown,
    restore(place) {
      show(place);
      listMatches();
    },
  };
  const card = h("div.card.viewer", list, pane);
  show({ episode: run.episodes[0].id });
  return { content: [h("div.controls", filters), card, pager] };
}

// Scrolls a box to a child that is not in full view, and leaves the page where it is.
function scrollWithin(box, child) {
  if (!box.isConnected) return;
  const top = child.getBoundingClientRect().top - box.getBoundingClientRect().top;
  const covered = box.querySelector(".heads")?.offsetHeight ?? 0;
  if (top < covered || top + Math.min(child.offsetHeight, box.clientHeight / 2) > box.clientHeight) box.scrollTop += top - box.clientHeight / 4;
}
