
// The user's text beside the planned text.

const lines = all("#source .line");

function markLine(number) {
  lines[state.line - 1]?.classList.remove("selected");
  state.line = clamp(number, 1, lines.length);
  lines[state.line - 1].classList.add("selected");
  reveal(lines[state.line - 1], $("source"), $("source").firstElementChild.offsetHeight);
}

// Kernels are in the order of the text, so a line can only be in the last that starts before it.
function goToLine(number) {
  const owner = kernels.findLastIndex((kernel) => kernel.line <= number);
  const node = kernels[owner]?.lines[number];
  if (node !== undefined) {
    openKernel(owner);
    select(node);
  }
  markLine(number);
}

for (const kernel of kernels) for (const line of kernel.faulty) lines[line - 1].classList.add("faulty");

$("source").addEventListener("click", (event) => {
  const line = event.target.closest(".line");
  if (line && getSelection().isCollapsed) goToLine(Number(line.dataset.line));
});
onKeys($("source"), {
  ArrowUp: () => goToLine(Math.max(state.line - 1, 1)),
  ArrowDown: () => goToLine(Math.min(state.line + 1, lines.length)),
});
for (const button of all("[data-side]")) {
  button.addEventListener("click", () => {
    $("source").className = `scroll ${button.dataset.side}`;
    for (const other of all("[data-side]")) other.setAttribute("aria-pressed", other === button);
    markLine(state.line);
  });
}
