// Writes numbers and names as text.

// Rounds as Python does, so that the page and the terminal agree: an exact half goes to the even digit.
function roundTo(n, digits) {
  const isHalf = Math.abs(n * 2 ** (digits + 1)) % 2 === 1;
  return isHalf ? (2 * Math.round((n * 10 ** digits) / 2)) / 10 ** digits : Number(n.toFixed(digits));
}

const hundredths = (rate) => Math.round(100 * roundTo(rate, 2));
const numberFormats = [0, 1, 2, 3, 4].map((digits) => new Intl.NumberFormat("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits }));
const number = (n, digits = 0) => (n == null ? "–" : numberFormats[digits].format(roundTo(n, digits)));
const significant = (n) => n.toLocaleString("en-US", { maximumSignificantDigits: 3 });
const count = (n, noun, plural = `${noun}s`) => `${number(n)} ${n === 1 ? noun : plural}`;
const percent = (rate) => (rate == null ? "–" : `${hundredths(rate)}%`);
const signed = (n, digits = 0) => (n == null ? "–" : `${n < 0 ? "−" : "+"}${number(Math.abs(n), digits)}`);
const points = (rate) => (rate == null ? "–" : `${rate < 0 ? "−" : "+"}${number(Math.abs(hundredths(rate)))}`);
const dollars = (cost) => (cost == null ? "unknown" : `$${number(cost, 4)}`);
const spaced = (name) => name.replaceAll("_", " ");
const titled = (name) => spaced(name).replace(/^./, (first) => first.toUpperCase());

function withInterval(value, interval, form = percent) {
  return [form(value), interval && h("span.soft.small", ` [${form(interval[0])},\u00a0${form(interval[1])}]`)];
}
