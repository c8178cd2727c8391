/** The Products tab: the range with each product's photos, and the list of changes. */

import { adding } from "./adding.js";
import {
  address,
  ask,
  button,
  call,
  hint,
  image,
  inPath,
  make,
  mayChangeRange,
  partsOf,
  picture,
  productPath,
  safely,
  say,
  whenShown,
} from "./common.js";
import { searching } from "./search.js";

const PAGE = 30;
const KINDS = { enrolled: "Enrolled", labelled: "Corrected" };

export function start(panel) {
  const parts = partsOf(panel);
  const most = { products: PAGE, changes: PAGE };
  let mayChange = false;
  const search = searching(parts.search, list, () => ({ most: most.products }));
  const refresh = () => Promise.all([search(), listChanges()]);

  function list({ products, matches }, description) {
    parts.count.textContent = description;
    parts.range.replaceChildren(...products.map(entry));
    parts.more.hidden = products.length === matches || most.products >= 10 * PAGE;
  }

  function entry(product) {
    const number = product.product !== product.name && make("small", {}, product.product);
    const photos = make("div", { className: "photos", hidden: true });
    const toggle = button("Photos", async () => {
      if (photos.hidden) await listPhotos(product, photos);
      photos.hidden = !photos.hidden;
      toggle.ariaExpanded = String(!photos.hidden);
    });
    const text = make("span", {}, make("b", {}, product.name), number);
    const removal = mayChange && button("Remove", () => remove(product));
    return make("li", {}, picture(product.product), text, toggle, removal, photos);
  }

  async function listPhotos(product, place) {
    const figures = (await call("GET", `${productPath(product.product)}/photos`)).map(({ name, kind }) => {
      const path = `${productPath(product.product)}/photos/${inPath(name)}`;
      const deletion = button("Delete", async () => {
        await call("DELETE", path);
        await Promise.all([listPhotos(product, place), listChanges()]);
        say("The photo was deleted. The list of changes can bring it back.");
      });
      return make(
        "figure",
        {},
        image(address(path), `A photo of ${product.name}`),
        hint(KINDS[kind]),
        mayChange && deletion,
      );
    });
    place.replaceChildren(...(figures.length ? figures : [hint("This shop has added no photos of it.")]));
  }

  async function remove({ product, name }) {
    const choices = { remove: "Yes, remove it" };
    if (!(await ask(`Remove ${name}?`, "The tills will no longer ring it up.", choices, "Keep it"))) return;
    await call("DELETE", productPath(product));
    await refresh();
    say(`${name} was removed.`, async () => {
      await call("PATCH", productPath(product), { json: { removed: false } });
      await refresh();
      say(`${name} is on sale again.`);
    });
  }

  async function listChanges() {
    const changes = await call("GET", "v1/history", { query: { most: most.changes + 1 } });
    const entries = changes.slice(0, most.changes).map(({ number, time, summary, undone }) => {
      const when = new Date(1000 * time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
      const text = make(
        "span",
        {},
        summary,
        make("small", {}, `Change ${number} · ${when}${undone ? " · undone" : ""}`),
      );
      return make("li", {}, text, mayChange && !undone && button("Undo", () => undo(number)));
    });
    parts.changes.replaceChildren(
      ...(entries.length ? entries : [make("li", {}, hint("Nothing has been changed yet."))]),
    );
    parts.earlier.hidden = changes.length <= most.changes;
  }

  async function undo(change) {
    const { summary } = await call("POST", "v1/undo", { query: { change } });
    await refresh();
    say(`${summary}.`);
  }

  parts.more.onclick = safely(() => {
    most.products += PAGE;
    return search();
  });
  parts.earlier.onclick = safely(() => {
    most.changes *= 2;
    return listChanges();
  });
  const takeHandedOver = adding(parts, refresh);
  whenShown(panel, async () => {
    mayChange = await mayChangeRange();
    [parts.form.hidden, parts.locked.hidden] = [!mayChange, mayChange];
    await Promise.all([refresh(), takeHandedOver()]);
  });
}
