// Did it help? The arms and curves of an evolve run.

function learningView() {
  const { arms, differences, curves, seeds } = run.evolve;
  const [value, interval] = run.settings.metric === "score" ? ["mean_score", "score_interval"] : ["success_rate", "interval"];
  const metric = value === "mean_score" ? "mean score" : "success";
  const splits = Object.keys(arms.none ?? {});

  const chart = (split) => {
    const path = (curve) =>
      curve.map((at) => [at.steps, at.splits[split][value], at.splits[split][interval]]).filter(([, rate]) => rate != null);
    const paths = Object.fromEntries(Object.entries(curves).map(([arm, curve]) => [arm, path(curve)]));
    const key = Object.keys(curves).map((arm) => h(`b.small.arm-${arm}`, `${{ rigged: "──", original: "– –" }[arm] ?? "···"} ${arm}`));
    const label = `${metric} on ${split} by training steps, for each arm`;
    return h("div", h("div.controls", h("b", `${titled(metric)} on ${split}`), key), learningCurves(paths, "agent steps in training", label));
  };
  const rows = (split) => [
    ...Object.entries(arms).map(([arm, { [split]: own }], place) => [
      place === 0 && h("b", split),
      arm,
      own[value] != null && strip([[`arm-${arm}`, own[value], own[interval]]], null, `${arm} ${percent(own[value])}`),
      withInterval(own[value], own[interval]),
      number(own.mean_steps, 1),
    ]),
    ...Object.entries(differences).map(([pair, { [split]: gap }]) => [
      "",
      pair.replace(" - ", " − "),
      verdictOf(gap[interval]),
      withInterval(gap[value], gap[interval], points),
      withInterval(gap.mean_steps, gap.steps_interval, (n) => signed(n, 1)),
    ]),
  ];

  const split = splits.at(-1);
  const gap = differences["rigged - original"]?.[split];
  const answer = gap?.[interval]
    ? [`${points(gap[value])} points`, `rigged over original on ${split}; 95% interval ${gap[interval].map(points).join(" to ")}`]
    : ["Too early", "The arms have not all finished a seed."];
  const over = seeds > 1 ? `${seeds} seeds` : "one seed, so they leave out the luck of training";
  const content = splits.length > 0 && [
    h("p.soft", `Held-out tasks, with no harness. Intervals are 95%, over tasks and ${over}. Differences are paired.`),
    h("div.card.columns", splits.map(chart)),
    table(["held out", "arm", stripAxis(["0%", "50%", "100%"]), `${metric} [95%] `, "steps "], splits.flatMap(rows)),
    h("h3", "Each held-out task"),
    taskTable("none", "rigged"),
  ];
  return { answer, content: content || h("p", answer[1]) };
}

function verdictOf(interval) {
  if (!interval) return null;
  return interval[0] > 0 ? tag("better", "good") : interval[1] < 0 ? tag("worse", "bad") : tag("within the noise");
}
