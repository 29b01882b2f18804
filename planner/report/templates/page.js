
// One selection, which every part of the page shows and can change.

function select(number, { view = 0, line, still = false } = {}) {
  const node = state.kernel.nodes[number];
  if (!node) return;
  state.node = state.kernel.selected = number;
  markNode(number);
  if (!still) bringIntoView(number);
  // Nothing uses a vector that has no layout.
  $("inspector").classList.toggle("stale", node.value === null);
  if (node.value !== null) showValue(node.value, view);
  markLine(line ?? node.line);
  markStep(stepOf(number, state.line));
  for (const row of shown(".rows tbody tr")) {
    row.classList.toggle("selected", row.querySelector("[data-node]")?.dataset.node === `${number}`);
  }
}

// A kernel opens with its whole graph in view, and with the node that was last selected in it.
function openKernel(number) {
  const kernel = kernels[number];
  if (!kernel || kernel === state.kernel) return;
  const focused = pane.contains(document.activeElement);
  Object.assign(state, { kernel, node: null, value: null });
  for (const part of all("[data-kernel]")) part.hidden = part.dataset.kernel !== `${number}`;
  all("#overview tbody tr").forEach((row, n) => row.classList.toggle("selected", n === number));
  $("kernel").value = number;
  $("inspector").hidden = !kernel.values.length;
  $("value").replaceChildren(...kernel.values.map((value, n) => new Option(`${value.name} (line ${value.line})`, n)));
  openGraph();
  if (kernel.values.length) showValue(0, 0);
  if (kernel.selected === null) markLine(kernel.faulty[0] ?? kernel.line);
  else select(kernel.selected, { still: true });
  if (focused) scene.nodes[state.node ?? 0]?.focus({ preventScroll: true });
}

const turn = (by) => openKernel((kernels.indexOf(state.kernel) + by + kernels.length) % kernels.length);

function activate(target) {
  const link = target.closest("[data-open], [data-node], .to-line");
  if (!link) return;
  const { open, node, line } = link.dataset;
  if (open) return openKernel(Number(open));
  const view = Number(target.closest("[data-view]")?.dataset.view ?? 0);
  if (node) select(Number(node), { view, line: line && Number(line) });
  else markLine(Number(line));
}

// On a small screen, or under a long summary, the graph may be out of sight.
function showPane() {
  const { top, bottom } = pane.getBoundingClientRect();
  if (top < 0 || bottom > innerHeight) $("flow").scrollIntoView({ block: "nearest" });
}

document.addEventListener("click", ({ target }) => {
  activate(target);
  if (target.matches("[data-open]")) $("overview").hidePopover();
  if (target.matches(".to-line")) $("listing").scrollIntoView({ block: "nearest" });
  else if (target.matches(".link[data-node]")) showPane();
});

// Tab stops at one row of a table, and the arrows go through the others.
for (const table of all("table.rows")) {
  const rows = all("tbody tr", table);
  const stopAt = (current) => rows.forEach((row) => all("button", row).forEach((button) => (button.tabIndex = row === current ? 0 : -1)));
  const move = (to) => (event) => {
    const row = rows[clamp(to(rows.indexOf(event.target.closest("tr"))), 0, rows.length - 1)];
    row.querySelector("button").focus();
    activate(row.querySelector("button"));
  };
  stopAt(rows[0]);
  table.addEventListener("focusin", (event) => stopAt(event.target.closest("tr")));
  onKeys(table, { ArrowUp: move((at) => at - 1), ArrowDown: move((at) => at + 1), Home: move(() => 0), End: move(() => Infinity) });
}
$("overview")?.addEventListener("toggle", (event) => {
  if (event.newState === "open") $("overview").querySelector(".selected button").focus();
});

const shortcuts = {
  "/": () => $("search").focus(),
  "[": () => turn(-1),
  "]": () => turn(1),
  "+": () => zoom(1.4),
  "=": () => zoom(1.4),
  "-": () => zoom(1 / 1.4),
  0: fitWhole,
};
document.addEventListener("keydown", (event) => {
  // Many keyboards type brackets with AltGr, which is Ctrl and Alt together, or with Option.
  const browsers = event.metaKey || (event.ctrlKey && !event.altKey);
  if (browsers || event.target.matches("input") || !Object.hasOwn(shortcuts, event.key)) return;
  event.preventDefault();
  shortcuts[event.key]();
});
$("previous").addEventListener("click", () => turn(-1));
$("next").addEventListener("click", () => turn(1));
$("kernel").addEventListener("change", () => openKernel(Number($("kernel").value)));
$("value").addEventListener("change", () => select(state.kernel.values[$("value").value].node));
$("view").addEventListener("change", () => showValue(Number($("value").value), Number($("view").value)));

const redraw = () => state.value && point(state.at);
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
$("theme").addEventListener("click", () => {
  const root = document.documentElement.dataset;
  root.theme = (root.theme ? root.theme === "dark" : prefersDark.matches) ? "light" : "dark";
  redraw();
});
prefersDark.addEventListener("change", redraw);
window.addEventListener("resize", redraw);

openKernel(Math.max(kernels.findIndex((kernel) => kernel.asked), 0));
if (state.kernel.asked) bringIntoView(state.node);
