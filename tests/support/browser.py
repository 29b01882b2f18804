"""The page of `show --html`, and a way to drive it in headless Chromium."""

import html
import json
import os
import re
import subprocess
from base64 import b64encode
from hashlib import sha256

from tests.support import needs
from xeplan.planner.api import commands
from xeplan.planner.report.page import page

FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
)
DRIVER = """
const nameOf = (node) => node.querySelector("title").textContent.split(/[:,]/)[0];
const node = (name) => shown(".node").find((one) => nameOf(one) === name);
const marked = (role) => shown(`.node.${role}`).map(nameOf);
const inside = (element, box) => {
  const [a, b] = [element.getBoundingClientRect(), box.getBoundingClientRect()];
  return a.width > 0 && a.left >= b.left - 1 && a.right <= b.right + 1
    && a.top >= b.top - 1 && a.bottom <= b.bottom + 1;
};
const inView = (node) => inside(node.querySelector("rect"), $("graphs"));
const type = (field, text) => {
  field.focus();
  field.value = text;
  field.dispatchEvent(new Event(field.matches("select") ? "change" : "input"));
};
const lineText = () => all("#source .selected .given").map((x) => x.textContent).join("").trim();
const click = (target) => target.dispatchEvent(new MouseEvent("click", { bubbles: true }));
const press = (target, key, shiftKey) =>
  target.dispatchEvent(new KeyboardEvent("keydown", { key, shiftKey, bubbles: true }));
const readout = () => all("#readout dd").map((part) => part.textContent);
const hover = (id, x, y) => {
  const [f, box] = [frame($(id)), $(id).getBoundingClientRect()];
  const [clientX, clientY] = [box.left + LEFT + x * f.width, box.top + TOP + y * f.height];
  $(id).dispatchEvent(new PointerEvent("pointermove", { clientX, clientY }));
  return readout();
};
let answer;
// An error in a listener does not reach the code that sent the event.
const errors = [];
addEventListener("error", (event) => errors.push(event.message));
// Chromium may size its window while the page loads, and no frame has told the page yet.
refit();
try { answer = (() => { BODY })(); } catch (error) { answer = { thrown: error.stack }; }
if (errors.length) answer = { thrown: errors };
document.documentElement.dataset.answer = JSON.stringify(answer);
"""


def page_for(source, value=None, **options):
    """The page without its alternatives, which take most of the time; and the attempts."""
    program, attempts, failures, _ = commands.plan_all(source, None, options)
    return page(program, attempts, failures, value), attempts


def driver(tmp_path):
    """Run a function body in a copy of the page, whose policy admits that one script more."""
    chromium = needs.program("chromium")

    def run(text, body, width=1400, dark=False):
        script = DRIVER.replace("BODY", body)
        digest = b64encode(sha256(script.encode()).digest()).decode()
        copy = text.replace("script-src ", f"script-src 'sha256-{digest}' ", 1)
        file = tmp_path / "page.html"
        file.write_text(copy.replace("</body>", f"<script>{script}</script></body>"), "utf-8")
        as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
        profile = f"--user-data-dir={tmp_path / 'profile'}"
        scheme = f"--blink-settings=preferredColorScheme={int(not dark)}"
        screen = [f"--window-size={width},1000", scheme]
        command = [chromium, *FLAGS, *as_root, *screen, profile, "--dump-dom", file.as_uri()]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120)
        found = re.search(r'<html[^>]* data-answer="([^"]*)"', done.stdout)
        assert found, done.stderr
        answer = json.loads(html.unescape(found[1]))
        assert "thrown" not in answer, answer
        return answer

    return run
