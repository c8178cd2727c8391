/** What the answer box holds in each state. */

import { button, heading, hint, make, picture, row, tile } from "./common.js";

function named(product, remark, item, actions) {
  const details = Object.entries(product.details).filter(([, value]) => value);
  return [
    picture(product.product),
    heading(product.name),
    hint([remark, ...details.map(([column, value]) => `${column}: ${value}`)].filter(Boolean).join(" · ")),
    button("Wrong product?", () => actions.choose(item)),
  ];
}

function question(text, products, item, actions) {
  const tiles = products.slice(0, 3).map((product) => tile(product, () => actions.label(item, product)));
  return [
    heading(text),
    item.touching && hint("This may be two items. Move them apart."),
    make("div", { className: "tiles" }, ...tiles),
    button("None of these", () => actions.choose(item)),
  ];
}

const CONTENT = {
  empty: () => [heading("Hold a product in the frame")],
  looking: () => [heading("Looking…")],
  trouble: ({ problem }) => [heading("No answer"), make("p", {}, problem)],
  accepted: (item, actions) => named(item.result, "", item, actions),
  corrected: (item, actions) => named(item.corrected, "Chosen by you", item, actions),
  unsure: (item, actions) => question("Which one is it?", item.result.candidates, item, actions),
  recheck(item, actions) {
    const others = (item.result?.candidates ?? []).filter(({ product }) => product !== item.corrected.product);
    return question(`Is it still ${item.corrected.name}?`, [item.corrected, ...others], item, actions);
  },
  unknown: (item, actions) => [
    heading("This product is not known"),
    row(
      button("Add it", () => actions.add(item), "main"),
      button("Find it in the range", () => actions.choose(item)),
    ),
  ],
};

export function contentOf(item, actions) {
  const content = CONTENT[item.state](item, actions);
  if (item.result?.note) content.push(hint(item.result.note));
  if (item.among > 1) content.push(row(hint(`${item.among} items are in view.`), button("Next item", actions.next)));
  return content.filter(Boolean);
}

/** The box is drawn again only when this changes, so that nothing moves under a finger. */
export function signatureOf({ key, state, problem, result, corrected, among }) {
  const offered = state === "unsure" && result.candidates.map(({ product }) => product).sort();
  const product = corrected?.product ?? (state === "accepted" && result.product);
  return JSON.stringify([key, state, problem, offered, product, among, result?.note]);
}
