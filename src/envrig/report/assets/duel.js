// A tournament's sections, with its matrix and its ratings.

function duelSections() {
  const played = run.duel.matrix.length > 0;
  return [
    played && ["matrix", "Who solves whose environments?", matrixView()],
    ["audits", "What did the audit find?", auditView()],
    played && ["ratings", "Who is stronger?", ratingView()],
    ["cost", "What did it cost?", costView()],
  ].filter(Boolean);
}

function matrixView() {
  const { matrix, solvers, warnings, crashes } = run.duel;
  const [names, authors] = [Object.keys(solvers), [...new Set(matrix.map((cell) => cell.author))]];
  const cell = (tally) => {
    if (!tally?.episodes) return h("td.figure.soft", "–");
    const lift = tally.pairs > 0 && `hint ${points(tally.hint_lift)} (${tally.rescued} − ${tally.harmed})`;
    return h(
      tally.self_play ? "td.figure.self" : "td.figure",
      { style: { "--heat": tally.solve_rate }, title: `95% interval ${tally.interval.map(percent).join(" to ")}` },
      h("b", percent(tally.solve_rate)),
      h("span.small", ` ${tally.wins}/${tally.episodes}`),
      lift && h("div.small", lift),
    );
  };
  const row = (author) => [author, ...names.map((name) => cell(matrix.find((c) => c.author === author && c.solver === name)))];
  const all = [h("b", "all but its own"), ...names.map((name) => cell(solvers[name]))];
  const [wins, episodes] = ["wins", "episodes"].map((key) => sum(Object.values(solvers), (tally) => tally[key]));
  return {
    answer: episodes ? [`${percent(wins / episodes)} solved`, `of ${count(episodes, "episode")} with no hint, self-play left out`] : ["Too early", "No episode counts yet."],
    content: [
      h("p.soft", "Solve rate without the hint; difficulty is its complement. Hint lift is in points, from episodes rescued − harmed. Dashed cells are self-play."),
      table(["author ↓  solver →", ...names.map((name) => `${name} `)], [...authors.map(row), all], "heat"),
      warnings.map((warning) => h("p.card.notice", warning)),
      crashes > 0 && h("p.soft", `In ${count(crashes, "episode")} an authored environment crashed. They are in no rate.`),
    ],
  };
}

function ratingView() {
  const { solvers, authors, linked } = run.duel.ratings;
  const reach = Math.max(1, Math.ceil(Math.max(...[...solvers, ...authors].flatMap((r) => r.interval.map(Math.abs)))));
  const [scaled, logits] = [(rating) => (rating / reach + 1) / 2, (rating) => signed(rating, 2)];
  const side = (name, ratings) =>
    ratings.length > 0 &&
    table(
      [name, stripAxis([signed(-reach), "0", signed(reach)]), "rating [95%] ", "environments "],
      ratings.map((r) => [
        r.name,
        strip([["after", scaled(r.rating), r.interval.map(scaled)]], null, logits(r.rating)),
        withInterval(r.rating, r.interval, logits),
        number(r.environments),
      ]),
    );
  const [best, next] = solvers;
  const lead = next && best.interval[0] > next.interval[1] ? "is the strongest solver" : "is rated highest, within the noise";
  const unranked = !next ? "It takes two solvers." : !linked && "No shared environments connect all the players.";
  return {
    answer: unranked ? ["No ranking", unranked] : best.rating - next.rating < 0.005 ? ["A tie", "No solver leads."] : [best.name, lead],
    content: [
      h("p.soft", "Rasch ratings in logits above the average solver. A solver wins half the episodes of an author with its own rating."),
      side("solver", solvers),
      side("author", authors),
    ],
  };
}
