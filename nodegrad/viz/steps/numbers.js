// Numbers as words and as colours. This follows style.py and captions.py, for numbers that change.

function written(x, signed = false, figures = 3) {
  if (x === 0) return "0";
  if (Number.isNaN(x)) return "nan";
  const size = Math.abs(x);
  const [digits, power] = size.toExponential(figures - 1).split("e").map(Number);
  let text = String(Number(size.toPrecision(figures)));
  if (size === Infinity) text = "∞";
  else if (size >= 999.5 && size < 1e4 && figures === 3) text = size.toFixed(0);
  else if (power < -4 || power >= figures) text = `${digits}e${power}`;
  return (x < 0 ? "−" : signed ? "+" : "") + text.replace("-", "−");
}

function addsUp([parts, terms, kind], numbers, digits) {
  if (!terms.length) return true;
  const shown = (k) => Number(written(numbers[k], false, digits).replaceAll("−", "-"));
  const xs = terms.map((term) => term.reduce((product, k) => product * shown(k), 1));
  const found = { "−": xs[0] - xs[1], "÷": xs[0] / xs[1], sum: xs.reduce((a, b) => a + b) }[kind];
  return written(found) === written(numbers[parts.at(-1)[0]]);
}

function render(text, numbers) {
  let digits = 3;
  while (digits < 17 && !addsUp(text, numbers, digits)) digits++;
  const word = (part) => {
    if (typeof part === "string") return part;
    const [x, form] = [numbers[part[0]], part[1]];
    const shown = written(x, form === "signed", form === "factor" && digits < 17 ? digits : 3);
    return form === "factor" && x < 0 ? `(${shown})` : shown;
  };
  return text[0].map(word).join("");
}

// An answer is right within 1%, or if it is the true number rounded to two figures or more.
function mark(answer, truth) {
  const text = answer.replace(/\s/g, "").replaceAll("−", "-").replace("∞", "Infinity");
  const inThousands = text.replace(/(?<=^[-+]?[1-9][\d,]*),(?=\d{3}\b)/g, "");
  const readings = [text.replaceAll(",", "."), inThousands].map(quotient).filter((x) => !Number.isNaN(x));
  const rounded = [1 - 1e-9, 1 + 1e-9].map((tie) => Number((truth * tie).toPrecision(2)));
  const isRight = (x) => rounded.includes(x) || Math.abs(x / truth - 1) <= 0.01 || Math.abs(x - truth) < 1e-12;
  return readings.length ? readings.some(isRight) : null;
}

function quotient(text) {
  const [above, below = 1, extra] = text.split("/").map((part) => (part ? Number(part) : NaN));
  return extra === undefined ? above / below : NaN;
}

const signColour = (x) => (x > 0 ? [213, 94, 0] : x < 0 ? [0, 114, 178] : [107, 114, 128]);
const tint = (x, strength) => `rgb(${signColour(x).map((c) => 255 - strength * (255 - c))})`;
const share = (x, largest) => Math.min(1, Math.sqrt(Math.abs(x) / largest)) || 0;
const largest = (xs) => xs.reduce((a, x) => (Number.isFinite(x) ? Math.max(a, Math.abs(x)) : a), 0);
