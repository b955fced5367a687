// A tournament: the matrix, the ratings and the audits.

function duelQuestions() {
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

function auditView() {
  const { environments, authors } = run.duel;
  const tallies = (kinds) => Object.entries(kinds).map(([kind, times]) => `${kind} ${times}`).join(", ") || "–";
  const row = (a) => [
    a.name,
    `${a.valid_first_try} of ${a.environments}`,
    `${a.valid_after_repair} of ${a.environments}`,
    tallies(a.first_try_faults),
    tallies(a.faults_after_repair),
    tallies(a.countermoves),
    percent(a.earned_difficulty),
    a.judging.judged ? `${a.judging.misjudged} of ${a.judging.judged}` : "–",
  ];
  const headings = ["author", "valid at first ", "after repair ", "faults at first", "faults left", "countermoves", "difficulty earned ", "misjudged "];
  const list = h("div");
  const kinds = (e) => [e.valid ? "valid" : "refused", ...e.drafts.flatMap((draft) => draft.faults.map(({ kind }) => kind))];
  const kind = chooser("Show", distinct(environments, kinds), () => pager.refresh());
  const pager = paged(environments, (e) => kind.admits(...kinds(e)) && found(e), list, environmentCard, ["environment"], 25);
  const models = authors.filter(({ name }) => name !== run.pool);
  const [all, valid, atFirst] = ["environments", "valid_after_repair", "valid_first_try"].map((key) => sum(models, (a) => a[key]));
  const none = environments.length ? ["No author", "Only the pool was audited."] : ["Nothing yet", "No environment has been written."];
  return {
    answer: all ? [`${number(valid)} of ${number(all)} valid`, `of those that models wrote; ${number(atFirst)} at the first try`] : none,
    content: [h("p.soft", "An invalid environment earns no difficulty and costs no solver."), table(headings, authors.map(row)), h("div.controls", kind), list, pager],
  };
}

function environmentCard({ id, valid, drafts, countermove, countermove_outcome: outcome, rivals, episode_warnings: seen }) {
  const remark = (tone) => ({ kind, message, seed, replay }) => [
    h("p", tag(spaced(kind), tone), " ", message),
    replay.length > 0 &&
      folded("more", `Replay${seed == null ? "" : ` on seed ${seed}`}`, () => listing(replay.map(([call, answer]) => `› ${call}\n${answer}`).join("\n"))),
  ];
  const version = (name, { source, faults, warnings, goal, hint }) => [
    h("h4", name),
    goal && h("p", h("b", "Goal: "), goal),
    hint && h("p", h("b", "Hint: "), hint),
    faults.map(remark("bad")),
    warnings.map(remark("warn")),
    folded("more", "Source", () => listing(source)),
  ];
  const summary = [
    h("b", id),
    valid ? tag("valid", "good") : distinct(drafts.at(-1).faults, ({ kind }) => kind).map((kind) => tag(kind, "bad")),
    drafts.length > 1 && tag(count(drafts.length - 1, "repair")),
    outcome && tag(`countermove ${outcome}`),
    rivals?.episodes > 0 && h("span.soft", `rivals solve ${percent(rivals.solve_rate)}`),
  ];
  return folded("card", summary, () => [
    seen.map(remark("warn")),
    drafts.map((draft, place) => version(place ? `Repair ${place}` : "First try", draft)),
    countermove && version(`Countermove: ${outcome}`, countermove),
    run.episodes.some(({ task }) => task === id) && h("p", linkTo({ task: id }, "Watch an episode of it")),
  ]);
}
