// What every page has: the bar at the top, a heading, a card for each answer, the sections and the theme.

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
}

// A section is [id, title, view]. A view has its `content`, and may have an `answer` for the top: [headline, detail].
function layOut({ title, subtitle, notices, sections, footnote, tools }) {
  const toggle = () => setTheme(document.documentElement.dataset.theme !== "dark");
  const card = ([id, question, { answer }]) =>
    answer && h("a.card", { href: `#${id}` }, h("span.small.soft", question), h("b", answer[0]), h("span.small", answer[1]));
  const links = sections.filter(([id]) => id !== "about").map(([id]) => h("a", { href: `#${id}` }, titled(id)));
  const theme = h("button.theme", { onclick: toggle, "aria-label": "Switch between light and dark" }, "◐");
  setTheme(prefersDark.matches);
  prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
  document.body.append(
    h("nav", h("div", h("b", "envrig"), h("div.links", links), tools, theme)),
    h("header", h("h1", title), h("p.soft", subtitle), notices, h("div.answers", sections.map(card)), footnote),
    h("main", sections.map(([id, question, view]) => h("section", { id, tabindex: -1 }, h("h2", question), view.content))),
  );
}
