// Puts a run's page together from its sections.

function sectionsOfRun() {
  if (run.duel) return duelSections();
  if (isLogs) return [["weaknesses", "What is my agent bad at?", weaknessView()], ["results", taskQuestion(), taskView()]];
  return [
    ...(run.templates?.length ? [["templates", "Where does it break?", templateView()]] : []),
    ["weaknesses", "What is my agent bad at?", weaknessView()],
    ["harnesses", "What did envrig do about it?", harnessView()],
    run.evolve ? ["results", "Did it help?", learningView()] : ["results", taskQuestion(), taskView()],
    ["cost", "What did it cost?", costView()],
  ];
}

function noticesOfRun() {
  const [done, planned, noun] = run.progress ?? [];
  const [heading, ...ranges] = run.error_ranges;
  return [
    done < planned && h("p.card.notice", `This run is not finished: ${number(done)} of ${number(planned)} ${noun} are done.`),
    run.warnings?.map((warning) => h("p.card.notice", withCode(warning))),
    heading && h("div.card.notice", heading, h("ul", ranges.map((line) => h("li", line)))),
  ];
}

function showRun() {
  const { command, agent, env, designer } = run.settings;
  const who = [agent, env && `on ${[env].flat().join(", ")}`].filter(Boolean).join(" ");
  layOut({
    title: `envrig ${command ?? "run"}`,
    subtitle: separated([who, designer && `designer ${designer}`, run.name]),
    notices: noticesOfRun(),
    sections: [...sectionsOfRun(), ["episodes", "Episodes", episodeView()], ["about", "What is left out", aboutView()]],
    footnote: run.left_out.length > 0 && h("p.small.soft", `This page holds part of the ${isLogs ? "logs" : "run"}. `, linkTo("about", "What is left out")),
    tools: searchBox(),
  });
  document.querySelector("nav").append(linkNotice);
  trackPlace();
}

showRun();
