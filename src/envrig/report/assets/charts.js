// Small SVG charts. Widths are percentages, so a chart fits any screen and its labels keep their size.

const band = run.settings.command === "rig" && run.settings.objective !== "steps" ? run.settings.band : null;
const across = (share) => `${100 * share}%`;

function stripAxis(labels) {
  const label = (text, place) => svg("text", { x: across(place / (labels.length - 1)), y: 12, "text-anchor": "middle" }, text);
  return h("div.strip", svg("svg", { height: 16, role: "img", "aria-label": "scale" }, labels.map(label)));
}

const rateAxis = () => stripAxis(["0%", "50%", "100%"]);

// Marks are [classes, value, interval] on a scale from 0 to 1, one below the other.
function strip(marks, shaded, label) {
  const height = 10 + 10 * marks.length;
  const mark = ([kind, value, [low, high]], place) => {
    const y = 10 + 10 * place;
    const whisker = svg("line", { class: "whisker", x1: across(low), x2: across(high), y1: y, y2: y });
    return svg("g", { class: `mark ${kind}` }, whisker, svg("circle", { cx: across(value), cy: y, r: 3.5 }));
  };
  const chart = svg(
    "svg",
    { height, role: "img", "aria-label": label },
    shaded && svg("rect", { class: "band", x: across(shaded[0]), width: across(shaded[1] - shaded[0]), height }),
    [0, 0.5, 1].map((at) => svg("line", { class: "grid", x1: across(at), x2: across(at), y2: height })),
    marks.map(mark),
  );
  return h("div.strip", chart);
}

// A rate over `ticks`. `draw` gets the two scales: x in percent of the width, and y in pixels.
function plot({ label, axis, ticks, shaded, height }, draw) {
  const most = ticks.at(-1) || 1;
  const [x, y] = [(value) => (100 * value) / most, (rate) => height * (1 - rate)];
  const tick = (at) => at.toLocaleString("en-US", most >= 1e5 ? { notation: "compact", maximumSignificantDigits: 3 } : {});
  const chart = svg(
    "svg",
    { height, role: "img", "aria-label": label },
    shaded && svg("rect", { class: "band", width: "100%", y: y(shaded[1]), height: y(shaded[0]) - y(shaded[1]) }),
    [0, 0.25, 0.5, 0.75, 1].map((rate) => [
      svg("line", { class: "grid", x2: "100%", y1: y(rate), y2: y(rate) }),
      svg("text", { x: -10, y: y(rate) + 4, "text-anchor": "end" }, percent(rate)),
    ]),
    ticks.map((at) => svg("text", { x: `${x(at)}%`, y: height + 20, "text-anchor": "middle" }, tick(at))),
    draw(x, y),
  );
  return h("figure.plot", chart, h("figcaption", axis));
}

function dialCurve({ dial, measured }) {
  const words = ([at, wins, rollouts]) => `dial ${at}: ${number(wins, wins % 1 ? 1 : 0)} of ${rollouts}`;
  const chart = { label: measured.curve.map(words).join("; "), axis: "dial, from easiest to hardest", height: 160 };
  const { rate, interval } = measured.after;
  return plot({ ...chart, ticks: [0, 0.25, 0.5, 0.75, 1], shaded: band }, (x, y) => [
    measured.curve.map((tried) => {
      const dot = { cx: `${x(tried[0])}%`, cy: y(tried[1] / tried[2]), r: Math.min(2 + Math.sqrt(tried[2]) / 2, 9) };
      return svg("g", { class: "mark before" }, svg("circle", dot, svg("title", {}, words(tried))));
    }),
    svg(
      "g",
      { class: "mark after" },
      svg("line", { x1: `${x(dial)}%`, x2: `${x(dial)}%`, y1: y(interval[0]), y2: y(interval[1]) }),
      svg("circle", { cx: `${x(dial)}%`, cy: y(rate), r: 4 }),
    ),
  ]);
}

// Each curve has a `name`, `classes`, and a `path` of [x, rate, interval]. With `shaded` its interval is drawn.
function learningCurves(curves, axis, label) {
  const most = Math.max(1, ...curves.flatMap(({ path }) => path.map(([at]) => at)));
  const unit = 10 ** Math.floor(Math.log10(most / 4) - 1);
  const gap = Math.max(1, Math.ceil(most / 4 / (5 * unit)) * 5 * unit);
  const height = 240;
  return plot({ label, axis, ticks: [0, 1, 2, 3, 4].map((n) => n * Math.ceil(gap)), height }, (x, y) =>
    curves.map(({ name, classes, path, shaded }) => {
      const edge = (end) => path.map(([at, , interval]) => `${x(at)},${y(interval[end])}`);
      const dot = ([at, rate]) =>
        svg("circle", { cx: `${x(at)}%`, cy: y(rate), r: 2 }, svg("title", {}, `${name}: ${percent(rate)} at ${number(at)}`));
      // Polygons take no percentages, so they are drawn in a box that stretches.
      const lines = svg(
        "svg",
        { viewBox: `0 0 100 ${height}`, preserveAspectRatio: "none" },
        shaded && svg("polygon", { points: [...edge(0), ...edge(1).reverse()].join(" ") }),
        svg("polyline", { points: path.map(([at, rate]) => `${x(at)},${y(rate)}`).join(" ") }),
      );
      return svg("g", { class: `mark ${classes}` }, lines, path.map(dot));
    }),
  );
}

function curveKey({ name, classes }) {
  const sample = svg("svg", { width: 30, height: 10, class: "mark", "aria-hidden": "true" }, svg("polyline", { points: "0,5 30,5" }));
  return h("b", { class: `key small ${classes}` }, sample, name);
}

// A labelled bar for `part` of `whole`.
function shareBar(label, part, whole, tone) {
  const bar = h("div.meter", h(`div.${tone}`, { style: { width: across(part / (whole || 1)) } }));
  return h("div.share", h("span", label), h("span.figure", whole ? `${number(part)} of ${number(whole)} (${percent(part / whole)})` : "there are none"), bar);
}
