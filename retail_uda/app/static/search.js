/** Searching the range, which the server does. */

import { call, complain, counted, hint, make, safely, tile } from "./common.js";

/** Returns a function that asks for `input`'s text and has `draw` show the reply, unless a later one was asked for. */
export function searching(input, draw, options) {
  let latest = 0;
  async function search() {
    const [asked, query] = [++latest, input.value.trim()];
    const found = await call("GET", "staff/search", { query: { query, ...options() } });
    if (asked === latest) draw(found, describe(found, query));
    return found;
  }
  input.oninput = () => search().catch((error) => complain(error.message));
  return search;
}

function describe({ products, matches }, query) {
  if (!matches) return query ? `No product matches “${query}”.` : "There are no products.";
  const all = query ? counted(matches, "match", "matches") : counted(matches, "product");
  return matches > products.length ? `The first ${products.length} of ${all}. Type more to narrow them.` : `${all}.`;
}

/** A search box over tiles. Until something is typed, the `likely` products come first. */
export function chooser(pick, likely = []) {
  const input = make("input", { type: "search", placeholder: "Name, number or barcode", ariaLabel: "Search" });
  const [count, tiles] = [hint(""), make("div", { className: "tiles" })];
  const draw = ({ products }, description) => {
    const all = input.value.trim() ? products : [...likely, ...products];
    const distinct = [...new Map(all.map((product) => [product.product, product])).values()];
    tiles.replaceChildren(...distinct.slice(0, products.length).map((product) => tile(product, pick)));
    count.textContent = description;
  };
  const search = searching(input, draw, () => ({ most: 6, sold_here: true }));
  // A barcode scanner types the number and then Enter.
  const pickTheOnlyMatch = safely(async () => {
    const { products, matches } = await search();
    if (matches === 1 && input.isConnected) await pick(products[0]);
  });
  input.onkeydown = (event) => {
    if (event.key === "Enter") pickTheOnlyMatch();
  };
  input.oninput();
  return make("div", { className: "chooser" }, input, count, tiles);
}
