// Lines up the steps of two episodes, and finds where they part.

// Two steps count as the same if their actions are, apart from prose, and both or neither were turned down.
function signatureOf(step) {
  if (!step.number) return step.effects.map(([action]) => action).join();
  return (step.signature ??= `${step.key} ${step.marks.includes("blocked") || step.marks.includes("refused")}`);
}

// How many steps they share from the start, counting the opening.
function sharedSteps(one, other) {
  const [left, right] = [stepsOf(one), stepsOf(other)];
  const differs = left.findIndex((step, place) => !right[place] || signatureOf(step) !== signatureOf(right[place]));
  return differs < 0 ? left.length : differs;
}

// Rows of {steps: [left, right], same}. Up to the first difference they go step by step, and after it by the longest
// common subsequence.
function alignedRows(one, other) {
  const [left, right] = [stepsOf(one), stepsOf(other)];
  const matches = (i, j) => signatureOf(left[i]) === signatureOf(right[j]);
  const common = Array.from({ length: left.length + 1 }, () => new Uint32Array(right.length + 1));
  for (let i = left.length - 1; i > 0; i--) {
    for (let j = right.length - 1; j > 0; j--) {
      common[i][j] = matches(i, j) ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const shared = sharedSteps(one, other);
  const length = Math.min(shared + 1, left.length, right.length);
  const rows = Array.from({ length }, (_, place) => ({ steps: [left[place], right[place]], same: place < shared }));
  for (let i = length, j = length; i < left.length || j < right.length; ) {
    if (i === left.length || j === right.length) rows.push({ steps: [left[i] && left[i++], right[j] && right[j++]], same: false });
    else if (matches(i, j) || common[i + 1][j + 1] === common[i][j]) rows.push({ same: matches(i, j), steps: [left[i++], right[j++]] });
    else if (common[i + 1][j] === common[i][j]) rows.push({ steps: [left[i++], undefined], same: false });
    else rows.push({ steps: [undefined, right[j++]], same: false });
  }
  return rows;
}

// The first row whose steps differ, or else the first whose answers do. Undefined if there is none.
const partingRow = (rows) => rows.find((row) => !row.same) ?? rows.find(({ steps: [left, right] }) => left.text !== right.text);
