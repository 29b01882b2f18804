
// The chart of cost and live registers. It has a step for each vector op.

function describeStep(at) {
  const step = state.kernel.steps[at];
  const number = (n) => n.toLocaleString("en-US");
  const text = step ? `${step.name}, line ${step.line}: cost ${number(step.cost)}, ${number(step.live)} B live` : "";
  for (const part of shown(".along .step")) part.textContent = text;
  return text;
}

function markStep(at) {
  for (const cursor of shown(".cursor")) cursor.setAttribute("x", at < 0 ? -2 : at);
  for (const strips of shown(".strips")) {
    strips.setAttribute("aria-valuenow", Math.max(at, 0));
    strips.setAttribute("aria-valuetext", describeStep(at));
  }
}

// Several steps can share a node, and a loop's step stands for all that it carries.
function stepOf(number, line) {
  const { steps } = state.kernel;
  const exact = steps.findIndex((step) => step.node === number && step.line === line);
  return exact >= 0 ? exact : steps.findIndex((step) => step.line === line);
}

for (const strips of all(".strips")) {
  const now = () => Number(strips.getAttribute("aria-valuenow"));
  const go = (to) => {
    const at = clamp(to, 0, state.kernel.steps.length - 1);
    const { node, line } = state.kernel.steps[at];
    select(node, { line });
    markStep(at);
  };
  const under = (event) => {
    const box = strips.getBoundingClientRect();
    return Math.floor(((event.clientX - box.left) / box.width) * state.kernel.steps.length);
  };
  strips.addEventListener("click", (event) => go(under(event)));
  strips.addEventListener("pointermove", (event) => describeStep(under(event)));
  strips.addEventListener("pointerleave", () => describeStep(now()));
  onKeys(strips, { ArrowLeft: () => go(now() - 1), ArrowRight: () => go(now() + 1), Home: () => go(0), End: () => go(Infinity) });
}
