
// The two grids: which subgroup and which lane holds each element of a value.

// Room for the coordinates, in pixels.
const LEFT = 34;
const TOP = 16;

// The part of the last two dimensions that a canvas shows, and where it is drawn.
function frame(canvas) {
  const { value, view, at } = state;
  const lanes = canvas.id === "lanes";
  const sizes = lanes ? view.axes.map((axis) => axis.inst) : value.shape;
  const origin = at.map((x, d) => x - (x % sizes[d]));
  const [rows, columns] = [1, ...sizes].slice(-2);
  const [top, left] = [0, ...origin].slice(-2);
  const [room, tall] = [canvas.clientWidth - LEFT - 1, canvas.clientHeight - TOP - 1];
  const width = Math.min(room, columns * 64);
  const height = Math.min(tall, rows * 40);
  const element = (row, column) => [...at.slice(0, -2), top + row, left + column].slice(-at.length);
  return { lanes, rows, columns, top, left, width, height, element, w: width / columns, h: height / rows };
}

function draw(canvas) {
  const scale = window.devicePixelRatio;
  canvas.width = canvas.clientWidth * scale;
  canvas.height = canvas.clientHeight * scale;
  const pen = canvas.getContext("2d");
  const f = frame(canvas);
  if (f.width < 1) return;
  pen.scale(scale, scale);
  pen.translate(LEFT, TOP);
  pen.font = "11px system-ui, sans-serif";
  pen.textBaseline = "middle";
  const axes = [{ inst: 1, sg_count: 1, lane_count: 1 }, ...state.view.axes].slice(-2);
  const grid = f.lanes ? "lane" : "sg";
  // Runs with one owner are one box, and no box is smaller than three pixels.
  const [down, across] = [[f.rows, f.h], [f.columns, f.w]].map(([size, pixels], d) => {
    if (f.lanes && pixels >= 12) return 1;
    const run = axes[d][`${grid}_count`] === 1 ? size : axes[d][`${grid}_data`];
    // An odd step does not land on the same owner every time.
    return run * (Math.ceil(3 / (run * pixels)) | 1);
  });
  const { labels, borders } = drawBoxes(pen, f, down, across);
  if (!f.lanes) drawTiles(pen, f, axes);
  pen.stroke(borders);
  pen.fillStyle = "#16202c";
  pen.textAlign = "center";
  for (const label of labels) pen.fillText(...label);
  drawCoordinates(pen, f, ...(f.lanes ? [1, 1] : axes.map((axis) => axis.inst)));
  const [row, column] = [0, ...state.at].slice(-2);
  const [high, wide] = f.lanes ? [1, 1] : axes.map((axis) => axis.inst);
  const [y, x] = [row - (row % high) - f.top, column - (column % wide) - f.left];
  pen.lineWidth = 2.5;
  pen.strokeStyle = "#16202c";
  pen.strokeRect(x * f.w, y * f.h, wide * f.w, high * f.h);
}

// Returns what goes on top: the borders, and the labels that fit.
function drawBoxes(pen, f, down, across) {
  const [labels, borders] = [[], new Path2D()];
  const known = f.lanes ? state.view.lanes : state.view.workgroup;
  pen.strokeStyle = f.lanes ? "#fff" : "#4b5869";
  for (let row = 0; row < f.rows; row += down) {
    for (let column = 0; column < f.columns; column += across) {
      const found = locate(state.value, state.view, f.element(row, column));
      const ids = f.lanes ? found.lanes : found.subgroups;
      const [x, y] = [column * f.w, row * f.h];
      const [w, h] = [Math.min(across * f.w, f.width - x), Math.min(down * f.h, f.height - y)];
      pen.fillStyle = known ? `hsl(${209 + ids[0] * 137.5} 70% 80%)` : "#d5dbe3";
      pen.fillRect(x, y, w, h);
      if (Math.min(w, h) >= 6) borders.rect(x, y, w, h);
      // The canvas squeezes a label that is a little too wide.
      const fits = (text) => known && h >= 11 && pen.measureText(text).width <= 1.4 * (w - 3);
      const label = [idSet(ids), `${ids[0]}+`].find(fits);
      if (label) labels.push([label, x + w / 2, y + h / 2 + 0.5, w - 3]);
    }
  }
  return { labels, borders };
}

function drawTiles(pen, f, [rows, columns]) {
  pen.fillStyle = "#ffffffa0";
  const [h, w] = [rows.inst * f.h, columns.inst * f.w];
  for (let y = h; h >= 5 && y < f.height - 1; y += h) pen.fillRect(0, y - 0.5, f.width, 1);
  for (let x = w; w >= 5 && x < f.width - 1; x += w) pen.fillRect(x - 0.5, 0, 1, f.height);
}

function drawCoordinates(pen, f, down, across) {
  const spaced = (step, pixels, least) => step * 2 ** Math.max(Math.ceil(Math.log2(least / (step * pixels))), 0);
  pen.fillStyle = getComputedStyle($("origin")).color;
  pen.textAlign = "left";
  for (let column = 0; column < f.columns; column += spaced(across, f.w, 32)) {
    pen.fillText(f.left + column, column * f.w + 1, -8);
  }
  pen.textAlign = "right";
  for (let row = 0; state.at.length > 1 && row < f.rows; row += spaced(down, f.h, 14)) {
    pen.fillText(f.top + row, -5, row * f.h + 7);
  }
}

function point(at) {
  const { value, view } = state;
  state.at = at.map((x, d) => Math.min(Math.max(Math.floor(x) || 0, 0), value.shape[d] - 1));
  const found = locate(value, view, state.at);
  $("element").textContent = `[${state.at.join(", ")}]`;
  $("owners").textContent = view.workgroup ? idSet(found.subgroups) : "each its own";
  $("tile").textContent = `${found.tile} of ${found.tiles}`;
  $("lane").textContent = view.lanes ? idSet(found.lanes) : "not set";
  $("register").textContent = view.lanes ? `${found.register} of ${found.registers}` : "not set";
  all("canvas").forEach(draw);
}

function leadingInput(extent, d) {
  const label = document.createElement("label");
  const input = Object.assign(document.createElement("input"), { type: "number", min: 0, max: extent - 1, value: state.at[d] });
  input.addEventListener("input", () => point(state.at.with(d, input.valueAsNumber)));
  label.append(`dimension ${d} `, input);
  return label;
}

function showValue(number, viewNumber) {
  const value = state.kernel.values[number];
  if (value !== state.value) state.at = value.shape.map(() => 0);
  Object.assign(state, { value, view: value.views[viewNumber] });
  $("value").value = number;
  $("view").replaceChildren(...value.views.map((view, n) => new Option(view.label, n)));
  $("view").value = viewNumber;
  $("view").hidden = value.views.length === 1;
  $("origin").textContent = `${value.type}, from ${value.op}`;
  $("layout").textContent = state.view.layout;
  $("leading").replaceChildren(...value.shape.slice(0, -2).map(leadingInput));
  $("subgroups-title").textContent = state.view.workgroup ? "Subgroups, and their tiles" : "Tiles of a subgroup";
  $("lanes-title").textContent = `Lanes of the marked ${state.view.axes.map((axis) => axis.inst).join("x")} tile`;
  point(state.at);
}

for (const canvas of all("canvas")) {
  canvas.addEventListener("pointermove", (event) => {
    const [f, box] = [frame(canvas), canvas.getBoundingClientRect()];
    const row = div(event.clientY - box.top - TOP, f.h);
    const column = div(event.clientX - box.left - LEFT, f.w);
    if (row >= 0 && row < f.rows && column >= 0 && column < f.columns) point(f.element(row, column));
  });
  canvas.addEventListener("keydown", (event) => {
    const [back, sign] = { ArrowLeft: [1, -1], ArrowRight: [1, 1], ArrowUp: [2, -1], ArrowDown: [2, 1] }[event.key] ?? [];
    const d = state.at.length - back;
    if (!(d >= 0)) return;
    event.preventDefault();
    point(state.at.with(d, state.at[d] + sign * (event.shiftKey ? state.view.axes[d].inst : 1)));
  });
}
