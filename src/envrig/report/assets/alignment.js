// Lines up the steps of two episodes, and finds where they part.

// Two steps count as the same if their actions are, apart from prose, and both or neither were turned down.
function signatureOf(step) {
  if (!step.number) return step.effects.map(([action]) => action).join();
  return (step.signature ??= `${step.key} ${step.marks.includes("blocked") || step.marks.includes("refused")}`);
}

const isReply = (step) => step?.key < 0;

// How many steps they share from the start, counting the opening.
function sharedSteps(one, other) {
  const [left, right] = [stepsOf(one), stepsOf(other)];
  const differs = left.findIndex((step, place) => !right[place] || signatureOf(step) !== signatureOf(right[place]));
  return differs < 0 ? left.length : differs;
}

// Rows of {steps: [left, right], same}. Up to the first difference they go step by step, and after it by the longest
// common subsequence, in which a call counts for more than any number of replies.
function alignedRows(one, other) {
  const [left, right] = [stepsOf(one), stepsOf(other)];
  const matches = (i, j) => signatureOf(left[i]) === signatureOf(right[j]);
  const common = Array.from({ length: left.length + 1 }, () => new Uint32Array(right.length + 1));
  for (let i = left.length - 1; i > 0; i--) {
    for (let j = right.length - 1; j > 0; j--) {
      common[i][j] = matches(i, j) ? common[i + 1][j + 1] + (isReply(left[i]) ? 1 : left.length) : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  // Whether the next row takes a step from each side. A reply stands alone rather than beside a call.
  const nextRow = (i, j) => {
    const loses = (down, across) => common[i + down][j + across] < common[i][j];
    if (matches(i, j)) return [true, true];
    if (!loses(1, 1)) return [isReply(left[i]) || !isReply(right[j]), isReply(right[j]) || !isReply(left[i])];
    return loses(1, 0) ? [false, true] : [true, false];
  };
  const shared = sharedSteps(one, other);
  const length = Math.min(shared + !(isReply(left[shared]) || isReply(right[shared])), left.length, right.length);
  const rows = Array.from({ length }, (_, place) => ({ steps: [left[place], right[place]], same: place < shared }));
  for (let i = length, j = length; i < left.length || j < right.length; ) {
    const [takesLeft, takesRight] = i === left.length || j === right.length ? [i < left.length, j < right.length] : nextRow(i, j);
    const same = takesLeft && takesRight && matches(i, j);
    rows.push({ steps: [takesLeft ? left[i++] : undefined, takesRight ? right[j++] : undefined], same });
  }
  return rows;
}

// The first row whose steps differ, if possible in more than a reply, or else the first whose answers do.
function partingRow(rows) {
  const differing = rows.filter((row) => !row.same);
  const inAction = differing.find(({ steps }) => steps.some((step) => step && !isReply(step)));
  return inAction ?? differing[0] ?? rows.find(({ steps: [left, right] }) => left.text !== right.text);
}
