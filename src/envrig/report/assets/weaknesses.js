// The section on the agent's weaknesses, each with its evidence.

const EVIDENCE_SHOWN = 3;
const losses = (n) => count(n, "loss", "losses");

function weaknessView() {
  const { findings, episodes, lost, unexplained, meanings, why_none: whyNone } = run.diagnosis;
  if (!episodes && run.evolve && !run.settings.inducer) return hardestTasksView();
  const exposed = episodes ? exposedByHarnesses() : [];
  const answer = weaknessAnswer(exposed) ?? ["No diagnosis", whyNone];
  const list = h("div");
  const pager = paged({ items: findings, into: list, draw: weaknessCard, nouns: ["weakness", "weaknesses"], size: 20 });
  const texts = (finding) => [finding.summary, meanings[finding.weakness], finding.evidence.map(({ text, task }) => [text, task])];
  makeLinkable(pager, { name: "weakness", section: "Weaknesses", key: (f) => (f.source === "model" ? `${f.weakness}.model` : f.weakness), title: (f) => titled(f.weakness), texts });
  const source = run.settings.command === "rig" ? " without a harness" : run.evolve ? " of training without a harness" : "";
  const intro = [
    `From ${count(episodes, "episode")}${source}, ranked by the losses and then by the steps that each weakness costs.`,
    unexplained > 0 && ` The evidence supports no cause for ${number(unexplained)} of ${losses(lost)}.`,
  ];
  const content = [
    findings.length ? [h("p.soft", intro), list, findings.length > 20 && pager] : h("p", exposed.length ? `No weakness shows in ${count(episodes, "episode")}${source}.` : answer[1]),
    exposed.length > 0 && [h("h3", "Brought out by harnesses"), exposed.map(exposedCard)],
  ];
  return { answer, content };
}

function weaknessAnswer(exposed) {
  const { findings: [worst], episodes, won, lost, unexplained } = run.diagnosis;
  if (!episodes) return null;
  if (worst?.losses) {
    const rest = unexplained ? `; ${number(unexplained)} unexplained` : "";
    return [titled(worst.weakness), `the cause of ${number(worst.losses)} of ${losses(lost)}${rest}`];
  }
  if (exposed.length) {
    const [name, harnesses] = exposed[0];
    return [titled(name), `the main cause of losses under ${count(harnesses.length, "harness", "harnesses")}, and of none without`];
  }
  const judged = count(won + lost, "episode");
  if (lost) return ["No cause found", `It lost ${number(lost)} of ${judged}, for no reason that the evidence supports.`];
  const shown = worst ? `Habit: ${spaced(worst.weakness)}.` : `No weakness shows in ${count(episodes, "episode")}.`;
  return won ? ["Nothing found", worst ? `It lost none of ${judged}. ${shown}` : shown] : ["Unknown", `No episode has an outcome. ${shown}`];
}

// [name, harnesses] for each weakness that causes losses under tested harnesses and none without, the commonest first.
function exposedByHarnesses() {
  const known = run.diagnosis.findings.filter((finding) => finding.losses).map((finding) => finding.weakness);
  const tested = run.harnesses.filter((harness) => harness.measured?.effect && harness.weakness && !known.includes(harness.weakness.name));
  const groups = distinct(tested, (harness) => harness.weakness.name).map((name) => [name, tested.filter((harness) => harness.weakness.name === name)]);
  return groups.sort((a, b) => b[1].length - a[1].length);
}

function exposedCard([name, harnesses]) {
  const [{ task, weakness }] = harnesses;
  return h("article.card", h("b", titled(name)), h("p", `Under the harness for ${task}: ${weakness.summary}`), aimedLink(name, harnesses.length));
}

const aimedLink = (aim, harnesses) => linkTo({ aim }, `${count(harnesses, "harness", "harnesses")} aimed at it`);

function weaknessCard(finding) {
  const { findings, won, lost, meanings, bases } = run.diagnosis;
  const { weakness, evidence } = finding;
  const aimed = run.harnesses.filter((harness) => harness.weakness?.name === weakness).length;
  const viewable = run.episodes.filter((episode) => episode.cause?.weakness === weakness).length;
  const support = finding.losses ? bases[weakness] : [];
  const isUntested = finding.source === "model" && !finding.in_losses;
  return h(
    "article.card.weakness",
    h("div.rank", findings.indexOf(finding) + 1),
    h(
      "div",
      h("h3", { title: meanings[weakness] && `The agent ${meanings[weakness]}.` }, titled(weakness)),
      h("p", finding.summary),
      h("ul", evidence.slice(0, EVIDENCE_SHOWN).map(citation)),
      evidence.length > EVIDENCE_SHOWN && folded("more", "More steps", () => h("ul", evidence.slice(EVIDENCE_SHOWN).map(citation))),
    ),
    h(
      "div.small.support",
      h("b", finding.losses ? `Cause of ${number(finding.losses)} of ${losses(lost)}` : isUntested ? "Read by the model, and not tested" : "Not shown to cause a loss"),
      support.map(([basis, times]) => h("div.soft", support.length > 1 ? `In ${number(times)}, ${basis}.` : `${titled(basis)}.`)),
      finding.in_losses + finding.in_wins > 0 && [shareBar("Seen in losses", finding.in_losses, lost, "bad"), shareBar("Seen in wins", finding.in_wins, won, "good")],
      finding.wasted_steps > 0 && h("div.soft", `${count(finding.wasted_steps, "step")} wasted`),
      h("div", separated([viewable > 0 && linkTo({ cause: weakness }, `Read ${viewable < finding.losses ? `${number(viewable)} of these losses` : losses(viewable)}`), aimed > 0 && aimedLink(weakness, aimed)])),
    ),
  );
}

function citation({ episode: id, task, step, text }) {
  const episode = episodeById.get(id);
  const words = `${taskName(task)} (${nameOf(id)}), step ${step}`;
  const compare = episode?.result === "lost" && compareLink(episode, "compare with a win");
  return h("li", h("div", separated([episode ? linkTo({ episode: id, step }, words) : words, compare])), h("div.soft", text));
}

function hardestTasksView() {
  const arm = Object.keys(run.evolve.arms).at(-1);
  const never = run.tasks.filter((task) => task[arm]?.rate === 0);
  const words = `of ${count(run.tasks.length, "held-out task")} are never won ${arm === "none" ? "before training" : `after training in the ${arm} arm`}`;
  const advice = "The held-out episodes are not kept. To see a trained agent's weaknesses, run `envrig eval --agent` ";
  return {
    answer: run.tasks.length ? [count(never.length, "task"), words] : ["Nothing yet", "No arm has been evaluated."],
    content: [
      run.tasks.length > 0 && h("p", `${number(never.length)} ${words}.`),
      never.length > 0 && folded("more", "Which ones", () => numbered(never.map((task) => task.task))),
      h("p.soft", withCode(`${advice}with a value from \`learned\` in \`envrig evolve --json\`.`)),
    ],
  };
}
