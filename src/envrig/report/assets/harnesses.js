// What did envrig do about it?

function harnessView() {
  const made = run.harnesses.filter((harness) => harness.words);
  const list = h("div");
  const aim = chooser("Aimed at", distinct(made, (harness) => harness.weakness?.name), () => pager.refresh());
  const kinds = (harness) => (harness.components ?? []).map((component) => component.kind);
  const kind = chooser("Component", distinct(made, kinds), () => pager.refresh());
  const admits = (harness) => aim.admits(harness.weakness?.name) && kind.admits(...kinds(harness)) && found(harness);
  const pager = paged(run.harnesses, admits, list, harnessCard, ["task"], 25);

  routes.aim = (place) => {
    [aim.select.value, kind.select.value] = [place.get("aim"), ""];
    search("");
    reveal(document.getElementById("harnesses"));
  };
  routes.harness = (place) => {
    const harness = run.harnesses.find(({ id }) => id === place.get("harness"));
    if (!harness) return;
    if (!admits(harness)) [aim.select.value, kind.select.value] = ["", ""];
    if (!pager.matching.includes(harness)) search("");
    const index = pager.matching.indexOf(harness);
    pager.reach(index + 1);
    list.children[index].fill();
    list.children[index].open = true;
    reveal(list.children[index].firstChild);
  };

  const answer = whatWasDone(made);
  return { answer, content: [h("p.soft", answer.join(": "), "."), run.harnesses.length > 0 && [h("div.controls", aim, kind), list, pager]] };
}

function whatWasDone(made) {
  const { command } = run.settings;
  if (command === "evolve") {
    const settings = run.evolve.spent.rigged?.environments;
    if (settings == null) return ["Nothing yet", "the rigged arm has not finished"];
    return [count(Math.round(settings), "environment"), "tasks and harness settings that a seed of the rigged arm trained on"];
  }
  if (command !== "rig") {
    const played = run.tasks.filter((task) => task.words).length;
    return played
      ? [count(played, "harness", "harnesses"), "played as given"]
      : ["Nothing yet", "this run only measures, and envrig rig writes harnesses"];
  }
  const tally = (key, value) => run.tasks.filter((task) => task[key] === value).length;
  const parts = [
    ...["easier", "harder", "shorter"].map((way) => [tally("direction", way), `made ${way}`]),
    [tally("outcome", "in_band"), "needed none"],
    [tally("outcome", "gave_up"), "given up"],
    [tally("outcome", "unfinished"), "unfinished"],
  ];
  const words = parts.filter(([n]) => n).map(([n, what]) => `${number(n)} ${what}`);
  const missed = tally("outside_band", true);
  const outside = missed ? `; ${count(missed, "harness is", "harnesses are")} outside the band` : "";
  return [`${number(tally("outcome", "rigged"))} of ${number(run.tasks.length)} rigged`, words.join(", ") + outside];
}

function harnessCard(harness) {
  const summary = [
    h("b", harness.task),
    h("span", harness.words ?? h("span.soft", "no harness")),
    harness.weakness && tag(spaced(harness.weakness.name), "accent"),
    run.tasks.some((task) => task.outside_band && task.harness === harness.id) && tag("outside band", "warn"),
    harness.refused.length > 0 && tag(`${count(harness.refused.length, "draft")} refused`),
  ];
  return folded("card", summary, () => [
    harness.words && h("div.columns", h("div", whatItDoes(harness)), h("div", howItWasTuned(harness), itsWitness(harness))),
    harness.refused.length > 0 && [h("h4", "Drafts refused"), h("ol", harness.refused.map(refusedDraft))],
  ]);
}

function whatItDoes({ id, components, weakness, file }) {
  const component = ({ kind, words, items, code }) => [
    h("p", h("b", `${kind}. `), withCode(words)),
    items?.length > 0 && numbered(items),
    code && listing(code),
  ];
  const tested =
    weakness?.tests_after != null &&
    ` It is put to the test ${rounded(weakness.tests_after)} times per ${weakness.per} with the harness, and ` +
      `${rounded(weakness.tests_before)} without.`;
  const played = run.episodes.find((episode) => episode.harness === id);
  return [
    h("h4", "What it does"),
    components.map(component),
    weakness && [h("h4", "Why"), h("p", weakness.summary || titled(weakness.name), tested)],
    played && h("p", linkTo({ episode: played.id }, "Watch an episode of it")),
    folded("more", "As code", () => listing(file)),
  ];
}

function howItWasTuned(harness) {
  const { dial, measured } = harness;
  if (!measured) return dial != null && [h("h4", "Dial"), h("p", `Set to ${dial}.`)];
  const rates = ["From ", withInterval(measured.before.rate, measured.before.interval), " to "];
  const curved = dial != null && measured.curve.length > 0;
  return [
    h("h4", curved ? "The dial's curve" : "Measured"),
    curved && dialCurve(harness),
    h(
      "p.small",
      [rates, withInterval(measured.after.rate, measured.after.interval), dial != null && ` at dial ${dial}`, ". "],
      curved && h("span.soft", "○ is a setting tried, larger with more rollouts. ● is the one kept."),
    ),
    run.settings.objective !== "steps" && [h("h4", "Effect"), h("p.small", evidenceOf(measured.effect))],
  ];
}

function evidenceOf(effect) {
  if (!effect) return "No test is recorded of whether the change in rate is beyond chance.";
  const p = effect.p_value < 0.001 ? "p < 0.001" : `p = ${effect.p_value}`;
  const from = effect.tasks > 1 ? `pooled over ${number(effect.tasks)} tasks that tried such a draft` : "on this task alone";
  return `It changes the rate beyond chance: ${p} in a one-sided exact test, ${from}.`;
}

function itsWitness({ witness, certificate }) {
  if (!certificate && !witness) return null;
  const how = certificate?.kind === "live" ? "A recorded win" : "Replayed on the original verifier";
  return [
    h("h4", "Witness"),
    certificate &&
      h("p.small.soft", `${how}. Source: ${certificate.witness_from}. Blind play wins ${percent(certificate.blind_rate)}.`),
    certificate?.skipped?.length > 0 &&
      h("p.small", withCode(`Cut short to save resets: ${certificate.skipped.join(", ")}. \`envrig check\` runs these checks in full.`)),
    witness ? listing(witness.join("\n")) : h("p", "The solution is secret, so it is not shown."),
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
