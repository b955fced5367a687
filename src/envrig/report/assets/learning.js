// The section on an evolve run's arms. One arm, the `subject`, is set against each of the others.

const [VALUE, INTERVAL] = run.settings.metric === "score" ? ["mean_score", "score_interval"] : ["success_rate", "interval"];
const METRIC = run.settings.metric === "score" ? "mean score" : "success";

// The subject and `none` have colours of their own, and the rest take the next in turn.
function armClasses(arm) {
  const others = Object.keys(run.evolve.curves).filter((name) => name !== run.evolve.subject);
  return arm === run.evolve.subject ? "subject" : arm === "none" ? "untrained" : `rival-${others.indexOf(arm) % 8}`;
}

// The other arm with the highest rate. In a tie, one that was trained comes before `none`.
function bestRival(split) {
  const rate = (arm) => run.evolve.arms[arm][split][VALUE] ?? -1;
  return Object.keys(run.evolve.differences).sort((a, b) => rate(b) - rate(a) || (a === "none") - (b === "none"))[0];
}

function learningView() {
  const { arms, subject, seeds } = run.evolve;
  const splits = Object.keys(Object.values(arms)[0] ?? {});
  const answer = learningAnswer(splits.at(-1));
  if (!splits.length) return { answer, content: h("p", answer[1]) };
  const over = seeds > 1 ? `${seeds} seeds` : "one seed, so they leave out the luck of training";
  const picked = Object.keys(arms).length > 3 && ` The best rival is the arm with the highest rate here, which counts against ${subject}.`;
  const compared = new Set(["none", "original", ...splits.map(bestRival), subject]);
  const columns = Object.keys(arms).filter((arm) => compared.has(arm)).map((arm) => ({ key: arm, name: arm, classes: armClasses(arm) }));
  const content = [
    h("p.soft", `Held-out tasks, with no harness. Intervals are 95%, over tasks and ${over}. Differences are paired.`, picked),
    h("div.card.columns", splits.map(learningChart)),
    splits.map(armTable),
    Object.keys(run.evolve.over_original).length > 0 && folded("more", "Each arm against original", () => overOriginal(splits)),
    h("h3", "Each held-out task"),
    taskTable(columns),
  ];
  return { answer, content };
}

function learningAnswer(split) {
  const { arms, differences, subject, seeds, finished } = run.evolve;
  if (!split || !finished) return ["Too early", "The arms have not all finished a seed."];
  const rival = bestRival(split);
  const gap = differences[rival]?.[split];
  if (!gap?.[INTERVAL]) return ["Nothing to compare", `${subject} has no other arm with a rate.`];
  const rivals = Object.keys(differences);
  const against = (arm) => differences[arm][split];
  const said = ({ [VALUE]: value, [INTERVAL]: [low, high] }) => `${points(value)} points, 95% interval ${points(low)} to ${points(high)}`;
  const rate = (arm) => `${arm} ${percent(arms[arm][split][VALUE])}`;
  const best = rivals.length > 1 ? `, the best of ${rivals.length} other arms` : "";
  // An arm with a lower rate may have a wider interval, so a lead over the best rival is not yet one over all.
  const unbeaten = rivals.filter((arm) => !(against(arm)[INTERVAL]?.[0] > 0));
  const beatsOriginal = rivals.includes("original") && !unbeaten.includes("original");
  const detail = [
    `On ${split}, ${rate(subject)} against ${rate(rival)}${best}: ${said(gap)}.`,
    rival !== "original" && differences.original?.[split][INTERVAL] && `Against ${rate("original")}: ${said(against("original"))}.`,
    unbeaten.length > 0 && !unbeaten.includes(rival) && `The lead over ${unbeaten.join(" and ")} could be chance.`,
    seeds === 1 && "One seed only.",
  ];
  const verdict = () => {
    if (!unbeaten.length) return `Yes: ${points(gap[VALUE])} points`;
    const isBehind = gap[INTERVAL][1] < 0;
    if (beatsOriginal && rival !== "none") return isBehind ? `Less than ${rival}` : "Ahead of original, not of all";
    return isBehind ? `No: ${points(gap[VALUE])} points` : "Unclear";
  };
  return [verdict(), detail.filter(Boolean).join(" ")];
}

function learningChart(split) {
  const { curves, subject } = run.evolve;
  const shaded = [subject, bestRival(split)];
  const lines = Object.entries(curves).map(([name, curve]) => ({
    name,
    classes: armClasses(name),
    shaded: shaded.includes(name),
    path: curve.map((at) => [at.steps, at.splits[split][VALUE], at.splits[split][INTERVAL]]).filter(([, rate]) => rate != null),
  }));
  // An arm that trains without playing has no place on the axis, so its last rate is drawn as a level line.
  const most = Math.max(...lines.flatMap(({ path }) => path.map(([at]) => at)));
  const level = lines.filter(({ name, path }) => most > 0 && path.length > 0 && run.evolve.spent[name]?.agent_steps === 0);
  for (const line of level) line.path = [0, most].map((at) => [at, ...line.path.at(-1).slice(1)]);
  const levels = level.map(({ name }) => ` ${name} took no agent steps, so its line is its final rate.`);
  const withShade = lines.filter((line) => line.shaded).map(({ name }) => name);
  return h(
    "div",
    h("b", `${titled(METRIC)} on ${split}`),
    h("div.controls", lines.map(curveKey)),
    learningCurves(lines, "agent steps in training", `${METRIC} on ${split} by training steps, for each arm`),
    withShade.length > 0 && h("p.small.soft", `Shaded: the 95% interval of ${withShade.join(" and ")}.`, levels),
  );
}

function armTable(split) {
  const { arms, differences, meanings, subject } = run.evolve;
  const row = ([arm, { [split]: own }]) => {
    const gap = differences[arm]?.[split];
    return [
      [h("b", arm), Object.keys(differences).length > 1 && arm === bestRival(split) && [" ", tag("best rival")], h("div.small.soft", meanings[arm])],
      own[VALUE] != null && strip([[armClasses(arm), own[VALUE], own[INTERVAL]]], null, `${arm} ${percent(own[VALUE])}`),
      withInterval(own[VALUE], own[INTERVAL]),
      gap && withInterval(gap[VALUE], gap[INTERVAL], points),
      verdictOf(gap?.[INTERVAL]),
      number(own.mean_steps, 1),
      gap && withInterval(gap.mean_steps, gap.steps_interval, (n) => signed(n, 1)),
    ];
  };
  const headings = [`arm, on ${split}`, rateAxis(), `${METRIC} [95%] `, `${subject} − arm, points `, "", "steps ", `${subject} − arm, steps `];
  return table(headings, Object.entries(arms).map(row), "arms");
}

function overOriginal(splits) {
  const row = ([arm, gaps]) => [arm, ...splits.map((split) => withInterval(gaps[split][VALUE], gaps[split][INTERVAL], points))];
  return table(["arm − original", ...splits.map((split) => `points on ${split} [95%] `)], Object.entries(run.evolve.over_original).map(row));
}

function verdictOf(interval) {
  if (!interval) return null;
  const { subject } = run.evolve;
  return interval[0] > 0 ? tag(`${subject} is better`, "good") : interval[1] < 0 ? tag(`${subject} is worse`, "bad") : tag("could be chance");
}
