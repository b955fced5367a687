// The section on a tournament's audits: each author's record, and a card for each environment.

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
  const kind = chooser("Show", environments, kinds);
  const pager = paged({ items: environments, filters: [kind], into: list, draw: environmentCard, nouns: ["environment"], size: 25 });
  makeLinkable(pager, { name: "environment", section: "Audits", key: ({ id }) => id, title: ({ id }) => id, texts: textsOfEnvironment });
  const models = authors.filter(({ name }) => name !== run.pool);
  const [all, valid, atFirst] = ["environments", "valid_after_repair", "valid_first_try"].map((key) => sum(models, (a) => a[key]));
  const none = environments.length ? ["No author", "Only the pool was audited."] : ["Nothing yet", "No environment has been written."];
  return {
    answer: all ? [`${number(valid)} of ${number(all)} valid`, `of those that models wrote; ${number(atFirst)} at the first try`] : none,
    content: [h("p.soft", "An invalid environment earns no difficulty and costs no solver."), table(headings, authors.map(row)), h("div.controls", kind), list, pager],
  };
}

function textsOfEnvironment({ drafts, countermove, episode_warnings: seen }) {
  const versions = [...drafts, countermove].filter(Boolean);
  const findings = [...versions.flatMap(({ faults, warnings }) => [...faults, ...warnings]), ...seen];
  return [findings.map(({ kind, message, replay }) => [message, kind, replay]), versions.map(({ goal, hint, source }) => [goal, hint, source])];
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
  return folded("card", separated(summary.flat(), " "), () => [
    seen.map(remark("warn")),
    drafts.map((draft, place) => version(place ? `Repair ${place}` : "First try", draft)),
    countermove && version(`Countermove: ${outcome}`, countermove),
    run.episodes.some(({ task }) => task === id) && h("p", linkTo({ task: id }, "Watch an episode of it")),
  ]);
}
