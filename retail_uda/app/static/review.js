/** The Review tab: a group of crops, one tap, the next. Answers are saved while the next question is on show. */

import {
  address,
  button,
  call,
  counted,
  heading,
  hint,
  image,
  make,
  mayChangeRange,
  partsOf,
  picture,
  row,
  safely,
  say,
  settling,
  tile,
  whenShown,
} from "./common.js";
import { chooser } from "./search.js";

const AHEAD = 8;
const MIXED = "If the photos show different products, press Skip.";
const NONE = { product: "", name: "none of ours" };

const cropsOf = ({ group, photos }) =>
  Array.from({ length: photos }, (_, number) =>
    image(address("staff/review/photo", { group, number }), "A store photo"),
  );

function withKey(key, element) {
  element.append(make("kbd", { ariaHidden: "true" }, key));
  return element;
}

export function start(panel) {
  const parts = partsOf(panel);
  /** The first is on show. */
  let queue = [];
  /** Groups that were skipped, or answered since the server was last asked. */
  const [skipped, unsaved] = [new Set(), new Set()];
  /** Each answer of this visit, with the number of its change. */
  const answered = [];
  let saving = Promise.resolve();
  let mayAnswer = false;
  /** What each key does just now. */
  let keys = {};

  function inTurn(step) {
    const done = saving.then(step);
    saving = done.catch(() => {});
    return done;
  }

  /** The question on show stays, so that it does not change under a finger. */
  async function load() {
    const most = AHEAD + skipped.size + unsaved.size;
    const { questions, progress } = await call("GET", "staff/review", { query: { most } });
    const [shown] = queue;
    const open = questions.filter(({ group }) => !skipped.has(group) && !unsaved.has(group) && group !== shown?.group);
    queue = shown ? [shown, ...open] : open;
    showProgress(progress);
    if (!shown) show();
  }

  function showProgress({ before, now, answered: done, left }) {
    const [from, to] = [before, now].map((share) => `${(100 * share).toFixed(1)}%`);
    const trend = from === to ? "still" : now > before ? "up from" : "down from";
    const change = done ? `, ${trend} ${from} after ${counted(done, "answer")}` : "";
    const rest = ` of the store's photos are rung up${change}. ${counted(left, "question is", "questions are")} left.`;
    parts.progress.replaceChildren("About ", make("b", {}, to), rest);
    parts.gain.firstChild.style.width = `${100 * Math.min(before, now)}%`;
    parts.gain.lastChild.style.width = `${100 * Math.max(now - before, 0)}%`;
    parts.gain.hidden = false;
  }

  function show() {
    const [question, next] = queue;
    keys = { u: undo };
    if (!mayAnswer) return;
    if (!question) return parts.question.replaceChildren(ending());
    const picks = question.candidates.slice(0, 3).map((product) => () => answer(question, product));
    const none = () => answer(question, NONE);
    Object.assign(keys, Object.fromEntries(picks.map((pick, at) => [at + 1, pick])), { 0: none, "/": search, s: skip });
    const tiles = picks.map((pick, at) => withKey(at + 1, tile(question.candidates[at], pick)));
    const others = row(
      withKey("/", button("Another product", search)),
      withKey("0", settling(button("None of ours", none))),
      withKey("S", button("Skip", skip)),
      answered.length + unsaved.size > 0 && withKey("U", button("Undo", undo)),
    );
    const crops = question.photos ? cropsOf(question) : [hint("Its photos are no longer on the server.")];
    parts.question.replaceChildren(
      make("section", {}, heading("Which product is this?"), make("div", { className: "crops" }, ...crops)),
      make("section", {}, make("div", { className: "tiles" }, ...tiles), others, hint(MIXED)),
    );
    // Fetched now, they are there at the next tap.
    for (const ahead of next ? [...cropsOf(next), ...next.candidates.map(({ product }) => picture(product))] : []) {
      ahead.loading = "eager";
    }
  }

  function ending() {
    if (unsaved.size) return hint("Saving…");
    const again = skipped.size > 0 && button("Ask the skipped ones again", begin);
    const title = heading(skipped.size ? "Only skipped questions are left" : "There are no more questions");
    return make("section", {}, title, row(again, answered.length > 0 && withKey("U", button("Undo", undo))));
  }

  function search() {
    const [question] = queue;
    const tiles = chooser((product) => answer(question, product), question.candidates);
    parts.question.lastChild.replaceChildren(tiles, row(button("Cancel", show)));
    keys = { escape: show };
    tiles.firstChild.focus();
  }

  async function skip() {
    skipped.add(queue.shift().group);
    show();
    await inTurn(load);
  }

  async function answer(question, { product, name }) {
    unsaved.add(queue.shift().group);
    show();
    await inTurn(async () => {
      try {
        const change = await call("POST", "staff/review", { json: { group: question.group, product } });
        if (change) answered.push({ question, name, change: change.number });
      } finally {
        unsaved.delete(question.group);
        if (!unsaved.size) await load();
      }
    });
  }

  function undo() {
    return inTurn(async () => {
      if (!answered.length) return;
      const { question, name, change } = answered.pop();
      await call("POST", "v1/undo", { query: { change } });
      queue = [question, ...queue.filter(({ group }) => group !== question.group)];
      show();
      say(`The answer “${name}” was taken back.`);
      await load();
    });
  }

  async function begin() {
    [queue, keys] = [[], {}];
    skipped.clear();
    parts.question.replaceChildren();
    parts.progress.textContent = "Preparing the questions…";
    try {
      mayAnswer = await mayChangeRange();
      parts.locked.hidden = mayAnswer;
      await inTurn(load);
    } catch (error) {
      [parts.progress.textContent, parts.gain.hidden] = [error.message, true];
    }
  }

  document.addEventListener("keydown", (event) => {
    const action = keys[event.key.toLowerCase()];
    if (!action || !panel.offsetParent || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    safely(action)();
  });
  whenShown(panel, begin);
}
