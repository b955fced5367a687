// Reads the episodes that episodes.py wrote: their steps, marks and labels, and where they match the search.

// A mark's tone and meaning. Those with the tone "warn" show that the agent and the environment saw different things.
const MARKS = {
  staged: ["accent", "A Stage played actions before the agent's first turn."],
  next_task: ["accent", "A Chain turned to another task."],
  blocked: ["warn", "A contract stopped the action."],
  rewritten: ["warn", "A contract sent another action in its place."],
  followed: ["warn", "The harness played further actions."],
  altered: ["warn", "The agent was not shown the environment's own text."],
  choices_changed: ["plain", "A contract hid, added or reordered choices."],
  refused: ["bad", "The environment turned the action down."],
  invalid: ["bad", "An unknown tool, or arguments that do not fit."],
  format: ["bad", "No action could be read from the reply."],
  cut_off: ["bad", "The reply met the token limit."],
  parser: ["plain", "The server left a tool call unparsed."],
};
const episodeById = new Map(run.episodes.map((episode) => [episode.id, episode]));
const unfinishedTasks = new Set(run.tasks.filter((task) => task.outcome === "unfinished").map(({ task }) => task));

// The opening is step 0. Texts and lists of choices stay indices into `run.texts` and `run.lists`.
function stepsOf(episode) {
  return (episode.allSteps ??= [episode.start, ...episode.steps].map(
    ([action, key, text, choices, effects, marks, trueChoices, goal, opening], number) =>
      ({ number, action, key, text, choices, effects, marks, trueChoices, goal, opening }),
  ));
}

const marksOf = (episode) => (episode.marks ??= distinct(stepsOf(episode), (step) => step.marks));
const nameOf = (id) => `episode ${id.split("/").slice(2).join("/")}`;
// Who played, where a run has several: for `evolve`, an arm and a seed.
const playerOf = (episode) => (run.evolve ? (episode.purpose.split("@")[1] ?? "").replace(/-seed(\d+)/, ", seed $1") : "");
const taskName = (task) => (/^\d+$/.test(task) ? `task ${task}` : task);
const stepName = (number) => (number ? `step ${number}` : "start");
const resultTag = ({ result }) => tag(result, { won: "good", lost: "bad", error: "warn" }[result]);

// `rig` tries many drafts and settings of the dial, and keeps at most one for a task.
function harnessStatus({ words, kept, task }) {
  if (!words) return isLogs ? null : "no harness";
  if (run.settings.command !== "rig") return "with a harness";
  return kept ? "kept" : unfinishedTasks.has(task) ? "being tried" : "not kept";
}

function harnessLabel(episode) {
  const status = harnessStatus(episode);
  if (episode.cell || !episode.words) return episode.cell ?? status;
  return [status !== "with a harness" && [tag(status, episode.kept ? "accent" : "plain"), " "], episode.words];
}

function labelsOf(episode) {
  const { id, task, words, cell, result, cause, error } = episode;
  return [cause?.weakness, cause?.summary, run.texts[error], task, words, cell, result, harnessStatus(episode), id].filter(Boolean);
}

const textsOf = (step) =>
  (step.texts ??= [step.action, step.text, step.goal, step.opening, ...step.effects.flat()].filter((index) => index != null));

// The steps that match the query, or null if the episode does not. Its labels may supply some of the words, or all.
function matchingSteps(episode) {
  const labels = labelsOf(episode);
  const wanted = query.terms.filter((term) => !holdsTerm(labels, term));
  const holds = (step, term) => holdsTerm(step.marks, term) || textsOf(step).some((index) => storedTextHolds(index, term));
  const steps = stepsOf(episode).filter((step) => (wanted.length ? wanted : query.terms).every((term) => holds(step, term)));
  return steps.length || !wanted.length ? steps : null;
}

function episodeHits() {
  return run.episodes.flatMap((episode) => {
    const steps = matchingSteps(episode);
    if (!steps) return [];
    const [step] = steps;
    const texts = step ? [...textsOf(step).map((index) => run.texts[index]), ...step.marks.map(spaced)] : labelsOf(episode);
    const where = step ? `, ${stepName(step.number)}${steps.length > 1 ? ` and ${steps.length - 1} more` : ""}` : "";
    const title = `${taskName(episode.task)} (${nameOf(episode.id)}, ${episode.result})${where}`;
    return [{ title, place: { episode: episode.id, step: step?.number }, text: texts.find(holdsAnyTerm) }];
  });
}
