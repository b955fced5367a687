// Draws one episode: what the agent did and saw, and beside it what the environment did and said where that differs.

const STOPS = {
  done: "the environment ended it",
  max_steps: "out of steps",
  agent_stopped: "the agent stopped",
  context_full: "out of context",
  refusal: "the model refused",
  content_filter: "stopped by the provider's filter",
};

const actionLine = (action) => h("pre.action", `›\u00a0${run.texts[action] ?? "(no action)"}`);
const hasTrueSide = (step) => step.marks.some((name) => ["warn", "accent"].includes(MARKS[name][0]));
const stepLink = (place) => filled(linkTo(place, place.step || "start"), { class: "number", "aria-label": `Link to ${stepName(place.step)}` });

function shownSide(step, episode) {
  const { cause } = episode;
  return h(
    "div.shown",
    step.number > 0 && actionLine(step.action),
    h("pre", run.texts[step.text]),
    step.goal != null && run.texts[step.goal] && h("p.goal", h("b", step.number ? "New goal: " : "Goal: "), run.texts[step.goal]),
    step.marks.map((name) => tag(spaced(name), ...MARKS[name])),
    cause?.step === step.number && tag(`cause: ${spaced(cause.weakness)}`, "bad", cause.summary),
    choiceList(step.choices, step.trueChoices ?? step.choices),
  );
}

function trueSide(step) {
  const effects = step.effects.map(([action, text]) => [actionLine(action), h("pre", run.texts[text])]);
  const opening = step.opening != null && h("pre", run.texts[step.opening]);
  const note = (text) => h("div.soft.small", text);
  const content = step.number
    ? [effects.length ? effects : !opening && note("Nothing reached the environment."), opening && [note("The next task opens:"), opening]]
    : [opening, effects.length > 0 && [note("Played by the Stage:"), effects]];
  return h("div.true", content);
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

function factsOf(episode) {
  const variant = playerOf(episode) || episode.purpose.split("@")[1];
  const facts = [
    episode.score != null && `score ${number(episode.score, 2)}`,
    count(episode.steps.length, "step"),
    !(isLogs && episode.stop === "agent_stopped") && STOPS[episode.stop], // which is what a log gets that does not say
    episode.tokens && count(episode.tokens, "token"),
    !episode.cell && !isLogs && `played for ${PURPOSES.get(episode.kind) ?? episode.kind}${episode.hunts ? ", not by the agent" : ""}`,
    !episode.cell && variant,
  ];
  return h("p.small.soft", separated(facts));
}

function harnessLine(episode) {
  const isDropped = harnessStatus(episode) === "not kept";
  const card = run.harnesses.find(({ id, task }) => (isDropped ? task === episode.task : id === episode.harness));
  return h(
    "p.small",
    harnessLabel(episode),
    isDropped && h("span.soft", ". envrig tried this setting and did not keep it"),
    card?.words && [". ", linkTo({ harness: card.id }, isDropped ? "See the one that it kept" : "See the harness")],
  );
}

// `place` is where the episode is shown.
function causeLine({ cause }, place) {
  if (!cause) return null;
  if (cause.weakness === "unexplained") return h("p.small", h("b", "Cause: "), "unexplained. ", cause.summary);
  return h("p.small", h("b", `Cause: ${spaced(cause.weakness)}`), cause.step && [", at ", linkTo({ ...place, step: cause.step }, stepName(cause.step))], ". ", cause.summary);
}

function transcript(episode) {
  const place = { episode: episode.id };
  const steps = stepsOf(episode);
  const twoSided = steps.some(hasTrueSide);
  const row = (step) =>
    h(
      hasTrueSide(step) ? "div.step.marked" : "div.step",
      { "data-step": step.number, "data-episode": episode.id },
      stepLink({ ...place, step: step.number }),
      shownSide(step, episode),
      hasTrueSide(step) && trueSide(step),
    );
  return h(
    twoSided ? "div.two-sided" : "div",
    h("h3", taskName(episode.task), " ", resultTag(episode), " ", h("span.small", linkTo(place, nameOf(episode.id)))),
    factsOf(episode),
    harnessLine(episode),
    causeLine(episode, place),
    ["won", "lost"].includes(episode.result) && h("p.small", compareLink(episode) ?? h("span.soft", `This page has no ${oppositeOf(episode)} of this task to compare with.`)),
    h("p.small.matches"),
    episode.error != null && h("pre.card.notice", run.texts[episode.error]),
    episode.instructions != null && folded("more", "The environment's instructions", () => listing(run.texts[episode.instructions])),
    twoSided && h("div.step.heads", h("div"), h("div", "What the agent did and saw"), h("div", "What the environment did and said, where it differs")),
    steps.map(row),
  );
}
