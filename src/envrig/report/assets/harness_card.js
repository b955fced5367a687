// One task's card: what its harness does, why, its measured effect, its witness, and the drafts that were refused.

const rowByHarness = new Map(run.tasks.map((task) => [task.harness, task]));

function harnessCard(harness) {
  const row = rowByHarness.get(harness.id) ?? {};
  const summary = [
    h("b", harness.task),
    harness.training_seed != null && h("span.soft", `seed ${harness.training_seed}`),
    h("span", harness.words ?? h("span.soft", "given up")),
    harness.weakness && tag(spaced(harness.weakness.name), "accent"),
    harness.words && row.before && row.after && tag(changeOf(row)),
    row.outside_band && tag("outside band", "warn"),
    harness.refused.length > 0 && tag(`${count(harness.refused.length, "draft")} refused`),
  ];
  return folded("card", separated(summary, " "), () => [
    harness.words ? h("div.columns", h("div", whatItDoes(harness)), h("div", itsEffect(harness, row), itsWitness(harness))) : [h("h4", "Why it was given up"), whyGivenUp(row)],
    harness.refused.length > 0 && [h("h4", "Drafts refused"), h("ol", harness.refused.map(refusedDraft))],
  ]);
}

function changeOf({ direction, before, after }) {
  const ends = direction === "shorter" ? `${number(before.mean_steps, 1)} → ${number(after.mean_steps, 1)} steps` : `${percent(before.rate)} → ${percent(after.rate)}`;
  return direction ? `${direction}: ${ends}` : ends;
}

function whyGivenUp({ reason, next_steps: steps }) {
  return [h("div.small.soft", reason), h("div.small", h("b", "To try next: "), withCode(steps.join(" ")))];
}

function whatItDoes(harness) {
  const { components, weakness, measured, file } = harness;
  const component = ({ kind, words, items, code }) => [h("p", h("b", `${kind}. `), withCode(words)), items?.length > 0 && numbered(items), code && listing(code)];
  const chances =
    weakness?.tests_after != null &&
    ` Chances to make this mistake, per ${weakness.per}: ${significant(weakness.tests_after)} with the harness, and ${significant(weakness.tests_before)} without.`;
  return [
    h("h4", "What it does"),
    components.map(component),
    weakness && [h("h4", "The weakness that it tests"), h("p", measured?.effect && weakness.summary && h("span.soft", "With it, at this and nearby settings: "), weakness.summary || titled(weakness.name), chances)],
    exampleOf(harness),
    folded("more", "As code", () => listing(file)),
  ];
}

function exampleOf({ id, components }) {
  const example = run.examples[id];
  const episode = episodeById.get(example?.episode);
  if (!episode) return null;
  const watch = linkTo({ episode: episode.id, step: example.step }, example.acts ? "Watch it act" : "Watch an episode");
  const idle = !example.acts && h("span.soft", `. ${components.some(({ kind }) => kind === "Contract") ? "No contract changed anything" : "No later task was reached"} in the ${count(example.read, "episode")} that the report read.`);
  return h("p", separated([watch, example.acts && compareLink(episode, "Compare a win with a loss")]), idle);
}

function itsEffect(harness, row) {
  const { dial, measured } = harness;
  const { before, after } = measured ?? row;
  const setting = dial != null && h("p.small.soft", `The dial is set to ${dial}.`);
  const untested = run.evolve ? "None is measured, since the agent changes as it trains." : "None is measured, since the task was not played without the harness.";
  if (!before || !after) return [h("h4", "Effect"), h("p.small", untested), setting];
  const isShorter = run.settings.objective === "steps";
  const rate = ({ rate: value, interval, rollouts, method }) => [
    withInterval(value, interval),
    method === "posterior" ? `, estimated from its ${count(rollouts, "rollout")} and those of nearby settings` : ` in ${count(rollouts, "rollout")}`,
  ];
  const curved = dial != null && measured?.curve.length > 0;
  return [
    h("h4", "Effect"),
    h("p", h("b", isShorter ? changeOf(row) : `${signed(hundredths(after.rate) - hundredths(before.rate))} points`), ". Without it ", rate(before), "; with it ", rate(after), "."),
    !isShorter && h("p.small", testOf(measured?.effect), row.outside_band && ` ${row.reason}`),
    curved ? [dialCurve(harness), h("p.small.soft", `○ is a setting tried, larger with more rollouts. ● is the one kept, at ${dial}.`)] : setting,
  ];
}

function testOf(effect) {
  if (!effect) return "No test is recorded of whether the change in rate is beyond chance.";
  const p = effect.p_value < 0.001 ? "p < 0.001" : `p = ${effect.p_value}`;
  const from = effect.tasks > 1 ? `pooled over ${number(effect.tasks)} tasks that tried such a draft` : "on this task alone";
  return `The change is beyond chance: ${p} in a one-sided exact test of every setting tried, ${from}.`;
}

function itsWitness({ witness, certificate, measured }) {
  if (!certificate && !witness) return null;
  const how = certificate?.kind === "live" ? "A recorded win" : "Replayed on the original verifier";
  const blind = certificate?.blind_rate;
  const rivalsAgent = blind > 0 && measured && blind >= measured.after.interval[0];
  return [
    h("h4", "Witness: actions that win"),
    certificate && h("p.small.soft", `${how}. Source: ${certificate.witness_from}.`),
    witness ? listing(witness.join("\n")) : h("p", "The solution is secret, so it is not shown."),
    certificate &&
      h(
        rivalsAgent ? "p.small.card.notice" : "p.small.soft",
        `The best player that understands nothing, such as a random one, won ${percent(blind)} of a few tries.`,
        rivalsAgent && " The agent does not clearly beat that, so a win here says little of its skill.",
      ),
    certificate?.skipped?.length > 0 &&
      h("p.small", withCode(`Cut short to save resets: ${certificate.skipped.join(", ")}. \`envrig check\` runs these checks in full.`)),
  ];
}

function refusedDraft({ words, weakness, reused, faults, file }) {
  return h(
    "li",
    h("b", words),
    h("span.soft", weakness && `, aimed at ${spaced(weakness)}`, reused && ", reused from another task"),
    faults.map(({ kind, message }) => h("div", tag(spaced(kind), "bad"), " ", message)),
    file && folded("more", "As code", () => listing(file)),
  );
}
