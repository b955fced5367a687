// What is being searched for. Letter case is ignored, and so is what separates words: spaces, lines or underscores.

const SEPARATOR = "[\\s_`]+";
const SHORTEST_QUERY = 2;
let query = null;

// The text as one phrase, and then as separate words unless it is in quotes. Each is tried only if the last finds nothing.
function queriesOf(text) {
  const quoted = /^["“]([^"“”]+)["”]$/.exec(text.trim());
  const words = (quoted?.[1] ?? text).split(new RegExp(SEPARATOR)).filter(Boolean);
  if (words.join("").length < SHORTEST_QUERY) return [];
  const patterns = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const make = (sources) => ({
    // `known` caches, by a text's index in `run.texts`, whether the term is in it.
    terms: sources.map((source) => ({ pattern: new RegExp(source, "i"), known: [] })),
    anyTerm: new RegExp(sources.join("|"), "gi"),
  });
  return [make([patterns.join(SEPARATOR)]), ...(words.length > 1 && !quoted ? [make(patterns)] : [])];
}

const holdsTerm = (texts, term) => texts.some((text) => term.pattern.test(text));
const storedTextHolds = (index, term) => (term.known[index] ??= term.pattern.test(run.texts[index]));
const holdsAnyTerm = (text) => text.search(query.anyTerm) >= 0;
