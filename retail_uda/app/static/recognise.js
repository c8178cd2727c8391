/** The Recognise tab. It draws one item at a time, and the server says which items are there. */

import { addProduct } from "./adding.js";
import { contentOf, signatureOf } from "./answer.js";
import { collecting } from "./collecting.js";
import {
  button,
  call,
  heading,
  imageOf,
  inPath,
  make,
  partsOf,
  picture,
  productPath,
  row,
  safely,
  say,
  whenShown,
} from "./common.js";
import { feed, takePhoto, tillName } from "./feed.js";
import { chooser } from "./search.js";
import { Viewfinder } from "./viewfinder.js";

const DRAW_MILLISECONDS = 50;
const FRAME_ANSWER_MILLISECONDS = 5000;

export function start(panel) {
  const parts = partsOf(panel);
  const viewfinder = new Viewfinder(parts.camera);
  const kept = collecting(parts);
  feed.watch(viewfinder, (reply) => {
    for (const key of reply.worth_collecting) kept.collect(() => feed.crop(key));
    draw();
  });
  /** A chosen photo as an item, which stands in for the camera's. */
  let still = null;
  /** The item for which staff are searching. Its box stays while the camera goes on. */
  let choosing = null;
  /** Of several items, the one that staff have turned to, for as long as no newer one comes. */
  let turnedTo = {};
  let drawn = "";
  /** Labels are saved in the order of the taps. */
  let saving = Promise.resolve();
  let unsaved = 0;

  function current() {
    const [cameraProblem, items] = [viewfinder.checkProblem(), feed.items];
    if (still) return still;
    const problem = cameraProblem || (items ? "" : feed.problem);
    if (problem) return { state: "trouble", problem };
    if (unsaved || !items) return { state: "looking" };
    if (!items.length) return { state: "empty" };
    const chosen = turnedTo.newest === items[0].key && items.find(({ key }) => key === turnedTo.key);
    return Object.assign(chosen || items[0], { among: items.length });
  }

  /** Nothing says when the product of "Recognise the frame" leaves, so its green answer lasts only a moment. */
  function hasLapsed() {
    if (!still?.fromCamera) return false;
    if (choosing || !["accepted", "corrected"].includes(still.state)) still.waitedAt = performance.now();
    return performance.now() - still.waitedAt > FRAME_ANSWER_MILLISECONDS;
  }

  function draw() {
    if (hasLapsed()) return showStill(null);
    const item = current();
    viewfinder.outline(item.box ? (feed.items ?? []) : [], !choosing && item);
    if (choosing || signatureOf(item) === drawn) return;
    drawn = signatureOf(item);
    parts.answer.dataset.status = item.state;
    parts.answer.replaceChildren(...contentOf(item, { label, choose, add, next }));
  }

  function next() {
    const keys = (feed.items ?? []).map(({ key }) => key);
    turnedTo = { newest: keys[0], key: keys[(keys.indexOf(current().key) + 1) % keys.length] };
  }

  const photoOf = (item) => item.photo ?? feed.crop(item.key);

  async function add(item) {
    const photo = await photoOf(item);
    stopChoosing();
    addProduct(photo);
  }

  async function choose(item) {
    choosing = item;
    const photo = make("span", { className: "thumbnail" });
    const buttons = row(
      button("Cancel", stopChoosing),
      button("Add it as a new product", () => add(item)),
    );
    const tiles = chooser((product) => label(item, product), item.result?.candidates);
    parts.answer.dataset.status = "choosing";
    parts.answer.replaceChildren(row(photo, heading("Tap the right product")), tiles, buttons);
    if (matchMedia("(hover: hover)").matches) tiles.firstChild.focus({ preventScroll: true });
    item.photo = await photoOf(item);
    photo.append(imageOf(item.photo, "The item"));
  }

  function stopChoosing() {
    [choosing, drawn] = [null, ""];
    draw();
  }

  /** No live answer is shown until the server has the change. */
  function save(change) {
    unsaved++;
    const saved = saving.then(change).finally(() => {
      feed.forget();
      unsaved--;
    });
    saving = saved.catch(() => {});
    return saved.then(kept.recount);
  }

  async function label(item, { product, name }) {
    const answered = item.result && item.result.status !== "unknown" ? item.result.product : "";
    const query = { product, answered, item: item.key ?? "", till: tillName() };
    const saved = save(async () => {
      const correction = await call("POST", "v1/corrections", { query, body: await photoOf(item), seconds: 10 });
      say(`Saved as a photo of ${name}.`, () => save(() => unlabel(item, correction)));
    });
    if (item === still) Object.assign(still, { state: "corrected", corrected: { product, name, details: {} } });
    stopChoosing();
    await saved;
  }

  async function unlabel(item, correction) {
    await call("DELETE", `v1/corrections/${inPath(correction.item)}`, { seconds: 10 });
    if (item === still) Object.assign(still, { state: still.result.status, corrected: null });
    say("The photo was deleted again.");
  }

  function showStill(item) {
    still = item;
    parts.still.replaceChildren();
    parts.still.hidden = parts.back.hidden = !still;
    parts.camera.hidden = parts.hint.hidden = parts.shoot.hidden = Boolean(still);
    stopChoosing();
  }

  async function answerPhoto(photo, fromCamera = false) {
    const item = { state: "looking", photo, fromCamera };
    showStill(item);
    try {
      const [result, preview] = await Promise.all([
        call("POST", "v1/classify", { query: { till: tillName() }, body: photo }),
        call("POST", "staff/preview", { body: photo }),
      ]);
      Object.assign(item, { state: result.status, result });
      if (item === still) parts.still.append(imageOf(preview, "The chosen photo"));
    } catch (error) {
      if (item === still) showStill(null);
      throw error;
    }
  }

  async function showExamples() {
    const { products } = await call("GET", "staff/search", { query: { most: 6, sold_here: true } });
    const examples = products.map(({ product, name }) => {
      const tryIt = async () => answerPhoto(await call("GET", `${productPath(product)}/picture`));
      return Object.assign(button(picture(product), tryIt), { title: name, ariaLabel: `Example: ${name}` });
    });
    parts.examples.replaceChildren(parts.examples.firstChild, ...examples);
  }

  parts.back.onclick = safely(() => showStill(null));
  parts.shoot.onclick = safely(async () => answerPhoto(await takePhoto(viewfinder, { cut: false }), true));
  parts.file.onchange = safely(() => {
    const [photo] = parts.file.files;
    parts.file.value = "";
    return photo && answerPhoto(photo);
  });
  document.addEventListener("paste", ({ clipboardData }) => {
    if (panel.offsetParent && clipboardData.files.length) safely(answerPhoto)(clipboardData.files[0]);
  });
  parts.name.value = tillName();
  parts.name.onchange = () => {
    localStorage.setItem("till-name", parts.name.value.trim());
    parts.name.value = tillName();
  };
  whenShown(panel, () => {
    feed.forget(); // The range may have changed since the last answer.
    showStill(null);
    return showExamples();
  });
  setInterval(draw, DRAW_MILLISECONDS);
}
