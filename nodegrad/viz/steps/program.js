// Running the graph's straight-line program. Any other primitive has its name in Math.

const total = (xs) => xs.reduce((a, b) => a + b, 0);

// A series with no cancellation near 0, and a continued fraction in the tails.
function erf(x) {
  if (Math.abs(x) > 2) return Math.sign(x) * (1 - erfc(Math.abs(x)));
  let [term, sum] = [x, x];
  for (let k = 1; k < 50; k++) {
    term *= (2 * x * x) / (2 * k + 1);
    sum += term;
  }
  return (2 / Math.sqrt(Math.PI)) * Math.exp(-x * x) * sum;
}

function erfc(x) {
  if (!(x > 1)) return 1 - erf(x);
  let fraction = x;
  for (let k = 300; k > 0; k--) fraction = x + k / 2 / fraction;
  return Math.exp(-x * x) / Math.sqrt(Math.PI) / fraction;
}

const PRIMITIVES = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  truediv: (a, b) => a / b,
  fmod: (a, b) => a % b,
  neg: (a) => -a,
  spread: (a) => a,
  sum: (...xs) => total(xs),
  row: (...xs) => total(xs.slice(xs.length / 2).map((x, k) => x * xs[k])),
  "if lt": (a, b, yes, no) => (a < b ? yes : no),
  "if le": (a, b, yes, no) => (a <= b ? yes : no),
  "if gt": (a, b, yes, no) => (a > b ? yes : no),
  "if ge": (a, b, yes, no) => (a >= b ? yes : no),
  "if eq": (a, b, yes, no) => (a === b ? yes : no),
  "if ne": (a, b, yes, no) => (a !== b ? yes : no),
  erf,
  erfc,
};

// The number in each slot, for these values of the leaves. Those are the first instructions.
function run(program, leaves) {
  const results = [...leaves];
  for (const [k, constant] of program.constants) results[k] = Number(constant);
  program.instructions.forEach(([name, operands], k) => {
    if (operands.length) results[k] = (PRIMITIVES[name] ?? Math[name])(...operands.map((j) => results[j]));
  });
  return program.slots.map((k) => results[k]);
}
