// Draws a win and a loss of one task side by side.

const oppositeOf = (episode) => (episode.result === "won" ? "loss" : "win");

// The agent's episodes of the task with the other result: those of the same harness and arm first, and then the most alike.
function partnersOf(episode) {
  const wanted = { won: "lost", lost: "won" }[episode.result];
  const fits = (other) => other.result === wanted && !other.hunts && ["task", "seed", "solver"].every((key) => other[key] === episode[key]);
  const ranked = run.episodes.filter(fits).map((other) => {
    const distance = (other.harness === episode.harness ? 0 : other.kept ? 2 : 4) + (playerOf(other) !== playerOf(episode));
    return { other, distance, shared: sharedSteps(episode, other) };
  });
  ranked.sort((a, b) => a.distance - b.distance || b.shared - a.shared || a.other.steps.length - b.other.steps.length);
  return ranked.map(({ other }) => other);
}

function compareLink(episode, words = `Compare with a ${oppositeOf(episode)}`) {
  const [partner] = partnersOf(episode);
  return partner && linkTo({ episode: episode.id, versus: partner.id }, words);
}

function pairView(episode, versus) {
  const sides = episode.result === "won" ? [episode, versus] : [versus, episode];
  const placeOf = (side) => ({ episode: sides[side].id, versus: sides[1 - side].id });
  const rows = alignedRows(...sides);
  const parting = partingRow(rows);
  const lastRows = sides.map((_, side) => rows.findLastIndex(({ steps }) => steps[side]));
  const cell = (step, side, place) => {
    if (!step) return h("div.side.soft.small", place === lastRows[side] + 1 && "No further steps.");
    const attributes = { "data-step": step.number, "data-episode": sides[side].id };
    const content = h("div", shownSide(step, sides[side]), hasTrueSide(step) && trueSide(step));
    return h("div.side", attributes, stepLink({ ...placeOf(side), step: step.number }), content);
  };
  const row = (one, place) => {
    const [left, right] = one.steps;
    const cells = one.steps.map((step, side) => cell(step, side, place));
    if (one === parting) return h("div.both.parting", h("b.small", partingWords(one)), cells);
    return h(one.same && left.action === right.action && left.text === right.text ? "div.both.same" : "div.both", cells);
  };
  const about = (one, side) => h("div", factsOf(one), harnessLine(one), causeLine(one, placeOf(side)));
  const head = (one, side) => {
    const step = one.cause?.step;
    const links = separated([linkTo({ episode: one.id }, nameOf(one.id)), step && linkTo({ ...placeOf(side), step }, "cause")]);
    return h("div", resultTag(one), " ", links, episode.harness !== versus.harness && h("div.clipped", harnessLabel(one)));
  };
  return h(
    "div.pair",
    h("h3", taskName(episode.task)),
    h("div.controls", partnerChooser(episode, versus), linkTo({ episode: episode.id }, `Show ${nameOf(episode.id)} alone`)),
    episode.harness !== versus.harness && h("p.card.notice", "These two were not played under the same harness, which may be why they differ."),
    playerOf(episode) !== playerOf(versus) && h("p.card.notice", "These two are of different arms or seeds, so not of the same agent."),
    !parting && h("p.card.notice", "They took the same steps and got the same answers. Only the verdict differs."),
    h("div.both", sides.map(about)),
    h("div.both.heads", sides.map(head)),
    rows.map(row),
  );
}

function partingWords({ steps: [left, right] }) {
  if (left?.number === 0) return "They part here: they start differently.";
  return left && right && left.key === right.key ? "They part here: the same action gets another answer." : "They part here.";
}

function partnerChooser(episode, versus) {
  const option = (other) => {
    const words = `${nameOf(other.id)}, ${count(other.steps.length, "step")}`;
    const differences = [other.harness !== episode.harness && (other.words || "no harness"), playerOf(other) !== playerOf(episode) && playerOf(other)];
    return h("option", { value: other.id, selected: other === versus }, separated([words, ...differences], ", "));
  };
  const partners = partnersOf(episode);
  const onchange = (event) => goTo(addressOf({ episode: episode.id, versus: event.target.value }));
  const label = `Compare ${nameOf(episode.id)} with`;
  return partners.length > 1 && partners.includes(versus) && h("label.small", `${label} `, h("select", { onchange, "aria-label": label }, partners.map(option)));
}
