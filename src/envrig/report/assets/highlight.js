// Shows where the query matches. The page's own text is highlighted through ranges, which leave its nodes as they are.

const EXCERPT = { before: 30, after: 110 };

function excerptOf(text) {
  const at = Math.max(0, text.search(query.anyTerm));
  const [from, to] = [Math.max(0, at - EXCERPT.before), at + EXCERPT.after];
  const piece = text.slice(from, to);
  const parts = [from > 0 && "…"];
  let end = 0;
  for (const match of piece.matchAll(query.anyTerm)) {
    parts.push(piece.slice(end, match.index), h("mark", match[0]));
    end = match.index + match[0].length;
  }
  return [...parts, piece.slice(end), to < text.length && "…"];
}

// Text nodes that read as one: those of an element, with those of its <code> children.
function textRuns(root) {
  const runs = new Map();
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode()); ) {
    const owner = node.parentNode.tagName === "CODE" ? node.parentNode.parentNode : node.parentNode;
    if (!runs.has(owner)) runs.set(owner, []);
    runs.get(owner).push(node);
  }
  return [...runs.values()];
}

function rangesIn(root) {
  return textRuns(root).flatMap((nodes) => {
    const locate = (offset, isEnd) => {
      for (const node of nodes) {
        if (offset < node.length + isEnd) return [node, offset];
        offset -= node.length;
      }
    };
    return Array.from(nodes.map((node) => node.data).join("").matchAll(query.anyTerm), (match) => {
      const [[startContainer, startOffset], [endContainer, endOffset]] = [locate(match.index, false), locate(match.index + match[0].length, true)];
      return new StaticRange({ startContainer, startOffset, endContainer, endOffset });
    });
  });
}

function highlightMatches() {
  if (!CSS.highlights) return;
  const highlight = new Highlight();
  for (const range of query ? rangesIn(document.querySelector("main")) : []) highlight.add(range);
  CSS.highlights.set("found", highlight);
}

// Scrolls to the first match in `node`. One that is in sight is preferred to one that has to be unfolded.
function showMatchIn(node) {
  const isFolded = ({ startContainer }) => startContainer.parentNode.closest("details:not([open]) > div");
  let match = rangesIn(node).find((range) => !isFolded(range));
  if (!match) {
    for (const fold of node.getElementsByTagName("details")) fold.fill();
    [match] = rangesIn(node);
  }
  if (!match) return;
  const holder = match.startContainer.parentNode;
  for (let fold = holder.closest("details"); fold; fold = fold.parentNode.closest("details")) fold.setOpen(true);
  const range = new Range();
  range.setStart(match.startContainer, match.startOffset);
  range.setEnd(match.endContainer, match.endOffset);
  if (holder.scrollHeight > holder.clientHeight) {
    holder.scrollTop += range.getBoundingClientRect().top - holder.getBoundingClientRect().top - holder.clientHeight / 3;
  }
  holder.scrollIntoView({ block: "nearest" });
}
