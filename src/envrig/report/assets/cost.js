// The section on what the run cost, and on its errors.

const PURPOSES = new Map([
  ["baseline", "measuring the agent without a harness"],
  ["measure", "measuring drafts"],
  ["prove", "the prover's search for witnesses"],
  ["demonstration", "replaying demonstrations"],
  ["replay", "replaying known wins"],
  ["eval", "evaluation"],
  ["control", "measuring anew the tasks that templates are compared with"],
  ["held-out", "evaluation on held-out tasks"],
]);

function costView() {
  const { spending, work, errors } = run.cost;
  const tokens = (n) => (n == null ? "unknown" : number(n));
  const calls = (row) => number(row.calls) + (row.uncounted_calls ? ` (${number(row.uncounted_calls)} uncounted)` : "");
  const spent = Object.entries(run.evolve?.spent ?? {});
  const content = [
    spending.length
      ? table(
          ["role", "model", "calls ", "input tokens ", "cached ", "output tokens ", "cost "],
          spending.map((r) => [r.role, r.model, calls(r), tokens(r.input_tokens), tokens(r.cached_tokens), tokens(r.output_tokens), dollars(r.cost)]),
        )
      : h("p.soft", "No model call was recorded."),
    spent.length > 0 &&
      table(
        ["training, per seed", "agent steps ", "replay steps ", "search steps ", "episodes ", "errors "],
        spent.map(([arm, s]) => [arm, ...[s.agent_steps, s.replay_steps, s.search_steps, s.episodes, s.errors].map((n) => number(n))]),
      ),
    // The episodes that a learner's run keeps are among those of its training, above.
    Object.keys(work).length > 0 && (!spent.length || "held-out" in work) &&
      table(
        ["played for", "episodes ", "steps ", "errors "],
        Object.entries(work).map(([purpose, w]) => [PURPOSES.get(purpose) ?? purpose, number(w.episodes ?? 0), number(w.steps), number(w.errors ?? 0)]),
      ),
    errors.length > 0 && [
      h("h3", "Errors"),
      h("p.soft", "These episodes are in no rate and no diagnosis."),
      table(["episodes ", "error"], errors.map(([message, times]) => [number(times), h("pre", message)])),
    ],
  ];
  makeSearchable("Errors", () => errors.map(([message, times]) => ({ title: count(times, "episode"), place: "cost", texts: message })));
  return { answer: costAnswer(spent), content };
}

function costAnswer(spent) {
  const { spending, work } = run.cost;
  const episodes = count(sum(Object.values(work), (w) => w.episodes), "episode");
  if (!spending.length && spent.length) {
    return [count(Math.round(run.evolve.seeds * sum(spent, ([, s]) => s.agent_steps)), "step"), "of training, and no model call recorded"];
  }
  if (!spending.length) return [episodes, "and no model call recorded"];
  const calls = `${count(sum(spending, (row) => row.calls), "model call")}, ${episodes}`;
  if (spending.every((row) => row.input_tokens == null)) return ["Unknown", `${calls}; the server gave no token counts`];
  const atLeast = spending.some((row) => row.uncounted_calls) ? "At least " : "";
  const tokens = count(sum(spending, (row) => row.input_tokens + row.output_tokens), "token");
  if (spending.some((row) => row.cost == null)) return [atLeast + tokens, `${calls}; price unknown`];
  return [atLeast + dollars(sum(spending, (row) => row.cost)), `${tokens}, ${calls}`];
}
