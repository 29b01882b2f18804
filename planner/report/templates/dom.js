
const $ = (id) => document.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const clamp = (x, low, high) => Math.min(Math.max(x, low), high);
const kernels = JSON.parse($("data").textContent);
// The kernel, node, line, value and layout on show, and the element under the cursor.
const state = { kernel: null, node: null, line: null, value: null, view: null, at: [] };

// Within the parts that belong to the kernel on show.
const shown = (selector) => all(`[data-kernel]:not([hidden]) ${selector}`);

function make(tag, className, text, dataset = {}) {
  const element = Object.assign(document.createElement(tag), { className, textContent: text });
  Object.assign(element.dataset, dataset);
  return element;
}

// Scrolls the box, and never the page. Its top `covered` pixels are under a heading.
function reveal(element, box, covered = 0) {
  const [inner, outer] = [element.getBoundingClientRect(), box.getBoundingClientRect()];
  if (inner.top < outer.top + covered || inner.bottom > outer.bottom) {
    box.scrollTop += inner.top - outer.top - Math.max((outer.height - inner.height) / 2, covered);
  }
}

// Calls the action for a key, if there is one. Shortcuts of the browser stay its own.
function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key](event);
  });
}
