
// The graph's pane: pan, zoom, and the selected node with its inputs and users.

const pane = $("graphs");
// The point of the drawing in the middle of the pane, and pixels for each of its units.
// `framing` is the box that was last fitted, until the user moves.
const camera = { x: 0, y: 0, scale: 1, framing: null };
// The drawing on show, and its parts that are marked.
const scene = { svg: null, nodes: [], edges: [], marked: [] };
// Below this scale the nodes' own text cannot be read, and tags name those that matter.
const LEGIBLE = 0.62;
const [LARGEST_FIT, LARGEST, MARGIN, MOST_TAGS] = [1.2, 3, 14, 24];

function scaleFor([, , width, height]) {
  const room = [pane.clientWidth, pane.clientHeight].map((side) => Math.max(side - 2 * MARGIN, 1));
  return Math.min(room[0] / width, room[1] / height, LARGEST_FIT);
}

const wholeBox = () => [0, 0, ...state.kernel.size];

function look(x, y, scale, framing = null) {
  if (!scene.svg) return;
  const [, , right, bottom] = wholeBox();
  const [width, height] = [pane.clientWidth / scale, pane.clientHeight / scale];
  // The view stops at the drawing's edges. A drawing that is smaller than the view is centred.
  const within = (middle, view, size) => {
    const half = Math.min(view / 2 - MARGIN / scale, size / 2);
    return clamp(middle, half, size - half);
  };
  Object.assign(camera, { x: within(x, width, right), y: within(y, height, bottom), scale, framing });
  scene.svg.setAttribute("viewBox", `${camera.x - width / 2} ${camera.y - height / 2} ${width} ${height}`);
  pane.classList.toggle("far", scale < LEGIBLE);
  pane.classList.toggle("farthest", scale < LEGIBLE / 2);
  drawTags();
}

const fitBox = (box) => look(box[0] + box[2] / 2, box[1] + box[3] / 2, scaleFor(box), box);
const fitWhole = () => scene.svg && fitBox(wholeBox());
const pan = (dx, dy) => look(camera.x + dx / camera.scale, camera.y + dy / camera.scale, camera.scale);

// The point that is (dx, dy) pixels from the pane's middle stays where it is.
function zoom(factor, dx = 0, dy = 0) {
  if (!scene.svg) return;
  const scale = Math.min(camera.scale * factor, LARGEST);
  if (scale <= scaleFor(wholeBox())) return fitWhole();
  const shift = 1 / camera.scale - 1 / scale;
  look(camera.x + dx * shift, camera.y + dy * shift, scale);
}

// A box of the drawing, in the pane's pixels.
function onScreen([x, y, width, height]) {
  const { scale } = camera;
  return [(x - camera.x) * scale + pane.clientWidth / 2, (y - camera.y) * scale + pane.clientHeight / 2, width * scale, height * scale];
}

// The node itself first, then its inputs and users, each with its role.
function neighbours(number) {
  const { inputs, users } = state.kernel.nodes[number];
  return [[number, "selected"], ...inputs.map((n) => [n, "input"]), ...users.map((n) => [n, "user"])];
}

// The view stays still if it shows them all already, and can be read.
function bringIntoView(number) {
  const boxes = neighbours(number).map(([n]) => state.kernel.nodes[n].box);
  const span = (d) => boxes.reduce(([low, high], box) => [Math.min(low, box[d]), Math.max(high, box[d] + box[d + 2])], [Infinity, 0]);
  const [[left, right], [top, bottom]] = [span(0), span(1)];
  const box = [left, top, right - left, bottom - top];
  const [x, y, width, height] = onScreen(box);
  const inside = x >= 0 && y >= 0 && x + width <= pane.clientWidth && y + height <= pane.clientHeight;
  if (!inside || camera.scale < Math.min(scaleFor(box), 0.8)) fitBox(box);
}

function drawTags() {
  $("tags").replaceChildren();
  if (state.node === null || camera.scale >= LEGIBLE) return;
  const placed = [];
  for (const [number, role] of neighbours(state.node).slice(0, MOST_TAGS)) {
    const node = state.kernel.nodes[number];
    const [x, y, width, height] = onScreen(node.box);
    if (x + width < 0 || y + height < 0 || x > pane.clientWidth || y > pane.clientHeight) continue;
    const tag = $("tags").appendChild(make("span", role, node.name, { node: number }));
    const [w, h] = [tag.offsetWidth + 2, tag.offsetHeight + 2];
    // On its node if there is room, and else just above or below it.
    const spots = [0, -1, 1, -2, 2].flatMap((row) =>
      [0, 0.4, -0.4].map((column) => [
        clamp(x + (width - w) / 2 + column * w, 0, pane.clientWidth - w),
        clamp(y + (height / 2 - h) / 2 + row * h, 0, pane.clientHeight - h),
      ]),
    );
    const free = spots.find(([a, b]) => placed.every(([c, d, wide]) => a >= c + wide || c >= a + w || Math.abs(b - d) >= h));
    if (!free) {
      tag.remove();
      continue;
    }
    placed.push([...free, w]);
    Object.assign(tag.style, { left: `${free[0]}px`, top: `${free[1]}px` });
  }
}

function markNode(number) {
  const focused = pane.contains(document.activeElement);
  for (const [part, role] of scene.marked) part.classList.remove(role);
  scene.marked = neighbours(number).map(([n, role]) => [scene.nodes[n], role]);
  for (const edge of scene.edges) {
    if (edge.dataset.to === `${number}`) scene.marked.push([edge, "input"]);
    if (edge.dataset.from === `${number}`) scene.marked.push([edge, "user"]);
  }
  for (const [part, role] of scene.marked) {
    part.classList.add(role);
    // Edges from one value share their way, and the last is on top.
    if (part.matches("path")) part.parentNode.append(part);
  }
  // The graph is one stop for Tab, however many nodes it has.
  for (const node of all('[tabindex="0"]', scene.svg)) node.tabIndex = -1;
  scene.nodes[number].tabIndex = 0;
  if (focused) scene.nodes[number].focus({ preventScroll: true });
  listNeighbours(number);
  drawTags();
}

function listNeighbours(number) {
  const { nodes } = state.kernel;
  const focused = $("near").contains(document.activeElement);
  const links = (label, numbers) =>
    numbers.length ? [make("small", "", label), ...numbers.map((n) => make("button", "link", nodes[n].name, { node: n }))] : [];
  const { name, inputs, users } = nodes[number];
  const self = Object.assign(make("b", "", name), { tabIndex: -1 });
  $("near").replaceChildren(self, ...links("from", inputs), ...links("to", users));
  if (focused) self.focus({ preventScroll: true });
}

function openGraph() {
  for (const [part, role] of scene.marked) part.classList.remove(role);
  const svg = pane.querySelector("[data-kernel]:not([hidden]) svg");
  Object.assign(scene, { svg, nodes: svg ? all(".node", svg) : [], edges: svg ? all("path", svg) : [], marked: [] });
  if (svg) scene.nodes[0].tabIndex = 0;
  $("near").replaceChildren();
  $("tags").replaceChildren();
  fitWhole();
}

for (const { nodes } of kernels) {
  for (const node of nodes) node.users = [];
  nodes.forEach((node, number) => node.inputs.forEach((input) => nodes[input].users.push(number)));
}

function fromMiddle(x, y) {
  const box = pane.getBoundingClientRect();
  return [x - box.left - box.width / 2, y - box.top - box.height / 2];
}

pane.addEventListener("wheel", (event) => {
  // Once all of the graph shows, the wheel scrolls the page again.
  if (!scene.svg || (event.deltaY > 0 && !event.ctrlKey && camera.scale <= scaleFor(wholeBox()))) return;
  event.preventDefault();
  const pixels = event.deltaMode ? event.deltaY * 30 : event.deltaY;
  zoom(Math.exp(-clamp(pixels * (event.ctrlKey ? 8 : 2), -300, 300) / 1000), ...fromMiddle(event.clientX, event.clientY));
}, { passive: false });

// One pointer drags, and two pinch. A drag is no click.
const pointers = new Map();
let dragged = 0;
pane.addEventListener("pointerdown", (event) => {
  if (event.button) return;
  pointers.set(event.pointerId, [event.clientX, event.clientY]);
  dragged = 0;
});
window.addEventListener("pointermove", (event) => {
  const last = pointers.get(event.pointerId);
  if (!last) return;
  const now = [event.clientX, event.clientY];
  const other = [...pointers.values()].find((one) => one !== last);
  pointers.set(event.pointerId, now);
  dragged += Math.hypot(now[0] - last[0], now[1] - last[1]);
  const apart = ([x, y]) => Math.max(Math.hypot(x - other[0], y - other[1]), 1);
  if (other) zoom(apart(now) / apart(last), ...fromMiddle(...other));
  else pan(last[0] - now[0], last[1] - now[1]);
});
for (const type of ["pointerup", "pointercancel"]) window.addEventListener(type, (event) => pointers.delete(event.pointerId));
pane.addEventListener("click", (event) => dragged > 5 && event.stopPropagation());

// An arrow goes to the node that `target` picks, and with Shift it pans.
const arrow = (dx, dy, target) => (event) => {
  if (event.shiftKey) return pan(80 * dx, 80 * dy);
  const from = Number(event.target.dataset.node);
  const to = target(state.kernel.nodes[from], from);
  if (state.kernel.nodes[to]) select(to);
};
onKeys(pane, {
  ArrowUp: arrow(0, -1, (node, at) => Math.max(...node.inputs.filter((n) => n < at))),
  ArrowDown: arrow(0, 1, (node, at) => node.users.find((n) => n > at)),
  ArrowLeft: arrow(-1, 0, (_, at) => at - 1),
  ArrowRight: arrow(1, 0, (_, at) => at + 1),
  Enter: (event) => activate(event.target),
  " ": (event) => activate(event.target),
});
$("zoom-in").addEventListener("click", () => zoom(1.4));
$("zoom-out").addEventListener("click", () => zoom(1 / 1.4));
$("fit").addEventListener("click", fitWhole);
const refit = () => (camera.framing ? fitBox(camera.framing) : pan(0, 0));
new ResizeObserver(refit).observe(pane);
