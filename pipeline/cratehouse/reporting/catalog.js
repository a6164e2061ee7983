// The address says what is shown: `#NAME` an object, `#?WORDS` a search, and nothing the overview. So the browser's own
// way back works. This script is the same on every page: it reads names from the page, and writes only text.
"use strict";

const [input, overview, results] = ["input", ".overview", ".results"].map((each) => document.querySelector(each));
const [status, list] = results.querySelectorAll("h2, ul");
const articles = new Map([...document.querySelectorAll("article")].map((article) => [article.id, article]));
const objects = [...overview.querySelectorAll(".objects > li")].map((entry) => {
  const link = entry.querySelector("a");
  const columns = [...articles.get(link.hash.slice(1)).querySelectorAll(".columns tbody tr")].map((row) => ({
    name: row.querySelector(".name").textContent,
    text: textOf(row.querySelectorAll(".name, .about")),
  }));
  return { entry, columns, name: textOf([link]), about: textOf(entry.querySelectorAll(".about")) };
});
let lastOpened = null;

function textOf(elements) {
  return [...elements].map((element) => element.textContent.toLowerCase()).join(" ");
}

// Returns how well an object matches one word. The name counts most, and 0 is no match.
function score({ name, about, columns }, word) {
  const matches = [
    columns.some((column) => column.text.includes(word)),
    about.includes(word),
    columns.some((column) => column.name.toLowerCase().includes(word)),
    name.includes(word),
    name.split("_").includes(word),
    name === word,
  ];
  return matches.lastIndexOf(true) + 1;
}

function search(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const found = objects
    .map((object) => ({ ...object, scores: words.map((word) => score(object, word)) }))
    .filter(({ scores }) => scores.every(Boolean))
    .map((object) => ({ ...object, total: object.scores.reduce((sum, each) => sum + each, 0) }))
    .sort((one, other) => other.total - one.total);
  list.replaceChildren(
    ...found.map(({ entry, columns }) => {
      const copy = entry.cloneNode(true);
      const names = columns.filter(({ text }) => words.some((word) => text.includes(word))).map(({ name }) => name);
      const textContent = `In the columns: ${names.join(", ")}`;
      if (names.length) copy.append(Object.assign(document.createElement("p"), { className: "more", textContent }));
      return copy;
    }),
  );
  status.textContent = `${found.length || "No"} ${found.length === 1 ? "match" : "matches"} for “${query.trim()}”`;
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

// An address that names no object, as after a model was renamed, is searched for.
function show() {
  const fragment = location.hash.slice(1);
  const article = articles.get(fragment);
  const query = article ? "" : decoded(fragment.replace(/^\?/, ""));
  input.value = query;
  results.hidden = !query.trim();
  overview.hidden = Boolean(article) || !results.hidden;
  for (const each of articles.values()) each.hidden = each !== article;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === location.hash ? "page" : null;
  document.title = `${article?.querySelector("h1").textContent ?? "Catalog"} · Cratehouse`;
  if (!results.hidden) search(query);
  return article;
}

function shownLinks() {
  return [...document.querySelectorAll("main > :not([hidden]) .objects a")];
}

// Shows what a new address names, and puts the focus on its title, or on the link that led away from it.
function arrive() {
  const article = show();
  if (article) {
    lastOpened = location.hash;
    article.querySelector("h1").focus({ preventScroll: true });
    document.querySelector("nav [aria-current]").scrollIntoView({ block: "nearest" });
    scrollTo(0, 0);
  } else if (document.activeElement !== input) {
    shownLinks().find((link) => link.hash === lastOpened)?.focus({ preventScroll: true });
  }
}

function showAge(time) {
  const seconds = (Date.parse(time.dateTime) - Date.now()) / 1000;
  const units = [["day", 86400], ["hour", 3600], ["minute", 60]];
  const [unit, size] = units.find(([, size]) => Math.abs(seconds) >= 2 * size) ?? units.at(-1);
  const age = new Intl.RelativeTimeFormat("en").format(Math.trunc(seconds / size), unit);
  time.dataset.date ??= time.textContent;
  const date = Object.assign(document.createElement("small"), { textContent: `(${time.dataset.date})` });
  time.replaceChildren(Math.abs(seconds) < 60 ? "just now" : age, " ", date);
}

input.addEventListener("input", () => {
  // One search is one step of the history, however many keys it took.
  const change = location.hash.startsWith("#?") ? "replaceState" : "pushState";
  history[change](null, "", `#?${encodeURIComponent(input.value)}`);
  show();
  scrollTo(0, 0);
});

document.addEventListener("keydown", (event) => {
  if (event.altKey || event.metaKey || event.ctrlKey || event.isComposing) return;
  const links = shownLinks();
  const isTyping = event.target === input;
  const place = links.indexOf(event.target);
  if (event.key === "/" && !isTyping) {
    input.focus();
    input.select();
  } else if (event.key === "Escape") location.hash = "";
  else if (event.key === "Enter" && isTyping && !results.hidden) links[0]?.click();
  else if (event.key === "ArrowDown" && (isTyping || place >= 0)) links[place + 1]?.focus();
  else if (event.key === "ArrowUp" && place >= 0) (links[place - 1] ?? input).focus();
  else return;
  event.preventDefault();
});

const showAges = () => document.querySelectorAll("time").forEach(showAge);
document.body.classList.add("scripted");
input.hidden = document.querySelector(".keys").hidden = false;
addEventListener("hashchange", arrive);
arrive();
showAges();
setInterval(showAges, 30_000);
