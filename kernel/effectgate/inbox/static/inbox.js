// Live lists and shortcuts. Every page works without this file.
"use strict";

const POLL_MILLISECONDS = 1500;
const all = (selector) => [...document.querySelectorAll(selector)];

// A plain link leads on to this browser's login. Unlike a cookie, storage belongs to one port.
function findLogin() {
  const home = document.querySelector("[data-home]")?.dataset.home;
  if (home) return localStorage.setItem("home", home);
  const then = document.querySelector("[data-then]")?.dataset.then;
  const known = localStorage.getItem("home");
  if (!then || !known) return;
  if (location.pathname.startsWith(`${known}/`)) localStorage.removeItem("home"); // it has ended
  else location.replace(known + then);
}

function replace(part, fresh) {
  if (!fresh || part.isEqualNode(fresh)) return;
  const focused = part.contains(document.activeElement) && document.activeElement.href;
  part.replaceWith(fresh);
  [...fresh.querySelectorAll("a")].find((link) => link.href === focused)?.focus({ preventScroll: true });
}

function poll() {
  if (!document.querySelector("[data-polls]")) return;
  const address = new URL(location.href);
  address.searchParams.set("live", "");
  // Unlike fetch, this yields a document with no string passing through an HTML sink.
  const request = new XMLHttpRequest();
  request.open("GET", address);
  request.responseType = "document";
  request.timeout = 10 * POLL_MILLISECONDS;
  request.onloadend = () => {
    const page = request.status === 200 && request.response;
    document.getElementById("offline").hidden = Boolean(page);
    if (page) {
      document.title = page.title;
      for (const part of all("[data-live]")) replace(part, page.getElementById(part.id));
    }
    setTimeout(poll, POLL_MILLISECONDS);
  };
  request.send();
}
setTimeout(poll, POLL_MILLISECONDS);

// A shortcut follows a link or moves the focus. No single key decides anything.
document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input, textarea");
  if (isTyping && event.key === "Escape") event.target.blur();
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const step = { j: 1, k: -1 }[event.key];
  const items = all("[data-item]");
  const target = step
    ? items[Math.max(0, items.indexOf(document.activeElement) + step)]
    : all("[data-key]").find((each) => each.dataset.key === event.key);
  if (!target) return;
  event.preventDefault();
  target.focus();
  if (!step && target.matches("a, summary")) target.click();
});

// Once the draft moves on, the diff above it is no longer what the person means.
document.getElementById("draft")?.addEventListener("input", () => {
  for (const button of all("#confirm button")) button.disabled = true;
});

findLogin(); // last, since a browser may refuse storage
