// The section with each task's rate, without a harness and with one.

const OUTCOMES = { in_band: ["needed none", "good"], gave_up: ["given up", "bad"], unfinished: ["unfinished", "warn"], played: [] };
const inBand = (measured) => Boolean(measured) && band[0] - 1e-9 <= measured.rate && measured.rate <= band[1] + 1e-9;

// The tags of a row, each as [words, tone].
function outcomesOf(task) {
  if (run.evolve) return [[task.outcome]];
  if (task.outcome !== "rigged") return [OUTCOMES[task.outcome]].filter(([words]) => words);
  return [[`made ${task.direction}`, "accent"], ...(task.outside_band ? [["outside band", "warn"]] : [])];
}

function taskQuestion() {
  if (run.settings.command !== "rig") return "How well did it do?";
  return band ? "Are the tasks in the band?" : "Are the wins shorter?";
}

function taskView() {
  const isRig = run.settings.command === "rig";
  const answerOf = band ? bandAnswer : isRig ? stepsAnswer : successAnswer;
  const answer = isRig && run.tasks.every((task) => task.outcome === "unfinished") ? ["Too early", "as no task is finished"] : answerOf();
  const metric = run.settings.metric === "score" ? "mean score" : "success";
  const sides = ["before", "after"].filter((side) => run.tasks.some((task) => task[side]));
  const names = isRig ? { before: "before", after: "after" } : { before: "no harness", after: "with harness" };
  const columns = sides.map((side) => ({ key: side, classes: side, name: sides.length > 1 ? names[side] : metric }));
  const limit = isRig && " The agent has not changed. `envrig evolve` measures whether it learns more from rigged tasks.";
  return { answer, content: [h("p.soft", answer.join(" "), ".", limit && withCode(limit)), taskTable(columns)] };
}

function bandAnswer() {
  const done = run.tasks.filter((task) => task.outcome !== "unfinished");
  const before = done.filter((task) => inBand(task.before)).length;
  const after = done.filter((task) => !task.outside_band && inBand(task.after ?? task.before)).length;
  const what = run.settings.metric === "score" ? "mean score" : "success rate";
  return [`${number(before)} → ${number(after)} of ${count(done.length, "task")}`, `have an estimated ${what} of ${band.map(percent).join(" to ")}`];
}

function stepsAnswer() {
  const rigged = run.tasks.filter((task) => task.outcome === "rigged");
  const mean = (side) => number(sum(rigged, (task) => task[side].mean_steps) / rigged.length, 1);
  return rigged.length ? [`${mean("before")} → ${mean("after")} steps`, "an episode, on the rigged tasks"] : ["No task", "was shortened"];
}

function successAnswer() {
  if (!run.overall) return ["No rate", isLogs ? "as no episode has an outcome" : "as no episode has finished"];
  const { rate, interval, rollouts } = run.overall;
  const partial = Math.abs(run.mean_score - rate) > 1e-9 ? `; mean score ${number(run.mean_score, 2)}` : "";
  const mixed = run.tasks.some((task) => task.words) && run.tasks.some((task) => !task.words) ? " with and without harnesses" : "";
  return [`${percent(rate)} success`, `over ${count(rollouts, "episode")}${mixed}; 95% interval ${interval.map(percent).join(" to ")}${partial}`];
}

// A row's name opens an episode of that row's own harness.
function taskLabel(task, carded) {
  const example = run.examples[task.harness];
  const played = run.episodes.filter((episode) => (task.harness ? episode.harness === task.harness : episode.task === task.task) && !episode.hunts);
  const episode = episodeById.get(example?.episode) ?? played[0];
  const step = episode?.id === example?.episode ? example?.step : null;
  const loss = played.find(({ result }) => result === "lost");
  const links = [carded.has(task.harness) && linkTo({ harness: task.harness }, "details"), loss && compareLink(loss, "win vs loss")];
  return [
    episode ? linkTo({ episode: episode.id, step }, taskName(task.task)) : taskName(task.task),
    task.next_steps && whyGivenUp(task),
    h("div.small.soft", separated([task.words, ...links])),
    task.outside_band && h("div.small.soft", task.reason),
  ];
}

// A column has the `key` of its rate in a task, a `name`, and the `classes` of its mark.
function taskTable(columns) {
  if (!run.tasks.length) return null;
  const withSteps = run.settings.objective === "steps";
  const carded = new Set(run.harnesses.map(({ id }) => id));
  const rate = (measured) => (measured ? h("span", { title: count(measured.rollouts, "rollout") }, withInterval(measured.rate, measured.interval)) : "–");
  const cells = (task) => {
    const known = columns.filter(({ key }) => task[key]);
    const marks = known.map(({ key, classes }) => [classes, task[key].rate, task[key].interval]);
    return [
      taskLabel(task, carded),
      separated(outcomesOf(task).map(([words, tone]) => tag(words, tone)), " "),
      strip(marks, band, known.map(({ key, name }) => `${name} ${percent(task[key].rate)}`).join(", ")),
      ...columns.map(({ key }) => rate(task[key])),
      ...(withSteps ? [columns.map(({ key }) => number(task[key]?.mean_steps, 1)).join(" → ")] : []),
    ];
  };
  const rows = table(["task", "", rateAxis(), ...columns.map(({ name }) => `${name} [95%] `), ...(withSteps ? ["steps "] : [])], [], "tasks");
  const tagsOf = (task) => outcomesOf(task).map(([words]) => words);
  const filters = [chooser("Show", run.tasks, tagsOf), textFilter("Filter the tasks", (task) => `${task.task} ${task.words ?? ""}`)];
  const pager = paged({ items: run.tasks, filters, into: rows.body, draw: (task) => rows.row(cells(task)), nouns: ["row"], size: 50 });
  const texts = (task) => [task.words, task.reason, task.next_steps, tagsOf(task)];
  makeLinkable(pager, { name: "row", section: "Results", key: (task) => task.harness ?? task.task, title: ({ task }) => task, texts });
  const keys = columns.map(({ name, classes }) => h("span", { class: `small ${classes}` }, `${classes === "before" ? "○" : "●"} ${name}`));
  const scores = columns.length > 1 && run.settings.metric === "score" && h("span.small.soft", "Rates are mean scores.");
  return [h("div.controls", filters, keys, band && h("span.small.band-key", "▮ the band"), scores), rows, pager];
}
