
// Finds values, ops, lines and kernels in the whole file.

const MOST_FOUND = 40;
const search = { found: [], at: 0, texts: null };

// Lower is better; -1 is no match.
function rank(query, name, op) {
  const bare = name.replace(/^%/, "").toLowerCase();
  const wanted = query.replace(/^%/, "").toLowerCase();
  const exact = name === query || name === `%${query}`;
  return [exact, bare.split("#")[0] === wanted, bare.startsWith(wanted), bare.includes(wanted), op.includes(query)].indexOf(true);
}

// The kernel on show goes first among equals.
function find(query) {
  const found = [];
  kernels.forEach((kernel, number) => {
    const here = kernel === state.kernel;
    const add = (score, name, detail, node) => {
      const go = () => {
        openKernel(number);
        if (node !== null) select(node);
        showPane();
      };
      if (score >= 0) found.push({ score: 2 * score + !here, name, detail, go, here });
    };
    kernel.nodes.forEach(({ name, op, line }, node) => {
      add(rank(query, name, op), name, `${op}, line ${line}${here ? "" : `, ${kernel.symbol}`}`, node);
    });
    add(kernel.symbol.toLowerCase().includes(query.toLowerCase()) ? 3 : -1, kernel.symbol, "kernel", null);
  });
  const addLine = (score, line, detail) => {
    const go = () => {
      goToLine(line);
      $("listing").scrollIntoView({ block: "nearest" });
    };
    found.push({ score, name: `line ${line}`, detail, go, inText: true });
  };
  const line = Number(/^(?:line)?[: ]*(\d+)$/.exec(query)?.[1]);
  if (lines[line - 1]) addLine(0.5, line, "");
  // Scalars, descriptors and the names that the plan adds are only in the text.
  if (!found.length) {
    search.texts ??= all("#source .words").map((part) => [part.textContent, Number(part.closest(".line").dataset.line)]);
    const holding = new Map(search.texts.filter(([text]) => text.includes(query)).map(([text, at]) => [at, text]));
    for (const [at, text] of holding) addLine(Number(at < state.kernel.line), at, text);
  }
  return found.sort((a, b) => a.score - b.score).slice(0, MOST_FOUND);
}

function openFound(open) {
  $("found").hidden = !open;
  $("search").setAttribute("aria-expanded", open);
}

// A match in this kernel is shown at once. One elsewhere waits for Enter.
function highlight(at) {
  if (!search.found.length) return;
  search.at = (at + search.found.length) % search.found.length;
  all("#found li").forEach((item, n) => item.setAttribute("aria-selected", n === search.at));
  $("search").setAttribute("aria-activedescendant", `found-${search.at}`);
  reveal($(`found-${search.at}`), $("found"));
  if (search.found[search.at].here) search.found[search.at].go();
}

function listFound() {
  const query = $("search").value.trim();
  search.found = query ? find(query) : [];
  const items = search.found.map(({ name, detail }, n) => {
    const item = Object.assign(make("li", "", "", { found: n }), { id: `found-${n}`, role: "option" });
    item.append(make("code", "", name), " ", make("small", "", detail));
    return item;
  });
  $("found").replaceChildren(...(items.length ? items : [make("li", "", "Nothing matches.")]));
  openFound(Boolean(query));
  highlight(0);
}

function accept(at) {
  if (!search.found[at]) return;
  // Out of the header first, or what is scrolled to would end up beneath it.
  $("search").blur();
  search.found[at].go();
  (search.found[at].inText ? $("source") : scene.nodes[state.node ?? 0])?.focus({ preventScroll: true });
}

$("search").addEventListener("input", listFound);
$("search").addEventListener("focus", () => $("search").select());
$("search").addEventListener("blur", () => openFound(false));
// Or the field would lose the focus, and the list close, before the click.
$("found").addEventListener("mousedown", (event) => event.preventDefault());
$("found").addEventListener("click", (event) => accept(event.target.closest("li")?.dataset.found));
onKeys($("search"), {
  ArrowDown: () => ($("found").hidden ? listFound() : highlight(search.at + 1)),
  ArrowUp: () => ($("found").hidden ? listFound() : highlight(search.at - 1)),
  Enter() {
    if ($("found").hidden) listFound();
    accept(search.at);
  },
  Escape: () => ($("found").hidden ? $("search").blur() : openFound(false)),
});
