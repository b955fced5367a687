// Where does it break? Each template's rate against that of the bare tasks, worst first.

const isWorse = (template) => template.difference_interval?.[1] < 0;

function templateView() {
  const tested = run.templates.filter((template) => template.difference != null);
  const worse = tested.filter(isWorse);
  const answer = !tested.length
    ? ["Not tested", "no template was put to the test"]
    : worse.length
      ? [`${worse[0].name} ${points(worse[0].difference)} points`, `${number(worse.length)} of ${count(tested.length, "template")} clearly lower the rate`]
      : ["No clear drop", `under ${count(tested.length, "template")}; the largest change is ${points(tested[0].difference)} points`];
  const headings = ["template", stripAxis(["0%", "50%", "100%"]), "bare ", "success [95%] ", "points [95%] ", "tasks ", "changed "];
  const key = h("div.controls", h("span.small.before", "○ the same tasks, bare"), h("span.small.after", "● under the template"));
  const legend = h("p.small.soft", "Changed counts the episodes in which the template did anything.");
  return { answer, content: [h("p.soft", answer.join(": "), "."), key, table(headings, run.templates.map(templateRow)), legend] };
}

function templateRow(template) {
  const { name, about, note, bare_rate: bare, success_rate: rate, interval, difference } = template;
  const reasons = () => h("ul.small", template.left_out.slice(0, 50).map(({ task, message }) => h("li", h("b", task), `: ${message}`)));
  const label = [h("b", name), " ", isWorse(template) && tag("worse", "bad"), h("div.small.soft", about)];
  if (difference == null) return [label, h("td.soft", { colspan: 6 }, note)];
  const marks = [["before", bare, [bare, bare]], ["after", rate, interval]];
  return [
    [label, note && folded("more", note, reasons)],
    strip(marks, null, `bare ${percent(bare)}, ${name} ${percent(rate)}`),
    percent(bare),
    withInterval(rate, interval),
    withInterval(difference, template.difference_interval, points),
    number(template.tasks),
    template.changed == null ? "–" : `${number(template.changed)} of ${number(template.episodes)}`,
  ];
}
