// The page: four answers, the sections behind them, and the search, links and keys that span them.

const routes = {};
const searchBox = h("input", { type: "search", placeholder: "Search  ( / )", "aria-label": "Search the report" });
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function search(text) {
  if (searchBox.value !== text) searchBox.value = text;
  searched = text.toLowerCase().split(/\s+/).filter(Boolean);
  for (const refresh of onSearch) refresh();
}

function reveal(node) {
  node.scrollIntoView();
  node.focus({ preventScroll: true });
}

function follow() {
  const place = new URLSearchParams(location.hash.slice(1));
  const name = Object.keys(routes).find((key) => place.has(key));
  if (name) routes[name](place);
}

function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
}

function questions() {
  if (run.duel) return duelQuestions();
  const measures = !["rig", "evolve"].includes(run.settings.command);
  return [
    ...(run.templates?.length ? [["templates", "Where does it break?", templateView()]] : []),
    ["weaknesses", "What is my agent bad at?", weaknessView()],
    ["harnesses", "What did envrig do about it?", harnessView()],
    ["results", measures ? "How well did it do?" : "Did it help?", run.evolve ? learningView() : taskView()],
    ["cost", "What did it cost?", costView()],
  ];
}

function heading(asked) {
  const { command, agent, env, designer } = run.settings;
  const who = [agent, env && `on ${[env].flat().join(", ")}`, designer && `· designer ${designer}`, `· ${run.name}`];
  const [done, planned, noun] = run.progress ?? [];
  const unfinished = done < planned && `This run is not finished: ${number(done)} of ${number(planned)} ${noun} are done.`;
  const answer = ([id, question, { answer }]) =>
    h("a.card", { href: `#${id}` }, h("span.small.soft", question), h("b", answer[0]), h("span.small", answer[1]));
  return h(
    "header",
    h("h1", `envrig ${command ?? "run"}`),
    h("p.soft", who.filter(Boolean).join(" ").replace(/^· /, "")),
    unfinished && h("p.card.notice", unfinished),
    run.error_ranges.length > 0 && h("div.card.notice", run.error_ranges[0], h("ul", run.error_ranges.slice(1).map((line) => h("li", line)))),
    h("div.answers", asked.map(answer)),
    run.left_out.length > 0 && h("p.small.soft", "This page holds part of the run. ", h("a", { href: "#about" }, "What is left out")),
  );
}

function layOut() {
  const asked = questions();
  const sections = [
    ...asked.map(([id, question, view]) => [id, question, view.content]),
    ["episodes", "Episodes", episodeView()],
    ["about", "What is left out", aboutTheRun()],
  ];
  const toggle = () => setTheme(document.documentElement.dataset.theme !== "dark");
  const links = sections.slice(0, -1).map(([id]) => h("a", { href: `#${id}` }, titled(id)));
  document.body.append(
    h("nav", h("div", h("b", "envrig"), links, searchBox, h("button", { onclick: toggle, "aria-label": "Switch between light and dark" }, "◐"))),
    heading(asked),
    h("main", sections.map(([id, title, content]) => h("section", { id, tabindex: -1 }, h("h2", title), content))),
  );
}

setTheme(prefersDark.matches);
prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
layOut();
searchBox.addEventListener("input", () => search(searchBox.value));
addEventListener("hashchange", follow);
// A link to where the address already points causes no `hashchange`.
addEventListener("click", (event) => event.target.closest("a")?.hash === location.hash && follow());
addEventListener("keydown", (event) => {
  if (event.key === "Escape") search("");
  if (event.key !== "/" || event.target === searchBox) return;
  event.preventDefault();
  searchBox.focus();
});
follow();
