// Small SVG charts. Each has its figures in words beside it or as its label.

const band = run.settings.command === "rig" && run.settings.objective !== "steps" ? run.settings.band : null;
const STRIP = 240;
const across = (share) => 14 + (STRIP - 28) * share;

function stripAxis(labels) {
  const label = (text, place) =>
    svg("text", { x: across(place / (labels.length - 1)), y: 12, "text-anchor": "middle" }, text);
  return svg("svg", { width: STRIP + 6, height: 16, role: "img", "aria-label": "scale" }, labels.map(label));
}

// Marks are [kind, value, interval] on a scale from 0 to 1, one below the other.
function strip(marks, shaded, label) {
  const height = 10 + 10 * marks.length;
  const mark = ([kind, value, [low, high]], place) => {
    const y = 10 + 10 * place;
    const whisker = svg("line", { class: "whisker", x1: across(low), x2: across(high), y1: y, y2: y });
    return svg("g", { class: `mark ${kind}` }, whisker, svg("circle", { cx: across(value), cy: y, r: 3.5 }));
  };
  return svg(
    "svg",
    { width: STRIP + 6, height, role: "img", "aria-label": label },
    shaded && svg("rect", { class: "band", x: across(shaded[0]), width: across(shaded[1]) - across(shaded[0]), height }),
    [0, 0.5, 1].map((at) => svg("line", { class: "grid", x1: across(at), x2: across(at), y2: height })),
    marks.map(mark),
  );
}

// A rate over `ticks`. `draw` gets the two scales.
function plot({ label, axis, ticks, shaded, height = 230 }, draw) {
  const [width, most] = [520, ticks.at(-1) || 1];
  const x = (value) => 46 + (width - 74) * (value / most);
  const y = (rate) => 10 + (height - 52) * (1 - rate);
  const digits = most <= 1 ? 2 : 0;
  return svg(
    "svg",
    { class: "plot", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
    shaded &&
      svg("rect", { class: "band", x: x(0), width: x(most) - x(0), y: y(shaded[1]), height: y(shaded[0]) - y(shaded[1]) }),
    [0, 0.25, 0.5, 0.75, 1].map((rate) => [
      svg("line", { class: "grid", x1: x(0), x2: x(most), y1: y(rate), y2: y(rate) }),
      svg("text", { x: 36, y: y(rate) + 4, "text-anchor": "end" }, percent(rate)),
    ]),
    ticks.map((at) => svg("text", { x: x(at), y: height - 24, "text-anchor": "middle" }, number(at, digits))),
    svg("text", { x: x(most / 2), y: height - 5, "text-anchor": "middle" }, axis),
    draw(x, y),
  );
}

function dialCurve({ dial, measured }) {
  const words = ([at, wins, rollouts]) => `dial ${at}: ${number(wins, wins % 1 ? 1 : 0)} of ${rollouts}`;
  const chart = { label: measured.curve.map(words).join("; "), axis: "dial, from easiest to hardest" };
  const { rate, interval } = measured.after;
  return plot({ ...chart, ticks: [0, 0.25, 0.5, 0.75, 1], shaded: band }, (x, y) => [
    measured.curve.map((tried) => {
      const dot = { cx: x(tried[0]), cy: y(tried[1] / tried[2]), r: Math.min(2 + Math.sqrt(tried[2]) / 2, 9) };
      return svg("g", { class: "mark before" }, svg("circle", dot, svg("title", {}, words(tried))));
    }),
    svg(
      "g",
      { class: "mark after" },
      svg("line", { x1: x(dial), x2: x(dial), y1: y(interval[0]), y2: y(interval[1]) }),
      svg("circle", { cx: x(dial), cy: y(rate), r: 4 }),
    ),
  ]);
}

// Curves map a name to its [x, rate, interval] points.
function learningCurves(curves, axis, label) {
  const most = Math.max(1, ...Object.values(curves).flatMap((curve) => curve.map(([at]) => at)));
  const unit = 10 ** Math.floor(Math.log10(most / 4));
  const gap = Math.max(1, Math.ceil((0.98 * most) / 4 / unit) * unit);
  return plot({ label, axis, ticks: [0, 1, 2, 3, 4].map((n) => n * gap), height: 280 }, (x, y) =>
    Object.entries(curves).map(([arm, curve]) => {
      const edge = (end) => curve.map(([at, , interval]) => `${x(at)},${y(interval[end])}`);
      const dot = ([at, rate]) =>
        svg("circle", { cx: x(at), cy: y(rate), r: 2.5 }, svg("title", {}, `${arm}: ${percent(rate)} at ${number(at)}`));
      return svg(
        "g",
        { class: `mark arm-${arm}` },
        svg("polygon", { points: [...edge(0), ...edge(1).reverse()].join(" ") }),
        svg("polyline", { points: curve.map(([at, rate]) => `${x(at)},${y(rate)}`).join(" ") }),
        curve.map(dot),
      );
    }),
  );
}
