// The page for two runs: the verdict, the tasks that changed, the weaknesses and the cost.

const compared = run.comparison;
const TONES = { better: "good", worse: "bad", went: "good", fell: "good", came: "bad", rose: "bad" };
const toScale = (difference) => (difference + 1) / 2;
const differenceAxis = () => stripAxis(["−100", "0", "+100"]);
const differenceStrip = ({ difference, interval }) =>
  strip([["after", toScale(difference), interval.map(toScale)]], null, `${points(difference)} points`);
const relative = (before, after) => (before && after != null ? `${signed(100 * (after / before - 1))}%` : "–");

function verdictView() {
  const { a, b, verdict, difference, interval, summary, advice, settings } = compared;
  const row = (name, key, form) => [name, form(a[key]), form(b[key])];
  const content = [
    h("div.card", h("p", summary), differenceAxis(), differenceStrip(compared), advice && h("p.soft", advice)),
    table(["run", "A", "B"], [row("agent", "agent", String), row("success", "success_rate", percent), row("paired episodes", "episodes", number), row("errors", "errors", number)]),
    settings.length > 0 && [h("h4", "Settings that differ, from A to B"), h("ul.small", settings.map((line) => h("li", line)))],
  ];
  const title = verdict === "unclear" ? "Unclear" : `B is ${verdict}`;
  return { answer: [title, `${points(difference)} points; 95% interval ${interval.map(points).join(" to ")}`], content };
}

function tasksView() {
  const change = (task) => (task.verdict !== "unclear" ? task.verdict : task.difference ? "could be chance" : "same");
  const order = ["worse", "better", "could be chance", "same"];
  const tasks = [...compared.tasks].sort(
    (x, y) => order.indexOf(change(x)) - order.indexOf(change(y)) || Math.abs(y.difference) - Math.abs(x.difference),
  );
  const cells = (task) => [
    [task.task, task.description && h("div.small.soft", task.description)],
    [h("div", `${task.wins_a}/${task.episodes_a} → ${task.wins_b}/${task.episodes_b}`), tag(change(task), TONES[task.verdict])],
    differenceStrip(task),
    withInterval(task.difference, task.interval, points),
  ];
  const rows = table(["task", "won, A → B ", differenceAxis(), "points [95%] "], [], "pairs");
  const filters = [chooser("Show", tasks, change), textFilter("Search the tasks", (task) => `${task.task} ${task.description}`)];
  const pager = paged({ items: tasks, filters, into: rows.body, draw: (task) => rows.row(cells(task)), nouns: ["pair"], size: 25 });
  const [better, worse] = ["better", "worse"].map((verdict) => tasks.filter((task) => task.verdict === verdict).length);
  const unpaired = () => table(["task", "harness", "why"], compared.unpaired.map((task) => [task.task, task.description, task.reason]));
  const content = [
    h("p.soft", `Each interval is for one pair alone. “Better” and “worse” allow for having looked at ${count(tasks.length, "pair")}.`),
    h("div.controls", filters),
    rows,
    pager,
    compared.unpaired.length > 0 && folded("more", `${number(compared.unpaired.length)} unpaired, and not in the difference`, unpaired),
  ];
  return { answer: [`${number(better)} better, ${number(worse)} worse`, `by more than chance, of ${count(tasks.length, "pair")}`], content };
}

function weaknessesView() {
  const { weaknesses } = compared;
  const change = (w) => [tag(w.change, w.beyond_chance ? TONES[w.change] : "plain"), !w.beyond_chance && w.change !== "same" && h("div.small.soft", "could be chance")];
  const row = (w) => [spaced(w.weakness), change(w), `${number(w.losses_a)} → ${number(w.losses_b)}`];
  const [first, ...others] = weaknesses.filter((w) => w.beyond_chance && w.weakness !== "unexplained");
  const words = (w) => `${spaced(w.weakness)} ${w.change}`;
  const answer = first
    ? [titled(words(first)), others.map(words).join(", ") || `${number(first.losses_a)} → ${count(first.losses_b, "loss", "losses")}`]
    : ["None", "by more than chance"];
  const content = weaknesses.length
    ? [h("p.soft", "Each loss has one cause, or is unexplained. Each run's own report shows the episodes."), table(["cause", "change", "losses, A → B "], weaknesses.map(row))]
    : h("p.soft", "Neither run lost an episode.");
  return { answer, content };
}

function costView() {
  const { a, b } = compared;
  const figures = [
    ["cost", a.mean_cost, b.mean_cost, dollars],
    ["tokens", a.mean_tokens, b.mean_tokens, number],
    ["steps", a.mean_steps, b.mean_steps, (n) => number(n, 1)],
  ].filter(([name]) => name === "steps" || a.spending.length || b.spending.length);
  const row = ([name, before, after, form]) => [name, ...[before, after].map((n) => (n == null ? "unknown" : form(n))), relative(before, after)];
  const [name, before, after, change] = row(figures.find(([, before, after]) => before != null && after != null));
  return { answer: [`${change} ${name}`, `${before} → ${after} an episode; not tested against chance`], content: table(["an episode", "A ", "B ", "change "], figures.map(row)) };
}

layOut({
  title: "envrig compare",
  subtitle: `A is ${compared.a.run}, and B is ${compared.b.run}`,
  notices: compared.warnings.map((warning) => h("p.card.notice", withCode(warning))),
  sections: [
    ["verdict", "Is B better than A?", verdictView()],
    ["tasks", "Which tasks changed?", tasksView()],
    ["weaknesses", "Which weaknesses changed?", weaknessesView()],
    ["cost", "How did the cost change?", costView()],
  ],
});
