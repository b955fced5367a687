// The last section: what the page leaves out, and the run's settings.

function aboutView() {
  const text = (value) => (typeof value === "object" ? JSON.stringify(value) : String(value));
  const tries = Object.entries(run.cost.tries).map(([time, versions]) => [
    `started ${time.slice(0, 19).replace("T", " ")} UTC`,
    Object.entries(versions).map((pair) => pair.join(" ")).join(", "),
  ]);
  const settings = Object.entries(run.settings).map(([name, value]) => [spaced(name), text(value)]);
  const content = [
    run.left_out.length ? h("ul", run.left_out.map((note) => h("li", withCode(note)))) : h("p.soft", "Nothing was left out."),
    !isLogs && folded("more", "Settings and versions", () => table(["setting", "value"], [...settings, ...tries])),
  ];
  return { content };
}
