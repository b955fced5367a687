// The episode viewer: what the agent did and was shown, beside what the environment did and said.

const MARKS = {
  blocked: ["warn", "A contract stopped the action."],
  rewritten: ["warn", "A contract sent another action in its place."],
  followed: ["warn", "The harness played further actions."],
  altered: ["warn", "The agent was not shown the true observation."],
  refused: ["bad", "The environment turned the action down."],
  invalid: ["bad", "An unknown tool, or arguments that do not fit."],
  format: ["bad", "No action could be read from the reply."],
  cut_off: ["bad", "The reply met the token limit."],
  parser: ["plain", "The server left a tool call unparsed."],
};

function episodeView() {
  if (!run.episodes.length) return h("p.soft", "There is no episode to show.");
  const list = h("div.list", { role: "group", "aria-label": "Episodes", onkeydown: move });
  const pane = h("div.episode", { tabindex: 0, role: "region", "aria-label": "The episode" });
  const marksOf = (episode) => (episode.marks ??= [...new Set(episode.steps.flatMap((step) => step[3]))]);
  const kindOf = (episode) => (episode.words ? "harnessed" : "bare");
  const reselect = () => show(pager.matching.includes(current) ? current : pager.matching[0]);
  const refresh = () => {
    pager.refresh();
    reselect();
  };
  const result = chooser("Result", distinct(run.episodes, (episode) => episode.result), refresh);
  const kind = chooser("Task", distinct(run.episodes, kindOf), refresh);
  const mark = chooser("With a step", distinct(run.episodes, marksOf), refresh);
  mark.hidden = mark.select.length < 2;
  const solver = chooser("Solver", distinct(run.episodes, (episode) => episode.solver), refresh);
  const admits = (e) => result.admits(e.result) && solver.admits(e.solver) && kind.admits(kindOf(e)) && mark.admits(...marksOf(e)) && mentions(e);
  const item = (episode) =>
    h(
      "button",
      { tabindex: -1, onclick: () => show(episode) },
      h("div", episode.task),
      h("div.small.soft", tag(episode.result, TONES[episode.result]), ` ${count(episode.steps.length, "step")} · ${episode.hunts ? "witness · " : ""}${episode.cell ?? (episode.words || "bare")}`),
    );
  const pager = paged(run.episodes, admits, list, item, ["episode"], 60);
  let current = null;

  function show(episode) {
    current = episode;
    const index = pager.matching.indexOf(episode);
    pager.reach(index + 20);
    [...list.children].forEach((button, place) => filled(button, { "aria-current": `${place === index}`, tabindex: place === index ? 0 : -1 }, []));
    const button = list.children[index];
    if (button && Math.abs(button.offsetTop - list.scrollTop - list.clientHeight / 2) > list.clientHeight / 2 - 50) {
      list.scrollTop = button.offsetTop - list.clientHeight / 2;
    }
    pane.replaceChildren(episode ? transcript(episode) : h("p.soft", "No episode matches."));
    pane.scrollTop = 0;
  }

  function move(event) {
    const by = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 }[event.key];
    const index = pager.matching.indexOf(current) + by;
    if (!by || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    if (!pager.matching[index]) return;
    show(pager.matching[index]);
    list.children[index].focus({ preventScroll: true });
  }

  function open(episode, step) {
    if (!episode) return;
    if (!pager.matching.includes(episode)) {
      for (const one of [result, kind, mark, solver]) one.select.value = "";
      search("");
    }
    show(episode);
    reveal(document.getElementById("episodes"));
    const row = [...pane.querySelectorAll("[data-step]")].find((node) => node.dataset.step === step);
    row?.classList.add("cited");
    pane.scrollTop = row ? row.offsetTop - pane.clientHeight / 3 : 0;
    (row ?? list.querySelector('[tabindex="0"]')).focus({ preventScroll: true });
  }

  routes.episode = (place) => open(run.episodes.find(({ id }) => id === place.get("episode")), place.get("step"));
  routes.task = (place) => open(run.episodes.find(({ task }) => task === place.get("task")));
  onSearch.push(reselect);
  list.addEventListener("scroll", () => {
    if (list.scrollTop + 2 * list.clientHeight > list.scrollHeight) pager.reach(list.children.length + 60);
  });
  show(pager.matching[0]);
  return [h("div.controls", result, kind, solver, mark, h("span.small.soft", "↑ ↓ move through the list")), h("div.card.viewer", list, pane), pager];
}

let lowered = null;

// Whether each searched word is somewhere in the episode: its names, its goal, an action or an observation.
function mentions(episode) {
  if (!searched.length) return true;
  lowered ??= run.texts.map((text) => text.toLowerCase());
  const ofEffects = (effects) => effects.flatMap(([action, [text]]) => [action, text]);
  episode.places ??= [
    ...new Set([episode.goal, episode.error, episode.first[0], ...ofEffects(episode.staged)]),
    ...new Set(episode.steps.flatMap(([action, [text], effects]) => [action, text, ...ofEffects(effects)])),
  ];
  const names = [episode.id, episode.task, episode.words, episode.cell, episode.result].join(" ").toLowerCase();
  return searched.every((word) => names.includes(word) || episode.places.some((place) => lowered[place]?.includes(word)));
}

function transcript(episode) {
  const { texts } = run;
  const facts = [
    episode.score != null && `score ${number(episode.score, 2)}`,
    count(episode.steps.length, "step"),
    `ended: ${spaced(episode.stop)}`,
    episode.tokens && count(episode.tokens, "token"),
    episode.cell ?? `played for ${PURPOSES.get(episode.kind) ?? episode.kind}${episode.hunts ? ", not by the agent" : ""}`,
    episode.words,
  ];
  const row = (label, shown, truth, attributes = {}) => h("div.sides", attributes, h("div", label), h("div", shown), h("div", truth));
  const acted = (action) => h("pre.action", `› ${action == null ? "(no action)" : texts[action]}`);
  const effect = ([action, [text]]) => [acted(action), h("pre", texts[text])];
  const step = ([action, [text, choices], effects, marks, goal], place) => {
    const harnessed = marks.some((name) => MARKS[name][0] === "warn");
    const shown = [
      acted(action),
      h("pre", texts[text]),
      goal != null && h("p", h("b", "New goal: "), texts[goal]),
      marks.map((name) => tag(spaced(name), ...MARKS[name])),
      choiceList(choices, effects.length ? effects.at(-1)[1][1] : choices),
    ];
    const truth = effects.length ? effects.map(effect) : h("span.soft.small", "Nothing reached the environment.");
    const attributes = { class: harnessed ? "sides marked" : "sides", "data-step": place + 1, tabindex: -1 };
    return row(place + 1, shown, h(harnessed || goal != null ? "div" : "div.same", truth), attributes);
  };
  return h(
    "div",
    h("h3", episode.task, " ", tag(episode.result, TONES[episode.result])),
    h("p.small.soft", facts.filter(Boolean).join(" · ")),
    h("p", h("b", "Goal: "), texts[episode.goal]),
    episode.error != null && h("pre.card.notice", texts[episode.error]),
    h("div.sides.heads", h("div", "step"), h("div", "Shown: what the agent did and saw"), h("div", "True: what the environment did and said")),
    episode.staged.length > 0 && row("stage", h("span.soft.small", "Played before the agent's first turn."), episode.staged.map(effect), { class: "sides marked" }),
    row("start", [h("pre", texts[episode.first[0]]), choiceList(episode.first[1], episode.first[1])], null),
    episode.steps.map(step),
  );
}

function choiceList(shownList, trueList) {
  const [shown, truth] = [shownList, trueList].map((place) => run.lists[place] ?? []);
  if (!shown.length && !truth.length) return null;
  const hidden = truth.filter((choice) => !shown.includes(choice));
  const line = (kind, choice) => h("li", h(kind, run.texts[choice]));
  return folded("more", count(shown.length, "choice") + (hidden.length ? `, ${hidden.length} hidden` : ""), () =>
    h("ul.mono", shown.map((choice) => line(truth.includes(choice) ? "span" : "ins", choice)), hidden.map((choice) => line("del", choice))),
  );
}
