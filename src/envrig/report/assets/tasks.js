// Did it help? Every task's rate before and after.

const OUTSIDE = "rigged, outside band";
const TONES = { rigged: "accent", [OUTSIDE]: "warn", in_band: "good", gave_up: "bad", unfinished: "warn", won: "good", lost: "bad", error: "warn" };
const inBand = (measured) => Boolean(measured) && band[0] - 1e-9 <= measured.rate && measured.rate <= band[1] + 1e-9;
const outcomeOf = (task) => (task.outside_band ? OUTSIDE : task.outcome);

function taskView() {
  const early = run.settings.command === "rig" && run.tasks.every((task) => task.outcome === "unfinished");
  const answerOf = band ? bandAnswer : run.settings.objective === "steps" ? stepsAnswer : successAnswer;
  const answer = early ? ["Too early", "as no task is finished"] : answerOf();
  return { answer, content: [h("p.soft", answer.join(" "), "."), taskTable("before", "after")] };
}

function bandAnswer() {
  const done = run.tasks.filter((task) => task.outcome !== "unfinished");
  const before = done.filter((task) => inBand(task.before)).length;
  const after = done.filter((task) => !task.outside_band && inBand(task.after ?? task.before)).length;
  return [`${number(before)} → ${number(after)} of ${count(done.length, "task")}`, `have an estimate in the band, ${band.map(percent).join(" to ")}`];
}

function stepsAnswer() {
  const rigged = run.tasks.filter((task) => task.outcome === "rigged");
  const mean = (side) => number(sum(rigged, (task) => task[side].mean_steps) / rigged.length, 1);
  return rigged.length ? [`${mean("before")} → ${mean("after")} steps`, "an episode, on the rigged tasks"] : ["No task", "was shortened"];
}

function successAnswer() {
  if (!run.overall) return ["No rate", "as no episode has finished"];
  const { rate, interval, rollouts } = run.overall;
  const partial = Math.abs(run.mean_score - rate) > 1e-9 ? `; mean score ${number(run.mean_score, 2)}` : "";
  return [`${percent(rate)} success`, `over ${count(rollouts, "episode")}; 95% interval ${interval.map(percent).join(" to ")}${partial}`];
}

function taskTable(beforeName, afterName) {
  if (!run.tasks.length) return null;
  const sides = ["before", "after"].filter((side) => run.tasks.some((task) => task[side]));
  const metric = run.settings.metric === "score" ? "mean score" : "success";
  const names = sides.length > 1 ? { before: beforeName, after: afterName } : { before: metric, after: metric };
  const withSteps = run.settings.objective === "steps";
  const carded = new Set(run.harnesses.map(({ id }) => id));
  const viewable = new Set(run.episodes.map(({ task }) => task));
  const rate = (measured) =>
    measured ? h("span", { title: count(measured.rollouts, "rollout") }, withInterval(measured.rate, measured.interval)) : "–";
  const cells = (task) => {
    const marks = sides.filter((side) => task[side]).map((side) => [side, task[side].rate, task[side].interval]);
    const details = carded.has(task.harness) && [" · ", linkTo({ harness: task.harness }, "details")];
    return [
      [
        viewable.has(task.task) ? linkTo({ task: task.task }, task.task) : task.task,
        (task.words ?? task.reason) && h("div.small.soft", task.words ?? task.reason, details),
        task.outside_band && h("div.small.soft", task.reason),
      ],
      task.outcome !== "played" && tag(spaced(outcomeOf(task)), TONES[outcomeOf(task)]),
      strip(marks, band, marks.map(([side, value]) => `${names[side]} ${percent(value)}`).join(", ")),
      ...sides.map((side) => rate(task[side])),
      ...(withSteps ? [sides.map((side) => number(task[side]?.mean_steps, 1)).join(" → ")] : []),
    ];
  };
  const headings = ["task", "", stripAxis(["0%", "50%", "100%"]), ...sides.map((side) => `${names[side]} [95%] `)];
  const rows = table([...headings, ...(withSteps ? ["steps "] : [])], []);
  const outcome = chooser("Show", distinct(run.tasks, outcomeOf), () => pager.refresh());
  const admits = (task) => outcome.admits(task.outcome, outcomeOf(task)) && found(task);
  const pager = paged(run.tasks, admits, rows.body, (task) => rows.row(cells(task)), ["task"], 50);
  const key = sides.map((side) => h(`span.small.${side}`, `${side === "before" ? "○" : "●"} ${names[side]}`));
  const scores = sides.length > 1 && metric !== "success" && h("span.small.soft", "Rates are mean scores.");
  return [h("div.controls", outcome, key, band && h("span.small.key", "▮ the band"), scores), rows, pager];
}
