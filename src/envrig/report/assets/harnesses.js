// The section on what envrig did: a card for each harness, and for each task whose drafts were all refused.

function harnessView() {
  const list = h("div");
  const aim = chooser("Aimed at", run.harnesses, (harness) => harness.weakness?.name);
  const filters = [aim, chooser("Component", run.harnesses, (harness) => (harness.components ?? []).map(({ kind }) => kind))];
  const pager = paged({ items: run.harnesses, filters, into: list, draw: harnessCard, nouns: run.settings.command === "rig" ? ["task"] : ["harness", "harnesses"], size: 25 });
  const texts = ({ words, weakness, components = [], witness, refused, file }) => [
    [words, weakness?.name, weakness?.summary, components.map((part) => [part.words, part.items, part.code, part.kind]), witness],
    refused.map((draft) => [draft.faults.map(({ kind, message }) => [message, kind]), draft.words, draft.weakness]),
    [file, refused.map((draft) => draft.file)],
  ];
  makeLinkable(pager, { name: "harness", section: "Harnesses", key: ({ id }) => id, title: ({ task }) => task, texts });
  routes.set("aim", (place) => {
    for (const filter of filters) filter.field.value = filter === aim ? place.get("aim") : "";
    pager.refresh();
    return reveal(document.getElementById("harnesses"));
  });
  const answer = whatWasDone();
  return { answer, content: [h("p.soft", answer.join(": "), "."), run.harnesses.length > 0 && [h("div.controls", filters), list, pager]] };
}

function whatWasDone() {
  const { command } = run.settings;
  if (command === "evolve") {
    const { spent, subject } = run.evolve;
    if (subject === "none") return ["Nothing", "no arm was trained"];
    if (!spent[subject]) return ["Nothing yet", `the ${subject} arm has not finished`];
    return [count(roundTo(spent[subject].environments, 0), "environment"), `tasks and harness settings that a seed of the ${subject} arm trained on`];
  }
  if (command !== "rig") {
    const played = run.tasks.filter((task) => task.words).length;
    return played ? [count(played, "harness", "harnesses"), "played as given"] : ["Nothing yet", "this run only measures, and envrig rig writes harnesses"];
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
