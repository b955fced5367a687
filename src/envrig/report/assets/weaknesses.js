// What is my agent bad at? Each view gives its `answer` for the top of the page, and its `content`.

function weaknessView() {
  const { findings, episodes, lost, unexplained, meanings, bases, why_none: whyNone } = run.diagnosis;
  if (!episodes && run.evolve && !run.settings.inducer) return hardestTasksView();
  if (!findings.length) {
    const clean = lost
      ? ["No pattern found", `It lost ${number(lost)} of ${count(episodes, "episode")}, for no reason that envrig can name.`]
      : ["Nothing found", `No weakness shows in ${count(episodes, "episode")}.`];
    const answer = episodes ? clean : ["No diagnosis", whyNone];
    return { answer, content: h("p", answer[1]) };
  }
  const list = h("div");
  const viewable = new Set(run.episodes.map(({ id }) => id));
  const cited = ({ episode, task, step, text }) => {
    const place = `${task}, step ${step}`;
    return h("li", viewable.has(episode) ? linkTo({ episode, step }, place) : place, " ", h("span.soft", { title: text }, text));
  };
  const draw = (finding) => {
    const aimed = run.tasks.filter((task) => task.weakness === finding.weakness).length;
    return h(
      "article.card.weakness",
      h("div.rank", findings.indexOf(finding) + 1),
      h(
        "div",
        h("h3", { title: `The agent ${meanings[finding.weakness]}.` }, titled(finding.weakness)),
        h("p", finding.summary),
        h("ul", finding.evidence.slice(0, 3).map(cited)),
        finding.evidence.length > 3 && folded("more", "More steps", () => h("ul", finding.evidence.slice(3).map(cited))),
      ),
      h(
        "div.small",
        finding.losses
          ? h("div", "Cause of ", h("b", number(finding.losses)), ` of ${count(lost, "loss", "losses")}: ${bases[finding.basis]}`)
          : h("div", "Not shown to cause a loss"),
        h("div.meter", h("div", { style: { width: percent(finding.losses / (lost || 1)) } })),
        h(
          "div.soft",
          `Seen in ${number(finding.in_losses)} of ${count(lost, "loss", "losses")}`,
          ` and ${number(finding.in_wins)} of ${count(episodes - lost, "win")}`,
        ),
        finding.wasted_steps > 0 && h("div.soft", `${count(finding.wasted_steps, "step")} wasted`),
        aimed > 0 && linkTo({ aim: finding.weakness }, `${count(aimed, "harness", "harnesses")} aimed at it`),
      ),
    );
  };
  const pager = paged(findings, found, list, draw, ["weakness", "weaknesses"], 20);
  const [worst] = findings;
  const cost = worst.losses
    ? `the cause of ${number(worst.losses)} of ${count(lost, "loss", "losses")}`
    : `seen in ${count(worst.episodes, "episode")}, and not shown to cause a loss`;
  const rest = unexplained ? ` The evidence supports no cause for ${number(unexplained)} of ${count(lost, "loss", "losses")}.` : "";
  const basis = `From ${count(episodes, "episode")}${run.evolve ? " of all arms" : ""}, ranked by the losses and then `;
  return {
    answer: [titled(worst.weakness), cost],
    content: [h("p.soft", basis, "by the steps that each costs. A link opens the step that shows it.", rest), list, pager],
  };
}

function hardestTasksView() {
  const rate = (task) => (task.after ?? task.before)?.rate;
  const never = run.tasks.filter((task) => rate(task) === 0);
  const stage = run.tasks.some((task) => task.after) ? "after training on rigged tasks" : "before training";
  const words = `of ${count(run.tasks.length, "held-out task")} are never won ${stage}`;
  const advice = "The learner's episodes are not kept. To see its weaknesses, run `envrig eval --agent learner:FILE` ";
  return {
    answer: run.tasks.length ? [count(never.length, "task"), words] : ["Nothing yet", "No arm has been examined."],
    content: [
      run.tasks.length > 0 && h("p", `${number(never.length)} ${words}.`),
      never.length > 0 && folded("more", "Which ones", () => numbered(never.map((task) => task.task))),
      h("p.soft", withCode(`${advice}with a file from this run's \`learners\` folder.`)),
    ],
  };
}
