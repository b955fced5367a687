// The section on templates: each one's rate against that of the same tasks without it, worst first.

const isWorse = (template) => template.difference_interval?.[1] < 0;

function templateView() {
  const tested = run.templates.filter((template) => template.difference != null);
  const worse = tested.filter(isWorse);
  const answer = !tested.length
    ? ["Not tested", "no template was put to the test"]
    : worse.length
      ? [`${worse[0].name} ${points(worse[0].difference)} points`, `${number(worse.length)} of ${count(tested.length, "template")} clearly lower the rate`]
      : ["No clear drop", `under ${count(tested.length, "template")}; the largest change is ${points(tested[0].difference)} points`];
  const rows = table(["template", rateAxis(), "without ", "with [95%] ", "points [95%] ", "tasks ", "changed "], []);
  const pager = paged({ items: run.templates, into: rows.body, draw: (template) => rows.row(templateRow(template)), nouns: ["template"], size: Infinity });
  const texts = ({ about, note, left_out: leftOut }) => [about, note, leftOut.slice(0, REASONS_SHOWN).map(({ message }) => message)];
  makeLinkable(pager, { name: "template", section: "Templates", key: ({ name }) => name, title: ({ name }) => name, texts });
  const key = h("div.controls", h("span.small.before", "○ the same tasks without it"), h("span.small.after", "● with the template"));
  const legend = h("p.small.soft", "Changed counts the episodes in which the template did anything.");
  return { answer, content: [h("p.soft", answer.join(": "), "."), key, rows, legend] };
}

const REASONS_SHOWN = 50;

function templateRow(template) {
  const { name, about, note, bare_rate: without, success_rate: rate, interval, difference } = template;
  const reasons = () => h("ul.small", template.left_out.slice(0, REASONS_SHOWN).map(({ task, message }) => h("li", h("b", task), `: ${message}`)));
  const label = [h("b", name), " ", isWorse(template) && tag("worse", "bad"), h("div.small.soft", about)];
  if (difference == null) return [label, h("td.soft", { colspan: 6 }, note)];
  const loss = run.episodes.find((episode) => episode.result === "lost" && run.template_of[episode.harness] === name);
  return [
    [label, loss && h("div.small", compareLink(loss, "win vs loss")), note && folded("more", note, reasons)],
    strip([["before", without, [without, without]], ["after", rate, interval]], null, `without ${percent(without)}, ${name} ${percent(rate)}`),
    percent(without),
    withInterval(rate, interval),
    withInterval(difference, template.difference_interval, points),
    number(template.tasks),
    template.changed == null ? "–" : `${number(template.changed)} of ${number(template.episodes)}`,
  ];
}
