// View state and DOM helpers. The URL fragment stores all view state, so a link, a reload and Back
// restore the same view. Text from the results is always inserted as a text node, never as markup.
const reportData = JSON.parse(document.getElementById("data").textContent);
const viewListeners = [];
let viewParams = new URLSearchParams(location.hash.slice(1));

function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

function createButton(text, onClick) {
  const button = Object.assign(createElement("button", "", text), { type: "button" });
  button.addEventListener("click", onClick);
  return button;
}

function createLink(text, params, className = "") {
  const entries = Object.entries(params).filter(([, value]) => value);
  return Object.assign(createElement("a", className, text), { href: `#${new URLSearchParams(entries)}` });
}

function isInViewport(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

function formatCount(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

// Return the current URL fragment with `changes` applied. An empty value removes its parameter.
function buildFragment(changes) {
  const params = new URLSearchParams(viewParams);
  for (const [name, value] of Object.entries(changes)) value ? params.set(name, value) : params.delete(name);
  return `#${params}`;
}

function navigateToFragment(fragment, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"]((replace && history.state) || {}, "", fragment);
  renderView();
}

function renderView() {
  viewParams = new URLSearchParams(location.hash.slice(1));
  for (const listener of viewListeners) listener();
}

function scrollToAnchor() {
  const anchor = document.getElementById(viewParams.get("at"));
  anchor?.scrollIntoView();
  anchor?.focus({ preventScroll: true });
}

// Synchronize `input` with the parameter `name`. A typed query adds one history entry, not one per key.
function bindInputToParam(input, name, extraChanges = {}) {
  input.addEventListener("input", () => {
    const replace = viewParams.has(name) && input.value !== "";
    navigateToFragment(buildFragment({ ...extraChanges, [name]: input.value }), { replace });
  });
  viewListeners.push(() => {
    if (input.value !== (viewParams.get(name) ?? "")) input.value = viewParams.get(name) ?? "";
  });
}

function tokenizeQuery(query) {
  return normalizeText(query ?? "").split(/\s+/).filter(Boolean);
}

function normalizeText(text) {
  return text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").replace(/[’‘]/g, "'").toLowerCase();
}

for (const details of document.querySelectorAll("details[id]")) {
  const param = `open.${details.id}`;
  let isOpenByDefault = details.open;
  const shouldBeOpen = () => {
    // It stays open when the anchor moves elsewhere, since closing it would shift the page.
    isOpenByDefault ||= details.contains(document.getElementById(viewParams.get("at")));
    return viewParams.has(param) ? viewParams.get(param) === "yes" : isOpenByDefault;
  };
  viewListeners.push(() => (details.open = shouldBeOpen()));
  details.addEventListener("toggle", () => {
    if (details.open !== shouldBeOpen()) navigateToFragment(buildFragment({ [param]: details.open ? "yes" : "no" }), { replace: true });
  });
}

document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const fragment = link.getAttribute("href");
  const linkParams = Object.fromEntries(new URLSearchParams(fragment.slice(1)));
  navigateToFragment(link.hasAttribute("data-keeps-view") ? buildFragment(linkParams) : fragment);
  scrollToAnchor();
});

// If localStorage is unavailable, values are kept in this map until the page is unloaded.
const fallbackStorage = new Map();

function readStoredValue(key) {
  try {
    return fallbackStorage.has(key) ? fallbackStorage.get(key) : localStorage.getItem(`probegen ${key}`);
  } catch {
    return null;
  }
}

function writeStoredValue(key, value) {
  try {
    value === null ? localStorage.removeItem(`probegen ${key}`) : localStorage.setItem(`probegen ${key}`, value);
  } catch {
    fallbackStorage.set(key, value);
  }
}

document.documentElement.dataset.theme = readStoredValue("theme") ?? "";
document.getElementById("theme").addEventListener("click", () => {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  writeStoredValue("theme", dataset.theme);
});
